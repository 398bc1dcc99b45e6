"""Text into search terms. The index of notes holds these, so a change here needs a migration that rebuilds it."""

import re
import unicodedata
from collections.abc import Iterator

import Stemmer  # type: ignore[import-not-found]

from ctxfold.caches import remembered

HINT = "~"
"""Opens a term that is only weak evidence: the first letters of a word, or one character of unspaced text."""
IDENTIFIER = "="
"""Opens a term that is a whole identifier, however it is spelt: `tenant_id`, `tenantId` or `tenant-id`."""

# The word lists are in lower case and without accents.
_ENGLISH = """
a about above after again against all also am an and any anything are as at be because been before being below between
both but by ca can could did do does doing done down during each either else ever few for from further had has have
having he her here hers herself him himself his how i if in into is it its itself just many me might more most much must
my myself no nor not of off on once only onto or other our ours ourselves out over own please same shall she should so
some something such than that the their theirs them themselves then there these they this those through to too under
until up upon us very was we were what when where whether which while who whom whose why will with within wo would yet
you your yours yourself
"""
_PORTUGUESE = """
aos aquela aquele aqui como dela dele elas eles entre essa esse esta estao este foi isso isto mais meu minha muito nao
nossa nosso onde pela pelas pelo pelos porque quais qual quando que quem seu seus sobre sua suas tambem uma umas voce
"""
_ALSO_ENGLISH = """
ao com da das de dos e ela ele em eu ja mas na nas nem nos num numa o ou para por pra sao se tem um uns
"""
_CHINESE = "我们 你们 他们 什么 怎么 如何 为什 这个 那个 一个 一下 哪里 哪个 可以 是否 请问 帮我"

STOP_WORDS = frozenset((_ENGLISH + _PORTUGUESE + _CHINESE).split())
_PORTUGUESE_SIGNS = frozenset(_PORTUGUESE.split())
_PORTUGUESE_STOP_WORDS = STOP_WORDS.union(_ALSO_ENGLISH.split())
"""In any other text, `EU`, `NAS` or `num` is a word like any other."""

# What a stemmer cannot undo: the base form, then its irregular ones.
_IRREGULAR = """
become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught child:children
choose:chose,chosen come:came draw:drew,drawn drive:drove,driven eat:ate,eaten fall:fell,fallen feel:felt find:found
fly:flew,flown forbid:forbade,forbidden forget:forgot,forgotten freeze:froze,frozen get:got,gotten give:gave,given
go:went,gone,goes grow:grew,grown hear:heard hide:hid,hidden hold:held index:indices keep:kept know:knew,known lead:led
lose:lost make:made mean:meant meet:met override:overrode,overridden pay:paid person:people rebuild:rebuilt
rewrite:rewrote,rewritten run:ran say:said see:saw,seen sell:sold send:sent show:shown speak:spoke,spoken spend:spent
take:took,taken teach:taught tell:told think:thought throw:threw,thrown understand:understood win:won
write:wrote,written
"""
_BASE_FORMS = {
    form: base for base, forms in (entry.split(":") for entry in _IRREGULAR.split()) for form in forms.split(",")
}

EVERYDAY_WORDS = """
add always ask back bad best better big bug call change check code come continue create current day different easy
example explain file find first fix follow function get give go good great hello help hi implement instead issue keep
know last let like line list little long look make mean need never new next now ok okay old one part problem project put
question read really right run say see set short show simple small start still sure take tell thank thing think three
time today try two update use user value want way week well without word work write year yes
adicione adicionar ajuda arquivo codigo corrija crie criar deve escreva explique faca favor fazer nova novo nunca
obrigado pode preciso projeto quero sempre usa usamos usar
使用 需要 代码 文件 问题 项目 添加 修改 必须
"""
"""They turn up in requests on any subject, so sharing one says little about relevance."""

