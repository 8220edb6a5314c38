"""The words by which people mark an order as lasting, as passing, or as holding everywhere.

A mark at the very start of an order is enough. One elsewhere needs the classifier's agreement.
"""

import re
from difflib import get_close_matches

_LEAD_IN = re.compile(
    r"(?:(?:and|also|but|please|pls|ok|okay|no|so|oh|btw|note|important|rule|remember(?: to| that)?"
    r"|make sure (?:to|you)|to be clear|in this (?:repo|project|codebase)|bitte|und|por favor"
    r")[,:]? |请|记住\W?)*"
)
_FROM_NOW = re.compile(
    r"^(?:from now on|from here on|going forward|in (?:the )?future(?=,? (?:please|always|never|do"
    r"n't|use))|as a rule|ab (?:jetzt|sofort)|von nun an|in zukunft bitte|désormais|dorénavant"
    r"|à partir de maintenant|a partir de (?:ahora|agora)|de ahora en adelante|d'ora in poi"
    r"|отныне|впредь)\b,? ?|^(?:从现在起|从现在开始|从今以后|今后|今後は|これからは|앞으로는)"
    r"|^以后(?=.{0,12}(?:都|请|不要|别|一律|必须))"
)
_ALWAYS = re.compile(
    r"(?:(?:when(?:ever)?|before|after|for|in) [^,]{3,60}, (?:please )?)?"
    r"(?:(?:you|we) (?:should|must) |i want you to )?"
    r"(?:always|never(?: ever)?|(?:don't|do not) ever) "
    r"(?!(?:mind|the|a|an|in|on|at|been|seen|heard|had|was|got|thought|knew|saw|done|good|nice"
    r"|true|false|null|empty|gonna|again\W*$)\b|\w+(?:[^e]ed|[^su]s|\w\wing)\b)\w"
    r"|(?:(?:verwende|benutze|nutze|schreibe?|mache?|führe|antworte|committe|pushe|lösche|teste)"
    r" (?:bitte )?(?:\S+ ){0,3}(?:immer|nie|niemals|stets)|du (?:sollst|musst|darfst) (?:immer|nie"
    r"|niemals))\b|(?:immer|niemals|nie) (?!wieder|wenn|noch).*(?:en|ern)\W*$"
    r"|(?:siempre (?:usa|utiliza|escribe|ejecuta)|(?:usa|use|utiliza|escribe) (?:siempre|sempre)"
    r"|nunca (?:uses?|hagas|faça)|\w+ez toujours|utilise toujours|n'\w+ez? jamais"
    r"|всегда \w+[йи](?:те)?|никогда не \w+[йи](?:те)?)\b"
    r"|永远不要|永远别|绝对不要|绝不要|始终使用|总是使用|一律|每次都要"
)
_ANYWHERE = re.compile(
    r"\b(?:always|never|ever|from now on|going forward|in (?:the )?future|next time|as a rule"
    r"|a rule (?:that|to|for|about|re)|every time|each time|whenever|in all cases|for good"
    r"|immer|nie(?:mals)?|siempre|nunca|sempre|toujours|jamais|всегда|никогда|впредь)\b"
    r"|以后|今后|永远|一律|每次|始终|总是|今後|必ず|常に|絶対|항상|절대|앞으로"
)
# Having to say it again, or asking for it to be kept, marks an order just as well.
_INSISTING = re.compile(
    r"\b(?:remember\b|i(?:'ve| have| already| keep)* (?:told|telling) you|how many times"
    r"|in general|by convention|(?:in|to) @?(?:claude|agents)\.md that)|记住|说过|多少次|何度も"
)
_PASSING = re.compile(
    r"\b(?:yet|for now|right now|today|this (?:time|once|task|session|one|pr|case)"
    r"|maybe|vorerst|heute)\b|暂时|这次|[?？吗{};]\W*$"
    r"|^(?:\S+ ){1,4}(?:it|that|this|them|those|these)\W*$|\b(?:you|always|never) do th(?:is|at)\b"
)
_REPORT = re.compile(
    r"(?:(?:i|it|this|that) )?(?:always|never) (?:\w+(?:[^e]ed|[^su]s)|said|mind)\b"
)
_DESCRIPTION = re.compile(r"(?:it|this|that|there|i(?:'ll| will|'m| am))\b|.*\b(?:might|may)\b")
_EVERYWHERE = re.compile(
    # The phrase must say where the order holds: "any repository class" is what it is about.
    r"\b(?:(?:in|for|on|applies to) (?:any|every|all|each)|across(?: all)?)"
    r"(?: (?:of )?(?:my|our|the))?(?: other)? (?:repo(?:s|sitory|sitories)?|projects?|codebases?)"
    r"(?=\s*(?:[^\w\s']|$)| (?:always|never|do|don'?t|use|please|i|we|you|from|going|too|ever)\b)"
    r"|global rule|^globally\b|(?:[,(] ?|\b(?:this|that|applies) )globally\b"
    r"|(?:所有|任何|每个)的?(?:项目|仓库)|(?:allen|jedem) (?:projekt|repo)|todos los proyectos"
    r"|todos os projetos|tous les projets|(?:всех|любом) проект|(?:全て|すべて|どの)の?プロジェクト"
)
_REMEMBER = re.compile(
    r"\b(?:remember|note|keep in mind|fyi|merk|recuerda|запомни)|记住|覚えて|기억"
)
_UNDOING = re.compile(
    r"\b(?:(?:scratch|scrap|forget|ignore|undo) (?:that(?: rule)?|what i (?:just )?said)"
    r"|i take (?:that|it) back|vergiss das|olvida eso|oublie ça)\s*(?:[^\w\s]|$)|当我没说"
)
_CLAUSE = re.compile(r"[,:;，：] ?| [-–—] | so ")


