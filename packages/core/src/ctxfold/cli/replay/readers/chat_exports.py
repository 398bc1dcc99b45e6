"""ChatGPT's `conversations.json` and Open WebUI's export: each chat is a tree, of which one branch is current."""

import re
from collections.abc import Iterator

from ctxfold.cli.replay.conversation import Recording, Unreadable, time_of
from ctxfold.providers.dialects import Json

# Open WebUI writes reasoning and tool results into the reply's text.
_DETAILS = re.compile(r'<details\s+type="\w+".*?(?:</details>\s*|\Z)', re.S)
_CITATION = re.compile("\ue200[^\ue200\ue201]*\ue201")


def recognises(records: list[Json]) -> bool:
    return any(isinstance(row.get("mapping"), dict) or _open_webui_chat(row) for row in records)


def read(records: list[Json]) -> list[Recording]:
    """Only what the user and the assistant said to each other: neither export has tool calls as they were sent."""
    # An administrator's export holds everybody's chats.
    is_of_many = len({row["user_id"] for row in records if row.get("user_id")}) > 1
    recordings = []
    for row in records:
        chat = _open_webui_chat(row)
        recording = Recording("chat", is_of_many=is_of_many, is_private=bool(row.get("is_do_not_remember")))
        time = time_of(row, "create_time") or time_of(row, "created_at") or time_of(chat or {})
        for role, text, model, written in _open_webui(chat) if chat else _chatgpt(row):
            time = written or time
            if role in ("user", "assistant") and text.strip():
                if role == "assistant" and recording.messages and recording.messages[-1]["role"] == role:
                    recording.messages[-1]["content"] += f"\n\n{text}"  # one reply, around the use of a tool
                else:
                    recording.add({"role": role, "content": text}, time)
                recording.opening |= {"model": model} if model and isinstance(model, str) else {}
        recordings.append(recording)
    return recordings


def _chatgpt(row: Json) -> Iterator[tuple[str, str, object, float | None]]:
    for node in _branch(row.get("mapping") or {}, row.get("current_node"), "parent"):
        message = node.get("message") or {}
        content, about = message.get("content") or {}, message.get("metadata") or {}
        is_shown = message.get("recipient") in ("all", None) and not about.get("is_visually_hidden_from_conversation")
        if is_shown and content.get("content_type") in ("text", "multimodal_text"):
            text = _CITATION.sub("", _text_of(content.get("parts")))
            yield message["author"]["role"], text, about.get("model_slug"), time_of(message, "create_time")


def _open_webui(chat: Json) -> Iterator[tuple[str, str, object, float | None]]:
    history = chat["history"]
    for message in _branch(history["messages"], history.get("currentId"), "parentId"):
        role, text = message["role"], _text_of(message.get("content"))
        yield role, _DETAILS.sub("", text) if role == "assistant" else text, message.get("model"), time_of(message)


def _open_webui_chat(row: Json) -> Json | None:
    """Older exports have no `chat` around it."""
    chat = row["chat"] if isinstance(row.get("chat"), dict) else row
    history = chat.get("history")
    return chat if isinstance(history, dict) and isinstance(history.get("messages"), dict) else None


def _branch(nodes: dict[str, Json], last: object, parent: str) -> list[Json]:
    """From the root to the current message or, where none is named, to the last leaf in the file."""
    parents = {node.get(parent) for node in nodes.values()}
    at = last if last in nodes else next((id for id in reversed(nodes) if id not in parents), next(iter(nodes), None))
    branch: dict[object, Json] = {}
    while isinstance(at, str) and at in nodes:
        if at in branch:
            raise Unreadable(f"message {at[:40]!r} of a chat is among its own parents")
        branch[at] = nodes[at]
        at = nodes[at].get(parent)
    return list(branch.values())[::-1]


def _text_of(parts: object) -> str:
    """Images and files have no text. What was spoken has its transcription."""
    every = parts if isinstance(parts, list) else [parts]
    texts = (part.get("text") if isinstance(part, dict) else part for part in every)
    return "\n".join(text for text in texts if isinstance(text, str))
