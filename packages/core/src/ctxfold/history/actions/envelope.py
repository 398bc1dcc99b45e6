"""See through what agent harnesses wrap around a tool's output."""

import json
import re
from dataclasses import dataclass
from typing import Any

SURROGATE = re.compile(r"[\ud800-\udfff]")
"""Half of a character: harmless as an escape, but text that holds one cannot be encoded."""

_EDGE = 2000  # wrappers sit at the ends, so only the ends are searched
_CODEX_HEADER = re.compile(
    r"(?:Command: (?s:.{0,20000}?)\n(?=Chunk ID: |Wall time: ))?"
    r"(?:(?:Chunk ID|Wall time|Exit code|Original token count|Total output lines): .*\n"
    r"|Process (?:exited|running) .*\n){1,8}"
    r"Output:\n(?:Total output lines: \d+\n\n)?"
)
_RETURNCODE_HEADER = re.compile(r"<returncode>-?\d+</returncode>\s*<output>\n?")
_EXIT_HEADER = re.compile(r"(?:Error: )?Exit code:? -?\d+\n|OBSERVATION:\n|(?:Call id: \S+\n)?Observation:\n")
_TRAILER = re.compile(
    r"\n(?:\[(?:The command completed with exit code|Command finished with exit code|Current working directory:) "
    r"|Command exited with code -?\d+\s*\Z|<(?:bash_metadata|shell_metadata|system-reminder)>\n|\(Open file: )"
)
_EXIT_CODE = re.compile(r"(?:^(?:Error: )?Exit code:? |(?:exited with|with exit) code |<returncode>)(-?\d{1,10})", re.M)
_MCP_REPR = re.compile(r"meta=None content=\[TextContent\(type='text', text=")
_MCP_REPR_END = re.compile(r", annotations=None(?:, meta=None)?\)\](?: structuredContent=None)? isError=(True|False)\Z")
_JSON_OPENING = re.compile(r'\s*(?:\[\s*)?\{\s*"(?:output|metadata|_meta|content|isError|type|text)"')
_CUT_BLOCK = re.compile(r'\{\s*(?:"_meta": null,\s*)?"content": \[\s*\{\s*"type": "text",\s*"text": "')
_HALF_AN_ESCAPE = re.compile(r"(?<!\\)((?:\\\\)*+)\\(?:[xuU][0-9a-f]{0,7})?\Z")
_CUT_OFF = "\n[the tool's result breaks off here]"
_ERROR_FLAG = "isError: true\n"
_REMARK = re.compile(r"^Process running .*|^isError: true|^\[the tool's result .*|(?<=_metadata>\n)[^<]+", re.M)
_MAX_NESTING = 3


@dataclass(frozen=True)
class Envelope:
    """A tool's own output, apart from the harness's text before and after it."""

    body: str
    exit_code: int | None = None
    before: str = ""
    after: str = ""
    escaped: bool = False
    """The body was a string literal, so its lines are not lines of the wrapped text."""

    @property
    def first_line(self) -> int | None:
        """The number that markers give to the body's first line. None if its lines are not those of the original."""
        return None if self.escaped else self.before.count("\n") + 1

    @property
    def remarks(self) -> list[str]:
        """What the harness says of a call that has not ended, was stopped or cut short, or reported an error."""
        return _REMARK.findall(self.before + self.after)

    def wrap(self, body: str) -> str:
        """Put a body back. An escaped envelope comes back as plain text that keeps its exit code or error flag."""
        return self.before + body + self.after


def unwrap(text: str) -> Envelope:
    """Take a tool result apart. Without a known envelope, the body is the whole text."""
    envelope = _unescape(text)
    if envelope is None:
        return _split_plain(text)
    for _ in range(_MAX_NESTING):  # MCP gateways wrap the result of the server behind them
        is_cut = envelope.after and _CUT_BLOCK.match(envelope.body)  # in a text block, whose brackets are missing
        inner = _unescape(_whole_escapes(envelope.body) + '"}]}' if is_cut else envelope.body)
        if inner is None:
            break
        before = envelope.before if inner.before == envelope.before else envelope.before + inner.before
        exit_code = envelope.exit_code if inner.exit_code is None else inner.exit_code
        envelope = Envelope(inner.body, exit_code, before, envelope.after, escaped=True)
    return Envelope(text) if SURROGATE.search(envelope.body) else envelope


def _split_plain(text: str) -> Envelope:
    start, end = 0, len(text)
    if (header := _RETURNCODE_HEADER.match(text)) and text[-20:].rstrip().endswith("</output>"):
        start, end = header.end(), text.rindex("</output>")
    elif header := _CODEX_HEADER.match(text):
        start = header.end()
    else:
        if header := _EXIT_HEADER.match(text):
            start = header.end()
        if trailer := _TRAILER.search(text, max(start, end - _EDGE)):
            end = trailer.start()
    before, after = text[:start], text[end:]
    codes = _EXIT_CODE.findall(before + after)
    return Envelope(text[start:end], int(codes[-1]) if codes else None, before, after)


def _unescape(text: str) -> Envelope | None:
    if opening := _MCP_REPR.match(text):
        return _from_mcp_repr(text, opening.end())
    if not _JSON_OPENING.match(text):
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    match value:
        case {"output": str(body), "metadata": {"exit_code": int(code), **details}, **rest} if not rest:
            if details.keys() <= {"duration_seconds"}:
                return Envelope(body, code, f"Exit code: {code}\n", escaped=True)
        case {"content": list(blocks), **rest} if not any(v for key, v in rest.items() if key != "isError"):
            if rest.keys() <= {"isError", "_meta", "structuredContent"}:
                return _from_blocks(blocks, failed=bool(rest.get("isError")))
        case list(blocks):
            return _from_blocks(blocks, failed=False)
    return None


def _from_blocks(blocks: list[Any], *, failed: bool) -> Envelope | None:
    """Join MCP text blocks, unless one of them carries more than its text."""
    texts = []
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text), **rest} if all(value is None for value in rest.values()):
                texts.append(text)
            case _:
                return None
    return Envelope("\n".join(texts), before=_ERROR_FLAG * failed, escaped=True) if texts else None


def _from_mcp_repr(text: str, start: int) -> Envelope | None:
    """Read `str()` of the MCP SDK's result with one text block, which a harness may have cut short."""
    ending = _MCP_REPR_END.search(text, max(start, len(text) - _EDGE))
    literal = text[start : ending.start()] if ending else _whole_escapes(text[start:]) + text[start : start + 1]
    if not re.fullmatch(r"""(['"])(?:(?!\1)[^\\]|\\[\\'"nrtxuU])*+\1""", literal):
        return None
    try:
        body = literal[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    except UnicodeDecodeError:
        return None
    if ending is None:
        return Envelope(body, after=_CUT_OFF, escaped=True)
    return Envelope(body, before=_ERROR_FLAG * (ending[1] == "True"), escaped=True)


def _whole_escapes(text: str) -> str:
    return text[:-_EDGE] + _HALF_AN_ESCAPE.sub(r"\1", text[-_EDGE:])