_HINT_LETTERS = 5
_LONGEST = 64
_ENOUGH_SIGNS = 3
_ONLY_IN_PORTUGUESE = _PORTUGUESE_STOP_WORDS - STOP_WORDS
_UNSPACED = "\u0e00-\u0eff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
# `\w` lacks the vowel signs of Indic scripts. ASCII comes first, as it is several times faster to test for.
_LETTERS = rf"(?:[a-zA-Z0-9]++|[^\W_{_UNSPACED}]++|[\u0900-\u0963\u0970-\u0dff]++)++"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|({_LETTERS}(?:(?:_+|[-.]){_LETTERS})*(?:(?:\+\+|#)(?!\w))?)")
_PART_BREAK = re.compile(r"[-._]+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f\u00ad]")
_CLITIC = re.compile(r"[nN'’](?<=\w.)(?i:(?<=n)['’]t|(?<!n)(?:s|re|ve|ll|d|m))\b")
_HIRAGANA = re.compile("[\u3040-\u309f]")
_PORTUGUESE_PLURAL = re.compile(r"(?<=\w[crst])oes$|(?<=\w{3}ge)ns$")
_PORTUGUESE_ENDING = re.compile(r"\w[çs]ão|ões", re.I)


def terms_of(text: str) -> list[str]:
    """A text's search terms, in order and with repeats. Stop words count only in a text that has nothing else."""
    tokens = _TOKEN.findall(_CLITIC.sub("", unaccented(text)))
    portuguese = _is_portuguese(text, {word.lower() for _, word in tokens})
    terms = [
        term for run, word in tokens for term in (_pairs(run) if run else _word_terms(word[: _LONGEST * 4], portuguese))
    ]
    return terms or [HINT + word.casefold() for _, word in tokens]


def unaccented(text: str) -> str:
    return (
        text if text.isascii() else unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    )


def _is_portuguese(text: str, words: set[str]) -> bool:
    if not _PORTUGUESE_SIGNS.isdisjoint(words) or len(words & _ONLY_IN_PORTUGUESE) >= _ENOUGH_SIGNS:
        return True
    return not text.isascii() and bool(_PORTUGUESE_ENDING.search(unicodedata.normalize("NFC", text)))


@remembered(megabytes=24, per_character=35)
def _word_terms(word: str, portuguese: bool) -> tuple[str, ...]:
    parts = [part.casefold()[:_LONGEST] for part in _PART_BREAK.split(word)]
    stop_words = _PORTUGUESE_STOP_WORDS if portuguese else STOP_WORDS
    terms = [term for part in parts if part not in stop_words for term in _stem_and_hint(part, portuguese)]
    if len(parts) > 1:
        # The joined form is what someone who types `authmiddleware` or `postgresql` asks for.
        joined = "".join(parts)[:_LONGEST]
        terms.append(_stem_and_hint(joined, portuguese)[0])
        if re.search(r"\w_|[a-z][A-Z]|\w\w\.[A-Za-z]", word):
            terms.append(IDENTIFIER + joined)
    return tuple(terms)


def _stem_and_hint(word: str, portuguese: bool) -> tuple[str, ...]:
    word = _BASE_FORMS.get(word, word)
    if portuguese:
        word = _PORTUGUESE_PLURAL.sub(lambda plural: "ao" if plural[0] == "oes" else "m", word)
    stem: str = Stemmer.Stemmer("english", 0).stemWord(word)  # a stemmer cannot be shared between threads
    return (stem, HINT + word[:_HINT_LETTERS]) if len(word) >= _HINT_LETTERS and word.isalpha() else (stem,)


def _pairs(run: str) -> Iterator[str]:
    """The terms of text without spaces: each character and each pair. Hiragana is mostly grammar, and counts less."""
    for at, character in enumerate(run):
        if len(run) == 1 or not _HIRAGANA.match(character):
            yield HINT + character
        if len(pair := run[at : at + 2]) == 2 and pair not in STOP_WORDS:
            yield HINT + pair if _HIRAGANA.search(pair) else pair
