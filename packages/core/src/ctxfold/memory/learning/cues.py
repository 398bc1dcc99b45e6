"""Words that show what a sentence does. They decide what is kept, quoted beside it or put first, never what is true.

English needs a pronoun to speak of oneself. Many languages do not, so there a sentence with no cue at all is kept.
"""

import re

from ctxfold.text.terms import HINT, terms_of


def cue(words: str, inside: str = "", *, opening: bool = False) -> re.Pattern[str]:
    """`words` are whole words, with `_` for a space. `inside` may stand anywhere, for scripts without spaces."""
    whole = re.sub(r"\b(don|can|i(?='m|'ve))'", r"\1'?", "|".join(words.split()))  # people leave these apostrophes out
    whole = whole.replace("_", " ").replace("'", "['’]")
    start = rf"^\W{{0,4}}(?:(?:{_FILLER})\b\W{{1,4}}){{0,4}}" if opening else r"(?<!\w)"
    return re.compile("|".join([rf"{start}(?:{whole})(?!\w)", *inside.split()]), re.I)


def speaks_of_self(text: str) -> bool:
    return any(one.search(text) for one in (SELF, SELF_ELSEWHERE, UNSPOKEN_SELF))


def telling_terms(text: str) -> set[str]:
    return {term for term in terms_of(text) if not term.startswith(HINT)}


_FILLER = (
    "hi|hello|hey|oh|ok|okay|yes|yeah|no|sure|thanks|great|well|so|and|but|also|then|now|actually|please|pls|btw|just"
    "|alright|by the way|bitte|por favor|per favore|пожалуйста"
)

