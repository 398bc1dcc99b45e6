"""Which of the user's sentences will still hold in another conversation, and which earlier one each corrects.

A sentence is kept only if its form says that it lasts. Most true facts are missed that way, and few false ones kept.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ctxfold.memory.learning.credentials import holds_credential
from ctxfold.memory.learning.words import sentences
from ctxfold.search.terms import terms_of

LONGEST = 240

_AM = r"I(?:'?m| am|'ve (?:been|become|gone)| have (?:been|become|gone)| went| became)"
_ADVERBS = r"(?: (?:also|actually|now|still|just|very|really|not|no longer|\w+ly))*"
_I = rf"I(?:'ve| have)?{_ADVERBS}(?: do not| don'?t| never| can'?t| cannot)?"
_KIN = r"my (?:son|daughter|wife|husband|partner|kid|child|baby|mother|father|mum|mom|dad|dog|cat)"
_CONDITION = (
    r"(?:allerg(?:y|ies)|intolerance|diabetes|asthma|c(?:o)?eliac disease|epilepsy|dyslexia|ADHD|hypertension|IBS"
    r"|high blood pressure|arthritis|a pacemaker|low vision)"
)
_TRADE = (
    r"(?:engineer|developer|dev|programmer|designer|scientist|analyst|researcher|student|teacher|professor|nurse|doctor"
    r"|physician|lawyer|accountant|manager|writer|journalist|architect|consultant|founder|freelancer|pharmacist|chef"
    r"|electrician|mechanic|farmer|librarian|therapist|photographer|musician|\w+ologist|paramedic|dentist|pilot)"
)
_SLOT = (
    r"(?P<slot>(?:(?:home|work|shipping|billing|delivery|mailing) )?address|e-?mail|(?:phone|mobile)|time ?zone"
    r"|pronouns"
    r"|birthday|user ?(?:id|name)|(?:customer|member(?:ship)?|account|employee|frequent fl[iy]er) (?:id|number)"
    r"|(?:shoe|shirt|dress|ring) size|(?:native|first) language|blood type|home airport|editor|shell|OS"
    r"|(?:favou?rite|preferred|usual) \w+(?: \w+)?)(?: address| number)?"
)
_HERE = (
    r"(?:(?:in|for|on|across) (?:this|our|my|all(?: of)?(?: my| our)?) (?:repo\w*|projects?|code ?base|team|company))"
)
_LASTING = (
    r"(?:from now on|from here on(?: out)?|going forward|in (?:the )?future(?! \w+s\b)|as a (?:general )?rule"
    r"|de agora em diante|a partir de (?:agora|ahora)|de ahora en adelante|ab (?:jetzt|sofort)|désormais|dorénavant)"
)
_WORK = (
    r"(?:use|run|write|answer|reply|respond|ask|commit|push|force.push|merge|rebase|squash|amend|test|lint|format|cite"
    r"|include|mention|explain|show|give|tell|speak|talk|call me|address me|book|suggest|recommend|prefer|keep|add|put"
    r"|edit|touch|modify|delete|deploy|install|create|open|sign|check with|confirm|send|schedule|apologi[sz]e|start"
    r"|end)"
)
_REPLIES = r"(?:answers|replies|responses|explanations|commit messages)"

_STATE = r"(?:allergic|(?:\w+[ -])?intolerant|diabetic|co?eliac|asthmatic|dyslexic|colou?r.?blind|deaf|gluten.free)"
_COMPLAINT = r"(?:not|wrong|in|on|the same|still|broken|incorrect|invalid|different|slow|down|too|\w+(?:ing|ed|ly))"
_CAPITAL = r"(?-i:[A-ZÀ-Þ])"
_PLACE = r"(?:the )?(?-i:[A-ZÀ-Þ\d])"

# How a sentence on each topic starts.
_FORMS = {
    "health": (
        rf"(?:{_AM}|{_KIN} is){_ADVERBS} {_STATE}\b",
        rf"(?:{_I} (?:have|got)|{_KIN} has) (?:[\w-]+ ){{0,4}}{_CONDITION}\b",
        r"I use a (?:wheelchair|screen reader)",
        r"(?:sou|soy|je suis|ich bin) al+[eé]rgi|tenho alergia|我对.{1,12}过敏",
    ),
    "diet": (
        rf"{_AM}{_ADVERBS} (?:an? )?(?:strict )?(?:vegetarian|vegan|pesc[ae]tarian)\b",
        rf"{_I} eat (?:meat|fish) (?:now|again)",
        r"(?:sou|soy|je suis|ich bin) v[eé]g(?:[eé]tari|an)|我(?:是素食|吃素)",
    ),
    "food": (
        rf"I{_ADVERBS} (?:do not|don'?t|never|can'?t|cannot|no longer|only) (?:eat|drink) \w",
        rf"{_I} keep (?:kosher|halal)",
    ),
    "name": (
        rf"(?:my name(?: is|'s)|(?:you can )?call me|I go by) (?!\w+day\b|ASAP){_CAPITAL}",
        rf"(?:meu nome é|me llamo|je m'appelle|ich heiße) {_CAPITAL}|我叫",
    ),
    "home": (
        rf"(?:{_I} (?:live in|live at|moved to|relocated to)|{_AM}{_ADVERBS} (?:based|living) in) {_PLACE}",
        rf"(?:moro em|vivo en|j'habite à|ich wohne in) {_PLACE}|我住在",
    ),
    "job": (
        rf"{_I} work (?:as an? |(?:at|for) {_CAPITAL})",
        rf"{_AM}{_ADVERBS} an? (?:[\w/+#-]+ ){{0,3}}{_TRADE}\b",
    ),
    "slot": (rf"my (?:new |current )?{_SLOT} (?:is|are|has changed to) (?!{_COMPLAINT}(?![\w@]|\.\w))\S",),
    "liking": (
        rf"I{_ADVERBS}(?: always)? prefer (?!(?:the|to|not|my|your|option|a|an|\w+ing)\b)\w",
        r"I (?:always|usually|normally|only ever) (?:use|fly|book|travel|work|write|code|order|cook|pay|sit)\b",
        rf"I{_ADVERBS} (?:like|want|prefer) (?:\w+ )?{_REPLIES}",
        rf"{_AM} on (?:a )?(?:mac(?:os)?|windows|linux|ubuntu)\b",
    ),
    "rule": (
        rf"{_LASTING}[,:]? \w+ \w",
        rf"(?:always|never|(?:don'?t|do not) ever)(?: ever)? {_WORK} \w",
        rf"(?:you (?:should|must)|we|remember to|make sure (?:to|you)) (?:always|never) {_WORK} \w",
        rf"(?:(?:don'?t|do not|stop|only) )?{_WORK}(?:ing)? .*\b(?:{_LASTING}|ever again)\W*$",
        rf"(?:we (?:only |don'?t )?|don'?t |do not |only )?(?:use|prefer) .*\b{_HERE}",
        rf"{_HERE},? (?:we|always|never|use|don'?t) ",
        rf"keep (?:your |all )?{_REPLIES} \w",
        r"(?:sempre|nunca|siempre) (?:use|usa|respond[ae]) |(?:以后|今后)(?:请|都|不要)",
    ),
}
_COMPILED = {topic: re.compile("|".join(forms), re.I) for topic, forms in _FORMS.items()}
_ONE_AT_A_TIME = ("diet", "name", "home", "job")

# Choosing one of these over another is a habit, where "a map, not a list" is about the code in hand.
_RIVALS = [
    frozenset(names.split())
    for names in (
        "npm pnpm yarn bun",
        "pip uv poetry conda pipenv pdm",
        "pytest unittest",
        "jest vitest mocha",
        "black ruff flake8",
        "eslint biome",
        "maven gradle",
        "docker podman",
        "tabs spaces",
        "metric imperial",
        "celsius fahrenheit",
        "aisle window",
        "british american",
        "mac macos windows linux ubuntu",
        "english spanish french german portuguese italian dutch chinese japanese korean russian",
    )
]
_CHOOSES = re.compile(
    r"(?:(?:we|I)(?:'ve| have)? )?(?:use|(?:switched|moved|migrated) (?:from \w+ )?to) .*"
    r"\b(?:here|not|never|instead of|rather than|now)\b|we(?:'ve| have)? (?:use|switched|moved|migrated) ",
    re.I,
)
_FILLER = re.compile(
    r"(?:(?:hi|hello|hey|oh|ok(?:ay)?|yes|yeah|no|sure|thanks|sorry|well|so|and|but|also|actually|please|btw|fyi|just"
    r"|by the way|for (?:the record|context|future reference)|(?:just )?so you know|note|correction|update|of course"
    r"|one more thing|remember(?! to)|keep in mind|about me)(?: that)?\b[\s,:;!—–-]*)*",
    re.I,
)
_CLAUSE_BREAK = re.compile(
    r"(?:,? and|[,;]| [—–-]+)\s+(?=(?:I|I['’]\w+|my)\s)"
    r"|(?:[,;]| [—–-]+|(?= so\b))\s+(?=(?:and |but )?(?:so|can you|could you|would you|what|which|how|where|any|please"
    r"|suggest|recommend|give me|find|help|now (?!I\b))\b)|，(?=请|帮|推荐)",
    re.I,
)
_PASSING = re.compile(
    r"\b(?:today|tonight|tomorrow|yesterday|for now|right now|at the moment|temporar\w+|until|just (?:this )?once|maybe"
    r"|might|I (?:think|believe|guess|wish)|kidding|joking|th(?:is|at|ese|ose)(?! (?:repo\w*|project|code ?base|team))"
    r"|it|them)\b|[?？]",
    re.I,
)
_TAKEN_BACK = re.compile(r"\b(?:just kidding|jk|only joking|scratch that|not really)\b", re.I)
_FORGET = re.compile(r"forget (?:that|what I (?:said|told you) about|about (?=my)) ?(.+)", re.I)
_DENIAL = re.compile(r"\b(?:not|never|no longer|stop|cannot|can'?t|don'?t|avoid)\b", re.I)
_REJECTED = re.compile(
    r"\b(?:not|never|don'?t|stop|instead of|rather than|over|from(?! now| here)) (?:us\w+ )?(\w+)", re.I
)
_FRAME = frozenset(
    terms_of(
        "always never longer anymore ever use prefer instead rather now actually really stop repo repository project "
        "codebase future going forward switched moved migrated severe severely usually like want got rule also still"
    )
)


class Fact(NamedTuple):
    text: str
    topic: str
    """`forget` for a request to drop an earlier one."""


def facts_in(words: str) -> Iterator[Fact]:
    """`words` are the user's own."""
    if not _TAKEN_BACK.search(words):
        for sentence in sentences(words):
            for clause in _CLAUSE_BREAK.split(sentence) if len(sentence) <= 2 * LONGEST else ():
                if clause and is_safe(clause) and (topic := _topic_as_said(clause, text := _bare(clause))):
                    yield Fact(text, topic)
                elif re.match(r"\W*(?:if|when|unless|say|assume|assuming|what if)\b", clause or "", re.I):
                    break


