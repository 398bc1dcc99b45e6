"""What is known of a model: its window, its prices, its cache and its rules. Nothing here uses the network."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

CacheKind = Literal["none", "automatic", "breakpoints", "unknown"]
"""`breakpoints`: nothing is cached unless the request marks it."""

PRICED_AT = datetime.now(UTC)
"""A model's `input_price` is that of this moment."""
PRICE_KEYS = {
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "long_cache_write": "cache_write_1h_mtok",
    "output": "output_mtok",
}
"""A model's multiples, and their names in genai-prices."""

_MINUTE, _HOUR = 60.0, 3_600.0
_SMALLEST_CURRENT_WINDOW = 100_000
_SELF_HOSTED = ("ollama", "hosted_vllm", "vllm", "lm_studio", "llamafile")
_GATEWAYS = ("", "gateway", "litellm_proxy")
_TABLE_NAMES = {
    "bedrock_converse": "aws",
    "vertex_ai_beta": "google",
    "azure_ai": "azure",
    "xai": "x-ai",
    "ollama_chat": "ollama",
}
_CLOSED = re.compile(r"claude|gemini|^(?:gpt-(?!oss)|o\d|chatgpt|codex)")  # the same model, whoever serves it
_FINE_TUNED = re.compile(r"ft:([^:]+)|(.+)\.ft-")
_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|cohere|deepseek|openai|qwen)\.(?=[a-z])")
_WITH_TOOL_SEARCH = re.compile(r"gpt-[\d.]+(?:-(?:pro|mini|sol|terra|luna|astra))?(?:-[\d-]+)?")  # nano refuses it
_VERSION = re.compile(r"(?<![\d.])(\d{1,2})(?:[.-](\d)(?![\db]))?(?!\d)")


@dataclass(frozen=True)
class Model:
    """None stands for what is unknown."""

    name: str = ""
    window: int | None = None
    """Tokens of prompt and reply together, unless it is `input_only`."""
    max_output: int | None = None

    input_price: float | None = None
    """Dollars for a million uncached input tokens, or 0 where the list price does not hold. The rest are multiples."""
    cache_read: float | None = None
    cache_write: float | None = None
    long_cache_write: float | None = None
    output: float | None = None

    cache: CacheKind = "unknown"
    lifetime: float | None = None
    """Idle seconds after which a cached prefix is probably gone."""
    long_lifetime: float | None = None
    """The same, for a request that asks for the longer life and pays `long_cache_write`."""
    min_cached: int | None = None
    """A shorter prefix is not cached."""
    takes_cache_key: bool | None = None

    binds_thinking: bool | None = None
    """Whether signed thinking is refused once anything before it has changed."""
    max_tools: int | None = None
    defers_tools: bool | None = None
    """Whether the provider itself can keep a tool's definition out of the context until it is needed."""
    input_only: bool | None = None
    """Whether the window is all the prompt's, because the reply has room of its own."""
    window_is_guess: bool | None = None
    """Whether the server may take more. Such a window decides folds that can be undone, and never a loss."""
    shortens_reply: bool | None = None
    """Whether a request is accepted even if its longest reply would not fit beside it."""
    drops_old_reasoning: bool | None = None
    """Whether reasoning from before the user's last message is ignored, and so not billed."""

    provider: str = ""
    """Who serves it, such as "openai", "groq" or "ollama". `provider_at` tells it from a URL."""
    service_tier: str | None = None
    """The one that the request asks for, such as "flex"."""
    listing: "ModelInfo | None" = field(default=None, compare=False, repr=False)
    """Its entry in genai-prices, which has the prices of long prompts and service tiers."""

    @property
    def voids_thinking(self) -> bool:
        """Whether signed thinking has to go once something before it has changed. Where that is unknown it goes,
        since most models do without it, and none takes a signature that it finds wrong."""
        return self.binds_thinking is not False

    @property
    def is_self_hosted(self) -> bool:
        return self.provider in _SELF_HOSTED

    def overridden(self, **facts: Any) -> "Model":
        """With what a host's own table says. That wins, except that a guessed window yields to a certain one."""
        given = {name: value for name, value in facts.items() if value is not None}
        if "window" in given and given.setdefault("window_is_guess", None) and self.window and not self.window_is_guess:
            whole = self.window + (self.max_output or 0 if self.input_only else 0)
            if given["window"] < whole * 1.1:  # tables round, but a much larger figure casts doubt on ours
                del given["window"], given["window_is_guess"]
        if self.input_only and self.window and "window" in given and "input_only" not in given:
            # Tables give either figure under one name. A larger one includes the reply, and a smaller one may.
            if given["window"] < self.window:
                given["input_only"] = False
            else:
                given["window"] = max(self.window, given["window"] - (self.max_output or 0))
        return replace(self, **given) if given else self


