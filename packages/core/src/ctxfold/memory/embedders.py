"""Whatever was given as `embedder`, behind one interface."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxfold.caches import cached_property
from ctxfold.errors import SettingsError
from ctxfold.forks import Lock
from ctxfold.settings import Settings

Vectors = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_QUANTISED = "onnx/model_quantized.onnx"
_WEIGHTS = ("onnx/model.onnx", "model.onnx", _QUANTISED)
_TOKENIZER = "tokenizer.json"
_LONGEST_TOKENS = 256
_FRAMEWORK_METHODS = (("embed_documents", "embed_query"), ("get_text_embedding_batch", "get_query_embedding"))
_UNRELATED = (
    "The ferry crosses the lake twice on Sundays.",
    "Her aunt collects porcelain owls.",
    "Granite forms when magma cools slowly.",
    "The choir rehearses behind the town hall.",
)
_KEPT = 16
_embedders: dict[tuple[int | None, str | None], tuple[object, "Embedder"]] = {}
_lock = Lock()


class Embedder:
    def __init__(self, name: str, texts: Callable[[list[str]], Any], query: Callable[[str], Any] | None = None) -> None:
        self._name = name
        self._texts = texts
        self._query = query

    def texts(self, texts: Sequence[str]) -> Vectors:
        return _unit(self._texts(list(texts)), len(texts))

    def query(self, text: str) -> Vectors:
        vector: Vectors = (_unit([self._query(text)], 1) if self._query else self.texts([text]))[0]
        return vector

    @cached_property
    def unrelated(self) -> Vectors:
        """Models differ in how alike they find texts with nothing in common; these show where that floor is."""
        return self.texts(_UNRELATED)

    def closeness(self, vectors: Vectors, query: Vectors) -> Vectors:
        """1 for a text of the same meaning, and about 0 for an unrelated one."""
        floor = min(max(float((self.unrelated @ query).mean()), 0), 0.95)
        return ((vectors @ query - floor) / (1 - floor)).astype(np.float32, copy=False)

    @property
    def model(self) -> str:
        """Vectors are stored under this, so that those of two models are never compared."""
        return f"{self._name}/{self.unrelated.shape[1]}"


def embedder_for(settings: Settings, *, download: bool) -> Embedder:
    given, model = settings.embedder, settings.embedding_model
    key = (None if isinstance(given, str) else id(given), model)
    if kept := _embedders.get(key):
        return kept[1]
    if isinstance(given, str):
        local = LocalModel(model, download=download)
        embedder = Embedder(local.name, lambda texts: [local.embed(text) for text in texts])
    else:
        embedder = _wrapped(given, model)
    with _lock:
        if len(_embedders) >= _KEPT:
            del _embedders[next(iter(_embedders))]
        return _embedders.setdefault(key, (given, embedder))[1]  # holding `given` keeps its id from being reused


def _wrapped(given: Any, model: str | None) -> Embedder:
    for owner in (given, getattr(given, "__self__", None)):
        for texts, query in _FRAMEWORK_METHODS:
            if hasattr(owner, texts) and hasattr(owner, query):
                return Embedder(model or _name(owner), getattr(owner, texts), getattr(owner, query))
    if not callable(given) or inspect.iscoroutinefunction(given):
        raise SettingsError(
            'Bad ctxfold setting. embedder: use "local", a synchronous callable, or LangChain or LlamaIndex embeddings'
        )
    return Embedder(model or _name(given), _Batched(given))


class _Batched:
    """A callable may take a list of texts or one text; its first good answer tells which."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._takes_list: bool | None = None

    def __call__(self, texts: list[str]) -> Any:
        if self._takes_list:
            return self._function(texts)
        if self._takes_list is not None:
            return [self._function(text) for text in texts]
        try:
            vectors, self._takes_list = _unit(self._function(texts), len(texts)), True
        except (TypeError, AttributeError, ValueError):
            vectors, self._takes_list = _unit([self._function(text) for text in texts], len(texts)), False
        return vectors


class LocalModel:
    """`embedder="local"`: a sentence model in ONNX form, from a folder or from Hugging Face."""

    def __init__(self, model: str | None, *, download: bool) -> None:
        self.name = model or DEFAULT_MODEL
        try:
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer

            onnxruntime.disable_telemetry_events()
            folder = Path(self.name).expanduser()
            weights, tokenizer = _in_folder(folder) if folder.is_dir() else _from_hub(self.name, download)
            self.name += " (quantised)" if Path(weights).match(_QUANTISED) else ""  # its vectors differ a little
            self._tokenizer = Tokenizer.from_file(tokenizer)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # no thread pool, which would spin when idle and not survive a fork
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        except ImportError:
            raise SettingsError('Bad ctxfold setting. embedder: "local" needs the `local` extra') from None
        except Exception as error:  # the three libraries share no narrower class
            cause = str(error).strip().partition("\n")[0]
            raise SettingsError(f"Bad ctxfold setting. embedding_model: cannot load {self.name}: {cause}") from error
        self._tokenizer.enable_truncation(_LONGEST_TOKENS)
        self._tokenizer.no_padding()
        self._inputs = [found.name for found in self._session.get_inputs()]

    def embed(self, text: str) -> Any:
        """The mean of the token vectors. On a CPU, batching would only add padding."""
        found = self._tokenizer.encode(text)
        values = {"input_ids": found.ids, "attention_mask": found.attention_mask, "token_type_ids": found.type_ids}
        inputs = {name: np.array([values[name]], dtype=np.int64) for name in self._inputs}
        output = self._session.run(None, inputs)[0][0]
        return output.mean(axis=0) if output.ndim == 2 else output


def _in_folder(folder: Path) -> tuple[str, str]:
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / _TOKENIZER).is_file():
        raise FileNotFoundError(f"the folder needs {_TOKENIZER} and {' or '.join(_WEIGHTS)}")
    return str(weights), str(folder / _TOKENIZER)


def _from_hub(name: str, download: bool) -> tuple[str, str]:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def fetched(file: str) -> str:
        if isinstance(cached := try_to_load_from_cache(name, file), str):
            return cached
        if not download:
            raise FileNotFoundError("it is not on this machine, and nothing is downloaded while serving a request")
        return str(hf_hub_download(name, file))

    # The default model finds as much at a quarter of the size. Whoever has the full one keeps it, and its vectors.
    is_full = name != DEFAULT_MODEL or isinstance(try_to_load_from_cache(name, _WEIGHTS[0]), str)
    return fetched(_WEIGHTS[0] if is_full else _QUANTISED), fetched(_TOKENIZER)


def _name(given: Any) -> str:
    kind = given if hasattr(given, "__qualname__") else type(given)
    models = [value for name in ("model", "model_name") if isinstance(value := getattr(given, name, None), str)]
    return ":".join([f"{getattr(kind, '__module__', '')}.{kind.__qualname__}", *models])


def _unit(values: Any, count: int) -> Vectors:
    vectors = np.asarray(values, dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != count or not vectors.size or not np.isfinite(vectors).all():
        raise ValueError(f"expected {count} vectors of finite numbers, got an array of shape {vectors.shape}")
    unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit
