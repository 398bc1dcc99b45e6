"""Wordings that hint at what a sentence of the user's does. Each is one sign among several, and none is needed."""

import re

_RULE = re.compile(
    r"\b(?:must|never|always|do not|don['’]t|shall|should(?: not|n['’]t)|may not|forbidden|required?|mandatory"
    r"|from now on|remember|make sure|ensure|constraint|rule|important|at (?:most|least)|no (?:more|later) than"
    r"|not allowed|off.limits|without (?:my|asking)|(?:I|we)(?:['’]ve| have)? (?:decided|agreed|chose|chosen|settled)"
    r"|decision|avoid|nunca|sempre|siempre|jamais|toujours|niemals|nie|immer|deve|debe|doit|muss|никогда|всегда)\b"
    r"|^(?:please )?(?:keep|use|only|no|stop|leave)\b|必须|不要|禁止|必ず",
    re.I,
)
_CONDITION = re.compile(
    r"\b(?:go with|choose|pick|prefer|let['’]s|should|need(?:s)? to|ha(?:s|ve) to|only|cannot|can['’]t|want|use|stay"
    r"|keep|limit|deadline|budget|allergic|my (?:\w+ ){1,2}is|I am|I['’]m an?|please|before|unless|until|whenever"
    r"|any(?:thing|one)?|every|antes de|avant de|bevor|prima di|por favor|bitte)\b",
    re.I,
)
_CORRECTION = re.compile(
    r"\b(?:actually|instead|scratch that|no longer|any ?more|changed?|on second thoughts?|disregard|after all"
    r"|forget (?:that|what)|correction|I meant|moved|from now on|(?:is|are) (?:\w+ )?now|now (?:is|are)|the new"
    r"|na verdade|en realidad|en fait|finalement|eigentlich|doch|ya no|nicht mehr|ahora|agora|maintenant|jetzt"
    r"|теперь)\b|其实|改为|改成|やっぱり",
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


def sets_a_rule(sentence: str) -> bool:
    return bool(_RULE.search(_IDIOM.sub("", sentence)))


def sets_a_condition(sentence: str) -> bool:
    return bool(_CONDITION.search(_IDIOM.sub("", sentence)))


def corrects(sentence: str) -> bool:
    return bool(_CORRECTION.search(sentence))


def may_instruct(sentence: str) -> bool:
    """A statement, or a request put as a question."""
    return not only_asks(sentence) or bool(_REQUEST.match(sentence)) or corrects(sentence)


def only_asks(sentence: str) -> bool:
    """A question, unless it is a rule put politely."""
    return sentence.endswith(("?", "？", "؟")) and not (_REQUEST.match(sentence) and sets_a_rule(sentence))