def opens_with_mark(sentence: str) -> bool:
    """Whether it is an order that begins by saying that it lasts."""
    order = _order(sentence)
    if marker := _FROM_NOW.match(order):
        rest = order[marker.end() :]
        return len(rest) > 4 and not _DESCRIPTION.match(rest)
    return bool(_ALWAYS.match(order))


def has_mark(sentence: str) -> bool:
    return bool(_ANYWHERE.search(_order(sentence)) or _INSISTING.search(sentence.lower()))


def reports(sentence: str) -> bool:
    """Whether its "always" or "never" tells what happens, as in "always fails on Windows"."""
    return bool(_REPORT.match(_order(sentence)))


def lead_in(sentence: str) -> str | None:
    """What comes before the clause that opens with a mark, or None if there is no such clause."""
    starts = [0, *(clause.end() for clause in _CLAUSE.finditer(sentence))]
    return next((sentence[:n] for n in starts if opens_with_mark(sentence[n:])), None)


def is_passing(sentence: str) -> bool:
    """Whether it is a question, is limited to the present, or only points at something."""
    return bool(_PASSING.search(_order(sentence)))


def holds_everywhere(sentence: str) -> bool:
    return bool(_EVERYWHERE.search(sentence.lower()))


def without_everywhere(sentence: str) -> str:
    """The sentence without "in every repo", which makes anything look like a rule."""
    if not holds_everywhere(sentence):
        return sentence
    return _EVERYWHERE.sub("", sentence.lower()).strip(" ,.")


def undoes(sentence: str) -> bool:
    """Whether it takes back what was just said, without naming it."""
    return bool(_UNDOING.search(sentence.lower()))


def asks_to_remember(sentence: str) -> bool:
    return bool(_REMEMBER.search(sentence.lower()))


def _order(sentence: str) -> str:
    """In lower case, without its lead-in, and with the commonest slips of haste put right."""
    words = sentence.lower().replace("’", "'").replace("dont ", "don't ").split(" ")
    for n, word in enumerate(words):
        if (
            word[:1] in ("a", "n")
            and 4 < len(word) < 8
            and word != "nerve"
            and sorted(word) in _JUMBLED
        ):
            words[n] = get_close_matches(word, ("always", "never"), 1, 0)[0]
    return _LEAD_IN.sub("", " ".join(words), count=1)


_JUMBLED = [sorted(word) for word in ("always", "allways", "alway", "never")]