@lru_cache(maxsize=256)
def named(name: str | None, provider: str = "") -> Model:
    """By any name that a client or framework uses, such as `anthropic:claude-opus-4-5` or a Bedrock or Vertex id."""
    if not name:
        return Model(provider=provider)
    full = f"{provider}/{name}" if provider else name
    route, own, as_sold = _split(full.strip().lower())
    model = Model(name, provider=route)
    if model.is_self_hosted:  # window and cache are the operator's choice, and tokens have no list price
        return model
    if tuned := _FINE_TUNED.match(own):  # it is its base in all but price
        listings = (one for one in _listings(route or "openai", own, as_sold) if _FINE_TUNED.match(one.id))
        base = replace(named(tuned[1] or tuned[2], route), name=name, input_price=None, listing=None)
        return base.overridden(**next(map(_prices, listings), {}))
    for listing in _listings(route, own, as_sold):  # the reseller's entry, with the maker's filling its gaps
        model = model.overridden(**_prices(listing), window=listing.context_window)
    model = model.overridden(**_rules(own, route, model))
    if route == "gateway" and model.input_price and not _CLOSED.search(own):
        model = replace(model, input_price=0, listing=None)  # it may run the weights itself, under the API's very name
    if as_sold.endswith("[1m]"):
        return replace(model, window=max(model.window or 0, 1_000_000), window_is_guess=True)
    # Local servers and Azure's deployments give larger models the names of the early GPTs.
    if route in ("gateway", "azure") and model.window and model.window < _SMALLEST_CURRENT_WINDOW:
        return replace(model, window_is_guess=True)
    # An open model's window is its server's choice, and the table matches such names loosely.
    return replace(model, window_is_guess=True) if model.window and not _CLOSED.search(own) else model


@lru_cache(maxsize=64)
def provider_at(url: str | None) -> str:
    """Who serves a base URL: "gateway" if that is unknown, and nothing for no URL."""
    if not url:
        return ""
    if re.match(r"(?:\w+://)?[^/]+:11434\b", url):
        return "ollama"
    return next((provider.id for provider in _table().providers if re.match(provider.api_pattern, url)), "gateway")


