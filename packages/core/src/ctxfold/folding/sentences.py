"""Splits text into sentences, and picks among the agent's. Nothing is paraphrased."""

import re

from ctxfold.actions.lines import one_line

LONGEST_TEXT = 200_000

_CODE = re.compile(r"```.*?(?:```|\Z)", re.S)
_BREAK = re.compile(r"\n+|(?<=[^\d\s][.!?])\s+(?=[^a-z])|(?<=\d\d[.!?])\s+(?=[A-Z])|(?<=[。！？])")
_BULLET = re.compile(r"^(?:[-*•>#]+\s+|THOUGHT:\s*)+", re.I)
_CONCLUDING = re.compile(
    r"\b(?:decid\w+|decision|chose|chosen|settled on|go(?:ing)? with|instead|rather than|root cause|because|caused by"
    r"|the (?:\w+ )?(?:fix|solution|approach|plan|issue|problem|bug|cause|reason|answer) (?:is|was|will)|turns out"
    r"|found|confirm(?:s|ed)|does(?: not|n['’]t)|ruled out|actually|correction|wrong|mistake)\b",
    re.I,
)
_RETRACTING = re.compile(
    r"\b(?:sorry|apolog\w+|correction|my (?:mistake|error)|(?:I|that) was (?:wrong|off|incorrect|mistaken)"
    r"|I mis[a-z]+|scratch that|on second thoughts?|no,? wait|wait, no)\b",
    re.I,
)
_ANNOUNCING = re.compile(
    r"(?:(?:now|next|first|then|ok(?:ay)?|good|great|perfect)\b[,.!]? *)*"
    r"(?:$|(?:let me|let['’]s|I['’]ll|I will|I['’]m going to|I need to) (?:\w+ )?"
    r"(?:look|check|read|run|see|search|examine|inspect|verify|find|start|open|explore|test|try)\b)"
    r"|(?:(?:now|next),? (?:let me |let['’]s |I['’]ll |I need to )?|let me (?:also |now )?)"
    r"(?:add|update|fix|check|run|commit|wire|write|create|remove|verify)\b(?: [^,;—]{0,100})?\.?$",
    re.I,
)
_PICK = re.compile(
    r"\b(?:option|choice|approach|alternative|plan|number|variant|opção|opción)\s*#?(?:\d+|[A-F]|one|two|three|four)\b"
    r"|\bthe (?:first|second|third|fourth|fifth|last|former|latter)\b|#\d\b"
    r"|(?:^|\b(?:with|do|pick|take|choose|prefer|use) )\(?(?:\d|[B-F])\)?(?:[.,!]| please| and|\s*$)",
    re.I,
)
_OPTION = re.compile(r"\s*[#*\s-]*(?:(?:option|approach|plan|opção|opción) ?\w+\b|\(?(?:\d{1,2}|[A-Fa-f])[.):])", re.I)
_PICK_WITHIN = 400  # characters


def sentences(text: str) -> list[str]:
    parts = (_BULLET.sub("", part.strip()) for part in _BREAK.split(_CODE.sub("\n", text[:LONGEST_TEXT])))
    return [part for part in parts if part]


def is_announcement(sentence: str) -> bool:
    """Such as "Let me check the tests": the call that follows says the same. Any other wording may be a finding."""
    return bool(_ANNOUNCING.match(sentence)) and not (_CONCLUDING.search(sentence) or re.search(r"\b\d", sentence))


def gist(text: str, length: int) -> str:
    """Whole sentences in their order, within so many characters: retractions, the opening, conclusions, figures."""
    if len(text) <= length:
        return text.strip()
    parts = sentences(text)

    def worth(at: int) -> tuple[int, int]:
        part = parts[at]
        signs = 2 * bool(_CONCLUDING.search(part)) + any(map(str.isdigit, part)) + (at == len(parts) - 1)
        # The sentence after a retraction often holds the right value.
        signs += 8 if _RETRACTING.search(part) else 3 * bool(at and _RETRACTING.search(parts[at - 1]))
        return -(signs + 3 * (at == 0) - 3 * (part.endswith(":") or is_announcement(part))), at

    ranked = sorted(range(len(parts)), key=worth)
    if not parts or len(parts[ranked[0]]) > length:
        return one_line(parts[ranked[0]] if parts else text, length)
    chosen = set()
    for at in ranked:
        if len(parts[at]) <= length:
            chosen.add(at)
            length -= len(parts[at]) + 3
    return " ".join(f"… {parts[at]}" if at and at - 1 not in chosen else parts[at] for at in sorted(chosen))


def picks_an_option(answer: str) -> bool:
    return bool(_PICK.search(answer[:_PICK_WITHIN].strip()))


def options_picked_from(said: str, answer: str) -> list[str]:
    """The options that a reply lists, if the user's answer refers to one by its place."""
    if not picks_an_option(answer):
        return []
    lines = [line.strip() for line in said[:LONGEST_TEXT].split("\n") if line.strip()]
    starts = [at for at, line in enumerate(lines) if _OPTION.match(line)]
    if len(starts) < 2:
        starts = [at for at, line in enumerate(lines) if line.startswith(("- ", "* ", "• "))]
    if len(starts) < 2:
        in_prose = r"\boption|\(\w\) " + (r"|\bor\b" if len(answer) <= _PICK_WITHIN else "")
        return [sentence for sentence in sentences(said) if re.search(in_prose, sentence, re.I)]
    ends = [*starts[1:], starts[-1] + 2]
    return [" ".join(lines[start:end]) for start, end in zip(starts, ends, strict=True)]
