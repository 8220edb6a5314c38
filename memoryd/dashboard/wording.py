"""The templates' filters, which put the service's terms and stored text as a person reads them."""

import re
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from itertools import groupby
from typing import Any

from markupsafe import Markup

from memoryd.text.terms import query_terms

_LABELS = {
    "reflection:Inherit": "rule",
    "reflection:Derive": "open work",
    "error": "trap",
    "assistant": "agent",
    "segment": "work log",
    "meta": "work log",
    "distillations": "parts of the work log",
}
# What it means that a signal counts for a hit.
_REASONS = {
    "similarity": "close in meaning",
    "bm25": "has your words",
    "coverage": "has your words",
    "feedback": "like the other best matches",
    "identifier": "has the exact name",
    "recency": "recent",
    "cognitive": "often used",
    "tier": "kept as a memory or summary",
    "neighbours": "among other matches",
    "window": "among other matches",
    "episode": "among other matches",
    "session": "its session is about this",
    "speaker": "said by whom you named",
    "date": "from the time you named",
    "opening": "opens its session",
    "reply": "answers a like question",
    "answer": "has the kind of answer asked for",
    "novelty": "brings up something new",
    "reranker": "favoured by the reranker",
}
_MOST_REASONS = 3
# A signal with less than this share of the strongest is not worth a mention.
_LEAST_SHARE = 0.25
_WORD = re.compile(r"\d+(?:\.\d+)+|\w+")
_MARKDOWN = re.compile(
    r"(?<!`)`(?P<code>[^`\n]{1,300})`(?!`)"
    r"|(?<![\w*])\*\*(?P<bold>[\w`][^*\n]{0,300})(?<![\s/])\*\*"
    r"|(?<![\w\])])\[(?P<name>[^\[\]\n]{1,200})\]\((?P<target>[^\s()]{1,500})\)"
)


def why(signals: Mapping[str, float]) -> str:
    """The chief reasons for a hit's rank, the strongest first."""
    if "asked" in signals:  # It leads whatever its words, so the other signals explain nothing.
        return "Put first, as the answer to this kind of question"
    told = {name: part for name, part in signals.items() if name in _REASONS and part > 0}
    least = _LEAST_SHARE * max(told.values(), default=0)
    names = sorted((name for name in told if told[name] >= least), key=lambda name: -told[name])
    reasons = list(dict.fromkeys(_REASONS[name] for name in names))[:_MOST_REASONS]
    return ", ".join(reasons).capitalize() or "No close match of its own"


def highlight(text: str, query: str) -> Markup:
    """Mark the words that share a search term with the query."""
    wanted, marked = set(query_terms(query)), set[int]()
    for word in _WORD.finditer(text):
        if shared := wanted.intersection(query_terms(word[0])):
            marked.update(_places(word, shared))
    return Markup().join(
        Markup("<mark>{}</mark>" if is_marked else "{}").format("".join(text[n] for n in places))
        for is_marked, places in groupby(range(len(text)), marked.__contains__)
    )


def _places(word: re.Match[str], terms: set[str]) -> Collection[int]:
    """In a script without spaces a word is a whole phrase, so only its terms are marked."""
    whole = range(*word.span())
    terms = {term for term in terms if term.isalpha() and not term.islower()}  # It has no case.
    starts = ((n, term) for term in terms for n in whole if word.string.startswith(term, n))
    return {n + k for n, term in starts for k in range(len(term))} or whole


def prose(text: str) -> Markup:
    """Show Markdown's code and bold as such, and a link by its name, leading nowhere."""
    pieces, end = [], 0
    for found in _MARKDOWN.finditer(text):
        if found["code"]:
            marked = Markup("<code>{}</code>").format(found["code"])
        elif found["bold"]:
            marked = Markup("<b>{}</b>").format(prose(found["bold"]))
        else:
            marked = Markup('<abbr title="{}">{}</abbr>').format(
                found["target"], prose(found["name"])
            )
        pieces += [text[end : found.start()], marked]
        end = found.end()
    return Markup().join([*pieces, text[end:]])


def _day(moment: datetime) -> str:
    local = moment.astimezone()
    return f"{local:%a} {local.day} {local:%b %Y}"


def _counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _duration(seconds: float) -> str:
    unit, size = next(
        (unit, size)
        for unit, size in (("hour", 3600), ("minute", 60), ("second", 1))
        if seconds >= size or size == 1
    )
    return _counted(-int(-seconds // size), unit)


FILTERS: dict[str, Callable[..., Any]] = {
    "label": lambda label: _LABELS.get(label, label),
    "why": why,
    "highlight": highlight,
    "prose": prose,
    "number": "{:,}".format,
    "counted": _counted,
    "duration": _duration,
    "day": _day,
    "time": lambda moment: f"{moment.astimezone():%H:%M}",
    "when": lambda moment: f"{moment.astimezone():%Y-%m-%d %H:%M}",
}
