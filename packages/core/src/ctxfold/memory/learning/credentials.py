"""Telling text that may hold a credential. A false alarm costs one sentence, so the net is wide."""

import re

_NAME = (
    r"(?:pass(?:word|wd|phrase|code)?|pwd?|secret|token|credentials?|key|otp|pin|cvv|cvc|ssn|cookie|auth\w*|login"
    r"|(?:security|access|verification|recovery|backup|door|gate|alarm|2fa|mfa) (?:code|answer|number)s?)"
)
_GIVEN = re.compile(
    rf"{_NAME}s?[\"'`*]*\s*[:=]\s*\S|--?[\w-]*{_NAME}[ =]+[^\s-]|\b(?:bearer|basic) \S*[\d=]"
    rf"|(?<![a-z]){_NAME}s?\b(?: (?:for|to|of|on|at) (?:\S+ ){{0,3}}?\S+)?(?: (?:is|was|are|to))? [\"'`]?\S*(?:\d"
    rf"|\w[@!$#]\w)"
    rf"|\b(?:my|our|the \w+) {_NAME} (?:is|was)\b"
    r"|\b(?:password|passphrase|passcode|seed phrase|maiden name)\b.{0,60}?(?:\b(?:is|was|to|as)\b|[\"'`])"
    r"|\b(?:as|with|use|using)\b.{0,40}\b(?:password|passphrase|passcode)\b|\b(?:log|sign) ?in (?:with|as"
    r"|using) \S*[\d/:]"
    r"|\b(?:senha|contraseña|passwort|mot de passe)\b|密码|пароль|パスワード"
    r"|://[^/\s]+@|[?&](?:sig\w*|code)=|\s(?:-u|--user)[ =]?\S+:\S|\b(?:mysql\w*|sshpass|login|redis-cli"
    r"|mongo\w*)\b.*\s-[pa]",
    re.I,
)
_SHAPED = re.compile(
    r"\b(?:[sprw]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|AIza|A[KS]IA|eyJ|whsec_)[\w-]{10}"
    r"|PRIVATE KEY|\b(?:\d[ -]?){13,19}\b|\b\d{3}-\d\d-\d{4}\b|\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3}"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-"
)
_RUN = re.compile(r"[A-Za-z\d+=]{16,}")
_VALUE = re.compile(r"[^\s\"'`=:,;()]{4,}")


def holds_credential(text: str) -> bool:
    return bool(_GIVEN.search(text) or _SHAPED.search(text)) or any(
        len(re.findall(r"\d+", run)) >= 2 for run in _RUN.findall(text)
    )


def odd_words(text: str) -> set[str]:
    """What could be the credential in a sentence that holds one, should it be repeated with nothing to mark it."""
    words = [word.rstrip(".!?") for word in _VALUE.findall(text)]
    odd = {word for word in words if not word.isalpha() and len(word) >= 4}
    return odd or set(words[-1:] if re.search("password|passphrase", text, re.I) else ())