def is_safe(text: str) -> bool:
    return len(text) <= LONGEST and not holds_credential(text)


@lru_cache(maxsize=4_096)
def topic_of(text: str) -> str:
    plain = text.replace("’", "'")
    if _FORGET.match(plain):
        return "forget"
    if _PASSING.search(plain):
        return ""
    for topic, form in _COMPILED.items():
        if found := form.match(plain):
            if topic == "home" and found[0][-1].isdigit():
                return "my address"
            return "my " + re.sub(r"\W|home", "", found["slot"].lower()) if topic == "slot" else topic
    return "rule" if _CHOOSES.match(plain) and _rivals_in(plain) else ""


def corrects(new: str, old: str) -> bool:
    """Whether `old` has nothing left to say once `new` is said. When unsure both stay, each with its date."""
    topic = topic_of(new)
    if topic == "forget":
        named = _subject(_FORGET.sub(r"\1", new.replace("’", "'")))
        return bool(named) and named <= _subject(old)
    if _subject(new) == _subject(old):
        return True
    if re.search(r"\b(?:and|but)\b", old):
        return False
    if topic == topic_of(old) and (topic in _ONE_AT_A_TIME or topic.startswith("my ")):
        if topic == "job" and bool(re.search("work (?:at|for)", new)) != bool(re.search("work (?:at|for)", old)):
            return False
        return not _is_denial(new) or _subject(old) <= _subject(new)
    rivals = _rivals_in(new) & _rivals_in(old)
    names = frozenset(terms_of(" ".join(rivals)))
    if not rivals or _subject(new) - names != _subject(old) - names:  # tabs in Makefiles, spaces in Python
        return False
    (chosen, rejected), (had, refused) = _sides(new, rivals), _sides(old, rivals)
    return bool(had and (chosen or had <= rejected)) or bool(refused and not had and refused <= chosen)


