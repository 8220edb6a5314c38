"""Finds the user's lasting instructions. A wrong rule enters every context, so this is strict."""

import re
from collections.abc import Iterator, Sequence

from memoryd.distill.extractors.lessons import Finding
from memoryd.schemas.records import Turn

_LONGEST_MESSAGE = 1500
_MOST_LINES = 12
_LONGEST_SENTENCE = 240

# A heading, a role, a tag, a diff or a request to process the text marks the whole as not theirs.
_DOCUMENT = re.compile(
    r"^(?:#{1,6} |\*\*|@@ |diff --git|---|<\w+>|you are an? |your (?:task|job|role) )"
    r"|\b(?:says?|said|reads?|wrote|following|translate|summari[sz]e|proofread)\b[^\n]{0,40}:",
    re.IGNORECASE | re.MULTILINE,
)
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)]) ")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.) +|(?<=[。！？])")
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
_HOW = re.compile(
    r"(?:i )?prefer |avoid |stop (?:using|adding|writing) "
    r"|use \S+(?: \S+)?(?:, not| not| instead of| rather than| over) \S"
    r"|(?:don't|do not) (?:use|add|write|include|mention|mock|hard-?code) "
    r"|keep (?:\w+ ){1,3}(?:short|brief|concise|small)|be (?:brief|concise)"
    r"|(?:reply|answer|respond) in |(?:verwende|benutze|nutze) .*(?:statt|nicht|kein)|不要使?用"
)
_TEMPORARY = re.compile(
    r"\b(?:yet|for now|right now|today|this time|here(?! on)|this (?:task|session|one|pr|case)"
    r"|maybe|vorerst|heute)\b|暂时|这次|[?？吗{};]\W*$"
    r"|^(?:\S+ ){1,3}(?:it|that|this|them|those|these)\W*$"
)
_DESCRIPTION = re.compile(r"(?:it|this|that|there|i(?:'ll| will|'m| am))\b|.*\b(?:might|may)\b")


def rules(turns: Sequence[Turn]) -> list[Finding]:
    """Find instructions that the user marked as lasting, such as "always" or "from now on"."""
    return [finding for finding, order in _instructions(turns) if _lasts(order)]


def preferences(turns: Sequence[Turn]) -> list[Finding]:
    """Find instructions on how to work, which become rules only if the user repeats them."""
    return [
        finding
        for finding, order in _instructions(turns)
        if _HOW.match(order) and not _lasts(order)
    ]


def _lasts(order: str) -> bool:
    if marker := _FROM_NOW.match(order):
        rest = order[marker.end() :]
        return len(rest) > 4 and not _DESCRIPTION.match(rest)
    return bool(_ALWAYS.match(order))


def _instructions(turns: Sequence[Turn]) -> Iterator[tuple[Finding, str]]:
    """Yield each sentence that the user wrote, with a lower-case copy without its lead-in."""
    seen = set[str]()
    for turn in turns:
        if turn.role == "user" and turn.form == "message":
            for sentence in _own_sentences(turn.text):
                order = _LEAD_IN.sub("", sentence.lower().replace("\u2019", "'"), count=1)
                if order not in seen and not _TEMPORARY.search(order):
                    seen.add(order)
                    yield Finding("preference", sentence, turn.at, (turn.id,)), order


def _own_sentences(text: str) -> Iterator[str]:
    if len(text) > _LONGEST_MESSAGE:
        return
    prose = "\n".join(text.split("```")[::2])
    if prose.count("\n") > _MOST_LINES or _DOCUMENT.search(prose):
        return
    for line in prose.splitlines():
        if line.startswith((">", "+", "//", "  ", "\t")):
            continue
        quotes = 0
        for sentence in _SENTENCE_END.split(_BULLET.sub("", line.strip())):
            if quotes % 2 == 0 and 0 < len(sentence) <= _LONGEST_SENTENCE:
                yield sentence.strip()
            quotes += sum(map(sentence.count, '"“”'))
