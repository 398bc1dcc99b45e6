"""Picks the sentences worth quoting. Nothing is paraphrased."""

import re

_CODE = re.compile(r"```.*?(?:```|\Z)", re.S)
_BREAK = re.compile(r"\n+|(?<=[^\d\s][.!?])\s+(?=[^a-z])|(?<=[。！？])")
_BULLET = re.compile(r"^(?:[-*•>#]+\s+|THOUGHT:\s*)+", re.I)
_DECISION = re.compile(
    r"\b(?:(?:I|we)(?:['’]ve| have)? (?:decided|chose|chosen|settled on)|^decid\w+|^decision|go(?:ing)? with"
    r"|(?:(?:I|we)(?:['’]ll| will| should)|let['’]s) (?:use|keep|leave|.{1,200}?\b(?:instead|rather than))"
    r"|(?:the|my) (?:fix|solution|approach|plan) (?:is|will|should))\b",
    re.I,
)
_FINDING = re.compile(
    r"\b(?:root cause|the (?:\w+ )?(?:issue|problem|bug|cause|reason|culprit) (?:is|was)|because|turns out|caused by"
    r"|I found|confirm(?:s|ed)|does(?: not|n['’]t) (?:work|exist|support)|ruled out)\b",
    re.I,
)
_RULE = re.compile(
    r"\b(?:must|never|always|do not|don['’]t|shall|should(?: not|n['’]t)|may not|forbidden|required?|mandatory"
    r"|from now on|remember|make sure|ensure|constraint|rule|important|at (?:most|least)|no (?:more|later) than"
    r"|not allowed|off.limits|without (?:my|asking)|scratch that|no longer|changed my mind|on second thoughts?"
    r"|(?:I|we)(?:['’]ve| have)? (?:decided|agreed|chose|chosen|settled)|decision"
    r"|disregard|forget (?:that|what)|avoid|nunca|sempre|siempre|jamais|toujours|niemals|immer|deve|debe|doit|muss)\b"
    r"|^(?:please )?(?:keep|use|only|no|stop|leave)\b|必须|不要|禁止|必ず",
    re.I,
)
# These hold a rule's words and set none.
_IDIOM = re.compile(
    r"\b(?:never ?mind|(?:do not|don['’]t) worry|as always|must (?:have|be nice)|if I remember"
    r"|(?:I|we) (?:\w+ly |just |still )?(?:do not|don['’]t|never|always|can['’]t|cannot|(?=remember))"
    r"(?: (?:even|\w+ly))? ?(?:know|knew|remember|recall|think|thought|see|saw|understand|understood|get|got"
    r"|believe|mind|noticed?|forget|wonder(?:ed)?|said|heard|reali[sz]ed?))\b",
    re.I,
)
_REQUEST = re.compile(r"(?:\w+, )?(?:can|could|would|will) (?:you|we)\b", re.I)
_ASSENT = re.compile(r"\b(?:thanks?|ok(?:ay)?|go (?:on|ahead)|carry on|continue|great|nice|good|hello|hi)\b", re.I)
_LIST = re.compile(r":[ \t\r]*\n+((?:[ \t]*(?:[-*•]|\d{1,2}[.)]) [^\n]*\n*)+|```.*?(?:```|\Z))", re.S)
_CHOICE = re.compile(
    r"\b(?:go with|option|choose|chose|pick|prefer|decided?|let['’]s|instead|should|need(?:s)? to|ha(?:s|ve) to|only"
    r"|cannot|can['’]t|want|use|stay|keep|limit|deadline|budget|allergic|my \w+ is|I am|I['’]m an?)\b",
    re.I,
)
_PICK = re.compile(
    r"\b(?:option|choice|approach|alternative|plan|number|variant|opção|opción)\s*#?(?:\d+|[A-F]|one|two|three|four)\b"
    r"|\bthe (?:first|second|third|fourth|fifth|last|former|latter)\b|#\d\b"
    r"|(?:^|\b(?:with|do|pick|take|choose|prefer|use) )\(?(?:\d|[B-F])\)?(?:[.,!]| please| and|\s*$)",
    re.I,
)
_OPTION = re.compile(r"\s*[#*\s-]*(?:(?:option|approach|plan|opção|opción) ?\w+\b|\(?(?:\d{1,2}|[A-Fa-f])[.):])", re.I)
_LONGEST_TEXT = 200_000
_LONGEST_SENTENCE = 600
_TERSE = 10  # words
_PICK_WITHIN = 400  # characters


def sentences(text: str) -> list[str]:
    parts = (_BULLET.sub("", part.strip()) for part in _BREAK.split(_CODE.sub("\n", text[:_LONGEST_TEXT])))
    return [part for part in parts if part]


def conclusions(said: str) -> list[tuple[str, str]]:
    """The assistant's sentences that make a decision or state a finding, each with its label."""
    found = []
    for sentence in sentences(said):
        if len(sentence) > 25 and not sentence.endswith((":", "?")):
            if _DECISION.search(sentence):
                found.append(("Decided", sentence))
            elif _FINDING.search(sentence):
                found.append(("Found", sentence))
    return found


def commitments(words: str) -> list[tuple[str, bool]]:
    """The user's sentences that make a choice or set a rule; True for a rule.

    A list or a command stays with the sentence that introduces it, without which it could mean the opposite.
    """
    found = []
    parts = _LIST.split(words[:_LONGEST_TEXT])
    for prose, listed in zip(parts[::2], [*parts[1::2], ""], strict=True):
        said = sentences(prose)
        lead = _committing(said[-1:]) if listed else []
        if lead and (lead[0][1] or listed.startswith("```")):
            items = [listed] if listed.startswith("```") or len(listed) < _LONGEST_SENTENCE / 2 else sentences(listed)
            found += [*_committing(said[:-1]), *((f"{said[-1]}: {item}", lead[0][1]) for item in items)]
        else:
            found += _committing([*said, *sentences(listed)])
    return found


def _committing(said: list[str]) -> list[tuple[str, bool]]:
    found = []
    for sentence in said:
        if len(sentence) <= _LONGEST_SENTENCE:
            meant = _IDIOM.sub("", sentence)
            rule = bool(_RULE.search(meant))
            if sentence.endswith("?"):
                found += [(sentence, True)] if rule and _REQUEST.match(sentence) else []
            elif rule or _CHOICE.search(meant) or _PICK.search(meant):
                found.append((sentence, rule))
    return found


def is_terse_statement(words: str) -> bool:
    """Such as "Tabs, not spaces": no word marks it as a rule, and it costs little to keep."""
    return 1 < len(words.split()) <= _TERSE and not ("?" in words or _ASSENT.search(words) or _IDIOM.search(words))


def options_picked_from(said: str, answer: str) -> list[str]:
    """The options that a reply lists, if the user's answer refers to one by its place."""
    pick = _PICK.search(answer[:_PICK_WITHIN].strip())
    if pick is None:
        return []
    lines = [line.strip() for line in said[:_LONGEST_TEXT].split("\n") if line.strip()]
    starts = [at for at, line in enumerate(lines) if _OPTION.match(line)]
    if len(starts) < 2:
        starts = [at for at, line in enumerate(lines) if line.startswith(("- ", "* ", "• "))]
    if len(starts) < 2:
        in_prose = r"\boption|\(\w\) " + (r"|\bor\b" if len(answer) <= _PICK_WITHIN else "")
        return [sentence for sentence in sentences(said) if re.search(in_prose, sentence, re.I)]
    ends = [*starts[1:], starts[-1] + 2]
    return [" ".join(lines[start:end]) for start, end in zip(starts, ends, strict=True)]