ENGLISH = cue(
    "(?-i:I) ^i i'm i've the is are my you your we our it this that and of to for with from what how not don't can be"
    " have has at on or but please only here never always use like more all about been"
)
SELF = cue("i(?![/.]\\w) i'm i've i'd my me myself")
GROUP = cue("we we're we've our us")
SELF_ELSEWHERE = cue(
    r"ich mein\w{0,2} mir mich bin je j'\w+ mon ma mes moi yo mis? soy tengo vivo estoy eu meus? minhas? sou tenho moro"
    r" io mi[oae] miei sono abito ik mijn jag jeg jestem mam mój moj[aeą] я меня мне мо[йяёеию] ben benim saya tôi मैं"
    r" मेर[ाीे] मुझे أنا אני 저는 나는 제 내",
    "我 私 僕 俺 うちの ผม ฉัน",
)
# Chat drops the subject in English too: "hate cilantro", "Vegetarian here".
UNSPOKEN_SELF = cue(
    r"hate love prefer dislike can't_(?:stand|eat|have|do) not_(?:an?|much_of|keen|into) been born grew_up used_to"
    r" as_(?:an?|someone) [\w-]+(?:_[\w-]+)?(?<!ing)(?<!ed)_here(?=[.,!]|$)",
    opening=True,
)
_DIETS = r"v[eé]g[eé]tari\w+ vegan[aoe]? pesc[ae]tarian halal kosher"
DIET = cue(_DIETS)
HEALTH = cue(
    r"al+[eé]rg\w+ \w+allergie alerj\w+ аллерг\w+ uczul\w+ intoler\w+ anaphyla\w+ diab[eéè]t\w+ asth?ma\w* epilep\w+"
    r" co?el[ií]a\w+ zöliakie pregnant embarazada grávida enceinte schwanger breastfeeding diagnos(?:ed|is) disease"
    r" disorder syndrome chronic cancer surgery pacemaker wheelchair screen_reader disabilit\w+ deaf colou?r.?blind"
    r" hard_of_hearing dyslexi\w+ adhd autis\w+ arthritis migraines? blood_(?:pressure|thinners?) heart_condition"
    r" medica(?:tion|ment)\w* meds prescribed \d+_?mg insulin \w{3,}(?:farin|cillin|statin|formin|oxine|pril|olol"
    r"|azole)"
    rf" {_DIETS} (?:can't|cannot|don't|do_not|never)_(?:eat|drink)",
    "过敏 過敏 糖尿病 怀孕 吃素 素食 アレルギー 妊娠 持病 알레르기 당뇨 แพ้",
)
RULE = cue(
    r"(?:(?:you_(?:should|must)|i(?:_want|'d_like)_you_to|remember_to|make_sure_(?:to|you))_)?"
    r"(?:always|never)(?!_?mind|_the|_been|_\w+(?:ed|ing)\b) do(?:n't|_not)_ever stop_\w+ing"
    r" (?:when(?:ever)?|(?:every|each|any)_?time)_you(?!_(?:need|want|have|get|visit|are|feel)\b)"
    r" (?:use|prefer)_(?!an?\b|the\b)[^,]{1,40},?_(?:not|instead_of|rather_than|over)"
    r" do(?:n't|_not)_(?:use|add|write|include|suggest|recommend|mention|apologi[sz]e)(?!_(?:the|it|that|this|them)\b)",
    opening=True,
)
FOR_GOOD = cue(
    r"from_(?:now|here)_on going_forward in_future as_a_(?:general_)?rule ever_again always(?=\W{0,3}$)"
    r" ^(?:please_)?do(?:n't|_not)_.{1,80}_(?:again|any_?more) siempre nunca"
    r" sempre toujours jamais désormais immer niemals ab_(?:jetzt|sofort) altijd nooit zawsze nigdy всегда никогда"
    r" de_ahora_en_adelante 항상 앞으로",
    "以后 今后 总是 永远 今後 これから いつも 常に ないで(?:ください)?。?$",
)
HABIT = cue(r"always never usually prefer use want like immer siempre sempre toujours")
LIMITED = cue(
    r"for_now today tonight (?:just|this)_(?:this_)?(?:once|time) (?:this|our)_(?:chat|conversation|session|task)"
    r" that_one (?:this|that|it)(?=\W{0,3}$) use_(?:an?|the)_\w+_here"
)
OF_REPLIES = cue(
    r"(?:answer|reply|respond|speak|talk)_(?:to_me|in|with) (?:call|address)_me(?!_(?:when|if|back|later|at)\b)"
    r" (?:your|keep|short|brief)_(?:answers|replies|responses) be_(?:brief|concise) emojis? antworte respond[ae]"
    r" réponds",
    "回答 回复",
)
TOLD = cue(
    r"remember(?!_(?:to|when|what|how|the_time)\b) (?:do_not|don't|never)_forget(?!_to) keep_in_mind note_for_later"
    r" for_future_reference recuerda no_olvides merk_?e?_dir retiens lembre(?:-se)? ricorda запомни",
    "(?<![不别要])记住 别忘 覚えておいて",
    opening=True,
)
REQUEST = cue(
    r"call_me write tell give make create explain show list find help suggest recommend plan book fix add remove"
    r" delete update change check run build generate draft describe summari[sz]e translate rewrite revise convert"
    r" compare calculate continue proceed search go let let's look read open try use put set do don't take send"
    r" provide implement extract answer name correct edit review design count print commit push merge keep stop start"
    r" forget (?:can|could|would|will)_(?:you|we) i(?:_want|_need|_would_like|'d_like)_you escrib[ea] dame dime"
    r" expl[ií]\w+ haz necesito quiero schreib\w? erkl[äa]r\w* gib mach zeig écris donne\w? fais dis escrev\w faça"
    r" preciso quero scrivi spiega dammi напиши расскажи объясни сделай дай napisz podaj schrijf geef",
    r"^\W?please\b ^请 帮我 给我 教我 我想 我要 ください 教えて 해줘 주세요 หน่อย",
    opening=True,
)
QUESTION = cue(
    r"(?:what|how|why|where|which|who|when)(?:'s|_(?!i\b|we\b|you\b|my\b)\w+) is are does should can_i could_i do_i"
    r" am_i any qué cómo cuál wie warum comment pourquoi как почему",
    r"[?？؟¿] [吗呢か][。！]?$ 什么 怎么 多少 哪 如何",
    opening=True,
)
COURTESY = cue(
    r"thanks? thank_you thx hi hello hey bye goodbye ok(?:ay)? yes yeah yep sure great good perfect\w? nice cool please"
    r" go_ahead proceed continue carry_on sounds help appreciate day morning done lgtm alright right much confirm works"
    r" fine understood got gracias hola vale danke hallo merci bonjour obrigad[oa] olá grazie ciao спасибо привет",
    "谢谢 你好 好的 ありがとう(?:ございます)? こんにちは 감사합니다",
)
# What someone wants, thinks or is doing just now.
PASSING = cue(
    r"(?:i|we)(?:_(?:really|actually|just|also|still|do|don't|do_not|can't|didn't)){0,2}_(?:want|need|wish|think"
    r"|thought|guess|see|meant?|wonder|bet|suppose|hope|agree|confirm|appreciate|understand|tried|found|said|asked|know"
    r"|remember|forgot|believe|should|could|can(?!'t|not)|will(?!_n)|would(?!_(?:n|rather|prefer))|was(?:_also"
    r"|_just)?_\w+ing|might|have_an?_(?:question|problem|issue)) (?:i|we)(?:'ll|'d(?!_(?:n|rather|prefer))) (?:i'm"
    r"|i_am|we're|we_are)(?:_not|_just|_still|_a_bit)?_(?:getting|trying|putting|planning|looking|having|going"
    r"|wondering|seeing|asking|thinking|sure|sorry|confused|fine|done|back|ready|glad)"
    r" our_(?:chat|conversation) if what_if assuming wants_me"
    r" let_me th(?:is|ese)(?!_(?:year|repo\w*|project|team)) following above below (?:that|it|one)(?=\W{0,3}$) errors?"
    r" glaube denke möchte brauche pense crois vais veux creo acho думаю хочу",
    "我觉得 我们?需要",
)
# In a coding session nearly all talk is of the task. A statement must open with its speaker, and hold none of the rest.
SPEAKER_FIRST = cue("i i'm my we our", opening=True)
OF_THE_TASK = cue(
    r"it it's that (?<!/)them they(?!/) there your? still again yet just did was were had have_to \w+'(?:ve|re)"
    r" \w+n't(?!_(?:use|like|eat|stand)) (?:i|we)(?:_\w+ly)?_(?:\w+ed|\w*did|ran|made|got|put|wrote|saw|broke|left)"
    r" (?:i'm|am|is|are|has)(?:_\w+)?_\w+(?:ing|ed|en) (?<!run_)(?<!play_)(?<!at_)(?<!from_)(?<!by_)(?<!live_in_)the",
    r"[`#={}] \w\( \s[./]\w (?<![\w@.])\w++[._]\w(?![\w.]{0,64}@)",
)
HERE = cue(r"(?:this|our)_(?:repo\w*|project|code_?base|folder|workspace) here")
OF_CODE = cue(r"repo(?:sitory)? code_?base workspace directory commits? push branch merge tests? lint\w* p?npm", "`")
FRAME = cue(
    r"translate translation proofread rephrase paraphrase reword grammar role.?play\w* pretend imagine (?<!i_)suppose"
    r" hypothetical\w* in_character persona writing_an?_(?:novel|story|script) act_as in_the_voice you(?:'re|_are"
    r"|_play|'ll_be)_(?:an?|the|my) we're_playing let's_(?:say|play|do|practi[sc]e) how_(?:do|would)_(?:you|i)_(?:say"
    r"|write) i'll_play i_(?:send|type) tradu[zcit]\w+ übersetz\w+ vertaal переведи\w* przetłumacz çevir\w*"
    r" rollenspiel juego_de_rol jeu_de_rôle imagin[ae]",
    "翻译 翻訳 扮演 假装 假设 ロールプレイ 번역 역할극",
)
CORRECTION = cue(
    r"actually wait oops sorry i_mean i_lied make_that not_really (?:just_)?(?:kidding|joking) jk perdón pardon",
    "不对 说错 开玩笑 間違 冗談",
    opening=True,
)
HEDGE = cue("no well only except nein non não нет", opening=True)
CHANGE = cue(
    r"now again these_days left quit sold started stopped switched gave_up broke_up died",
    "已经 现在 不再 今は もう",
)
