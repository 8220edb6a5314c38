"""The words by which people mark an order as lasting, as passing, or as holding everywhere."""

import re

# Without one of these no sentence is unmistakable. Most that have one are still not rules.
_MARK = re.compile(
    r"\b(?:al+w[ays]{2,3}|never|nevre|nver|(?:don'?t|do not) ever|from (?:now|here) on"
    r"|going forward|in (?:the )?future|as a rule|immer|nie(?:mals)?|ab (?:jetzt|sofort)|siempre"
    r"|nunca|sempre|a partir de (?:ahora|agora)|toujours|jamais|désormais|всегда|никогда|впредь)\b"
    r"|从现在[起开]|以后|今后|永远|一律|始终|总是|今後|これからは|常に|항상|절대|앞으로"
)
_FOR_NOW = re.compile(
    r"\b(?:for now|right now|today|this (?:time|once|task|session)|vorerst|heute)\b|暂时|这次"
)
_PASSING = re.compile(
    _FOR_NOW.pattern + r"|\b(?:yet|this (?:one|pr|case)|maybe)\b|[?？吗{};]\W*$"
    r"|^(?:\S+ ){1,4}(?:it|that|this|them|those|these)\W*$|\b(?:you|always|never) do th(?:is|at)\b"
)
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
_PLAIN_QUOTES = str.maketrans("’“”„«»「」", "'" + '"' * 7)


def around_mark(sentence: str) -> tuple[str, str, str] | None:
    """Cut a sentence, in lower case, at its first mark that is not quoted or in code."""
    text = sentence.lower().translate(_PLAIN_QUOTES)
    for mark in _MARK.finditer(text):
        before = text[: mark.start()]
        if not (before.count('"') % 2 or before.count("`") % 2 or before.endswith("'")):
            return before, mark[0], text[mark.end() :]
    return None


def is_passing(sentence: str) -> bool:
    """Whether it is a question, is limited to the present, or only points at something."""
    return bool(_PASSING.search(sentence.lower()))


def is_for_now(sentence: str) -> bool:
    """Whether it is limited to the present, and has no word such as "never" that says otherwise."""
    return bool(_FOR_NOW.search(sentence.lower())) and not around_mark(sentence)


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