def _topic_as_said(clause: str, bare: str) -> str:
    is_told = re.match(r"(?:please )?remember(?: that|:) (?:I|my|we|our)\b", clause, re.I) and not _PASSING.search(bare)
    return topic_of(bare) or ("told" if is_told else "")


def _bare(clause: str) -> str:
    filler = _FILLER.match(clause)
    return clause[filler.end() if filler else 0 :].strip(" ,;")


def _is_denial(text: str) -> bool:
    """The "not" of "I live in Bergen, not Oslo" denies nothing that the sentence is about."""
    return bool(_DENIAL.search(text.replace("’", "'").partition(",")[0]))


@lru_cache(maxsize=4_096)
def _subject(text: str) -> frozenset[str]:
    alike = re.sub(r"allerg\w+", "allergy", re.sub(r"\b(?:reply|respond)\b", "answer", text.lower()))
    return frozenset(term for term in terms_of(alike) if term[0].isalnum()) - _FRAME


def _rivals_in(text: str) -> frozenset[str]:
    words = set(re.findall(r"\w+", text.lower()))
    return frozenset().union(*(names for names in _RIVALS if names & words))


def _sides(text: str, rivals: frozenset[str]) -> tuple[frozenset[str], frozenset[str]]:
    """The rivals that it chooses, and those that it rejects."""
    plain = text.lower().replace("’", "'")
    rejected = rivals.intersection(_REJECTED.findall(plain))
    return rivals.intersection(re.findall(r"\w+", plain)) - rejected, rejected