def common_model(models: Sequence[Model]) -> Model:
    """What holds whichever of these deployments gets the request. The first one's name and prices stand for all."""
    first, unknown = models[0], Model()
    kept = ("name", "provider", "listing", "input_price", *PRICE_KEYS)
    common: dict[str, Any] = {}
    for name in (one.name for one in fields(Model) if one.name not in kept):
        values = {getattr(model, name) for model in models}
        if name in ("window", "max_output", "max_tools"):
            common[name] = min(values - {None}, default=None)
        elif name in ("binds_thinking", "window_is_guess") and True in values:
            common[name] = True
        elif len(values) > 1:
            common[name] = getattr(unknown, name)
    if certain := [one.window for one in models if one.window and not one.window_is_guess]:
        common |= {"window": min(certain), "window_is_guess": None}
    # The smallest window is all the prompt's only if each shared one has room for a reply beside it.
    shared = (one.window - (one.max_output or one.window // 4) for one in models if one.window and not one.input_only)
    if any(one.input_only for one in models):
        common["input_only"] = all(room >= (common["window"] or 0) for room in shared)
    return replace(first, **common)


def listed_price(prices: object, key: str, prompt_tokens: int = 0) -> float:
    """Dollars for a million tokens, or a thousand searches, in a call with a prompt of that size. 0 if unlisted."""
    from genai_prices.types import calc_unit_price

    return float(calc_unit_price(getattr(prices, key), 1, prompt_tokens, 1))


def _table() -> "DataSnapshot":
    from genai_prices.data_snapshot import get_snapshot  # the table takes half a second to load

    return get_snapshot()


def _split(name: str) -> tuple[str, str, str]:
    """Who serves the model, if the name says so; its maker's name for it; and the seller's."""
    prefix = re.match(r"(?!ft:)([a-z_-]+)[/:]", name)
    route, as_sold = (prefix[1], name[prefix.end() :]) if prefix else ("", name)
    own = as_sold.rpartition("/")[2]
    if bedrock := _BEDROCK_ID.match(own):
        maker = "deepseek-" if "deepseek" in bedrock[0] else ""
        return "aws", maker + re.sub(r"(?<=.)-v\d+(?::\w+)*$", "", own[bedrock.end() :]), own
    return _TABLE_NAMES.get(route, route), re.sub(r"\[\w+\]$", "", own).replace("@", "-"), as_sold


def _listings(route: str, own: str, as_sold: str) -> list["ModelInfo"]:
    """The maker's entry, then the seller's. Open weights cost what their server asks, so a name with a tag, as in
    `deepseek-r1:8b`, or with a repository's owner is not the maker's API."""
    is_weights = route == "deepseek-ai" or re.search(r"[:/]|distill", as_sold)
    is_makers = _CLOSED.search(own) or (route in _GATEWAYS and not is_weights)
    places: list[tuple[str, str | None]] = [(own, None)] if is_makers else []
    if route not in (*_GATEWAYS, "deepseek-ai"):
        places += [(own, route), (as_sold, route)]
    found = []
    for reference, provider in places:
        with suppress(LookupError):
            found.append(_table().find_provider_model(reference, None, provider, None)[1])
    return found


def _prices(listing: "ModelInfo") -> dict[str, Any]:
    prices = listing.get_prices(PRICED_AT)
    if not (unit := listed_price(prices, "input_mtok")):
        return {}
    multiples = {name: round(listed_price(prices, key) / unit, 4) or None for name, key in PRICE_KEYS.items()}
    return {"listing": listing, "input_price": unit, **multiples}


def _rules(own: str, route: str, listed: Model) -> dict[str, Any]:
    """What no price table says. It goes by family, so a model newer than the table is still treated rightly."""
    found = _VERSION.search(own)
    version = (int(found[1]), int(found[2] or 0)) if found else None
    if not (version or listed.input_price) and re.match("claude|gpt", own):
        return {}  # a gateway's alias, which could stand for anything
    if "claude" in own:
        return _claude(own, version, listed)
    rules: dict[str, Any] = {}
    if listed.cache_read and listed.cache_read < 1 and route != "aws":
        rules = {"cache": "automatic", "cache_write": listed.cache_write or 1.0}
    if re.match(r"gpt-(?!oss)|o\d|chatgpt|codex", own):
        return rules | _openai(own, version or (0, 0), route, listed)
    if "deepseek" in own:
        # Its cache is on disk, and is cleared after hours or days.
        own_api = {"lifetime": 2 * _HOUR, "min_cached": 64} if route in ("", "deepseek") else {}
        window = max(listed.window or 0, 128_000) if own in ("deepseek-chat", "deepseek-reasoner") else None
        return rules | own_api | {"window": window, "binds_thinking": False, "max_tools": 128}
    if "gemini" in own and "gemma" not in own:
        is_general = re.search(r"flash|pro", own) and not re.search(r"image|tts|audio|live|1\.0|gemini-pro$", own)
        if is_general:
            rules |= {"window": listed.window or 1_048_576, "max_output": 65_536, "input_only": True}
        return rules | {"min_cached": 2_048 if version and version < (3, 0) else 4_096, "binds_thinking": False}
    return rules | {"binds_thinking": False} if re.search(r"kimi|minimax|glm", own) else rules


def _claude(own: str, version: tuple[int, int] | None, listed: Model) -> dict[str, Any]:
    number = version or (4, 0)  # one without a number is taken to do only what every current model does
    is_large = "fable" in own or "mythos" in own
    if number >= (5, 5) or is_large or ("opus" in own and number >= (5, 0)):
        minimum = 512
    elif "haiku" in own:
        minimum = 4_096 if number >= (4, 5) else 2_048
    else:
        minimum = {(4, 5): 4_096, (4, 6): 4_096, (4, 7): 2_048}.get(number, 1_024) if "opus" in own else 1_024
    # Bedrock and Vertex refuse breakpoints on the oldest models, and the longer life on all before 4.5.
    caches = number >= (3, 7) or (number == (3, 5) and "haiku" in own)
    return {
        "max_output": 128_000 if number >= (4, 6) else 64_000 if number == (4, 5) else None,
        "cache": "breakpoints" if caches else "unknown",
        "cache_read": listed.cache_read or 0.1,
        "cache_write": listed.cache_write or 1.25,
        "long_cache_write": listed.long_cache_write or 2.0,
        "lifetime": 5 * _MINUTE,
        "long_lifetime": _HOUR if number >= (4, 5) else None,
        "min_cached": minimum,
        "binds_thinking": number >= ((5, 1) if is_large else (5, 5)) if version else None,
        "defers_tools": number >= (4, 5) and "haiku-4" not in own,
        "shortens_reply": number >= (4, 5),
        "drops_old_reasoning": "haiku" in own or number < ((4, 5) if "opus" in own else (4, 6)) if version else None,
    }


def _openai(own: str, version: tuple[int, int], route: str, listed: Model) -> dict[str, Any]:
    number = version if "gpt-" in own and version < (35, 0) else (0, 0)  # Azure writes 3.5 as 35
    searches_tools = number >= (5, 4) and bool(_WITH_TOOL_SEARCH.fullmatch(own))
    rules: dict[str, Any] = {"binds_thinking": False, "max_tools": 128, "defers_tools": searches_tools}
    rules["drops_old_reasoning"] = number < (5, 6)
    if number >= (5, 0) and "-chat" in own:  # the table has these under their larger namesakes
        rules |= {"window": 128_000, "max_output": 16_384}
    elif number >= (5, 0) and listed.window and listed.window >= 400_000:
        # The reply's share of the window is set aside, however short a reply the request asks for.
        rules |= {"window": listed.window - 128_000, "max_output": 128_000, "input_only": True}
    if listed.input_price and not listed.cache_read:
        return rules | {"cache": "none", "cache_read": 1.0, "cache_write": 1.0}
    # From 4.1 a prefix may be kept for a day; an hour is a cautious guess at how long it stays.
    lifetime = 30 * _MINUTE if number >= (5, 6) else _HOUR if number >= (4, 1) else 10 * _MINUTE
    return rules | {
        "cache": "automatic",
        "lifetime": lifetime,
        "min_cached": 1_024,
        "takes_cache_key": route in ("", "openai") and listed.input_price is not None,
    }
