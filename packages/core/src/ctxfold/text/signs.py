"""Wordings that hint at what a sentence or a line of output does. A match is only ever a reason to keep text."""

import re

_RULE = re.compile(
    r"(?:^|[,:;] |\b(?:please|and|but|you) )"
    r"(?:always|never(?! ?mind)|do not|don['’]t(?! worry)|avoid|make sure|remember)\b"
    r"|\b(?:must(?!['’]ve| have| be (?:so|nice|great))|shall|may not|from now on"
    r"|not allowed|allergic|we (?:have )?(?:decided|agreed)"
    r"|nunca|sempre|siempre|jamais|toujours|niemals|immer|никогда|всегда)\b|必须|不要|禁止|必ず",
    re.I,
)
_INSTRUCTION = re.compile(
    r"(?:(?:please|and|also|just|(?:can|could|would|will) you),? ){0,3}"
    r"(?:keep|use|call me|address|answer|reply|respond|speak|stick|stay|stop|leave|only|no(?= (?!i\b)))\b[^!]*$"
    r"|(?:I['’]m|I am|my \w+ is) \w+[,.]",
    re.I,
)
_CORRECTION = re.compile(
    r"\b(?:actually|instead|scratch that|no longer|any ?more|changed|on second thoughts?|disregard|after all"
    r"|forget (?:that|what)|correction|i meant|moved|from now on|(?:is|are) (?:\w+ )?now|now (?:is|are)|the new"
    r"|sorry(?=,)|apolog\w+|my (?:mistake|error)|was (?:wrong|off|incorrect|mistaken)|no,? wait|wait, no"
    r"|na verdade|en realidad|en fait|finalement|eigentlich|doch|ya no|nicht mehr|ahora|agora|maintenant|jetzt"
    r"|теперь)\b|其实|改为|改成|やっぱり"
)
_REQUEST = re.compile(r"(?:\w+, )?(?:can|could|would|will) (?:you|we)\b", re.I)
_PICK = re.compile(
    r"\b(?:option|choice|approach|alternative|plan|number|variant|opção|opción) ?#?(?:\d+|[A-F]|one|two|three|four)\b"
    r"|\bthe (?:first|second|third|fourth|fifth|last|former|latter)\b(?: one| option|[.,!]| please|$)|#\d\b"
    r"|(?:^|\b(?:with|do|pick|take|choose|prefer|use) )\(?(?:\d|[B-F])\)?(?:[.,!](?!\d)| please| and|$)",
    re.I,
)
_LONGEST_RULE = 200  # characters
_PICK_WITHIN = 400

TROUBLE_STEMS = (
    *("err", "fail", "fatal", "panic", "exception", "traceback", "warn", "crit", "abort", "assert", "denied"),
    *("refused", "timeout", "timed out", "cannot", "can't", "could not", "couldn't", "unable", "not found", "no such"),
    *("invalid", "unexpected", "undefined", "killed", "segmentation", "out of memory", "deadlock", "corrupt", "severe"),
    *("crash", "emerg", "forbidden", "unauthorized", "unavailable", "exceeded", "segfault", "no space", "reset by"),
)
_TROUBLE = re.compile(
    rf"(?<![a-z])(?:{'|'.join(TROUBLE_STEMS[1:])}|err\b)|error|exception|^e   |^\s*not ok|[✗✘✕×✖]|\" 5\d\d "
)
_QUICK_SIGNS = (*TROUBLE_STEMS, "e   ", "not ok", '" 5', *"✗✘✕×✖")
_NO_TROUBLE = re.compile(
    r"""(?:err(?:ors?)?|fail(?:ed|ures?)|warnings?)["']?[:=] ?["']?(?:null|nil|none|false|0|\[\]|"")(?![\w.])"""
)
_TIMESTAMP = re.compile(r"\d{1,4}[-/](?:\d\d|[A-Z][a-z]{2})[-/]\d{1,4}[T :]?|\d\d:\d\d:\d\d(?:[.,]\d{1,9})?")
NUMBER_OR_ID = re.compile(r"(?<![0-9a-fA-F])[a-fA-F]*+\d[0-9a-fA-F]*+(?:[.,:-][0-9a-fA-F]++)*+")


def sets_a_rule(sentence: str) -> bool:
    return (
        len(sentence) <= _LONGEST_RULE
        and not only_asks(sentence)
        and bool(_RULE.search(sentence) or _INSTRUCTION.match(sentence))
    )


def corrects(text: str) -> bool:
    return bool(_CORRECTION.search(text.lower()))


def asks(text: str) -> bool:
    return any(mark in text for mark in "?？؟")


def only_asks(sentence: str) -> bool:
    """Whether a sentence is a question, and not a request put as one."""
    return asks(sentence) and not _REQUEST.match(sentence)


def picks_an_option(answer: str) -> bool:
    return bool(_PICK.search(answer[:_PICK_WITHIN].strip()))


def is_trouble(text: str) -> bool:
    """Whether a line speaks of an error or a warning. It errs towards yes, since yes only keeps a line."""
    text = text.lower()
    if not any(sign in text for sign in _QUICK_SIGNS):
        return False
    return _TROUBLE.search(_NO_TROUBLE.sub("", text)) is not None


def shape_of(text: str) -> str:
    """A line without its numbers and ids, so that lines from one print statement compare equal."""
    return NUMBER_OR_ID.sub("0", text)


def without_time(text: str) -> str:
    return _TIMESTAMP.sub("", text)
