"""What recall reads in a query."""

import re
from dataclasses import dataclass

from memoryd.recall.dates import Period, find_period
from memoryd.schemas.settings import RecallSettings
from memoryd.text.identifiers import find_identifiers
from memoryd.text.terms import query_terms

_MOST_IDENTIFIERS = 16
_LINE_NUMBER = r"(?::\d+)?"


@dataclass(frozen=True)
class Query:
    text: str
    terms: tuple[str, ...]
    period: Period | None
    identifiers: tuple[str, ...]


def read_query(text: str, weights: RecallSettings, now: float) -> Query:
    """What only a signal of weight 0 would use is left out."""
    return Query(
        text=text,
        terms=query_terms(text) if weights.bm25 else (),
        period=find_period(text, now) if weights.date else None,
        identifiers=_identifiers(text) if weights.identifier else (),
    )


def _identifiers(text: str) -> tuple[str, ...]:
    """`app.py:12` gives both the file and the place, so that the very line ranks first."""
    names = find_identifiers(text)[:_MOST_IDENTIFIERS]
    places = [re.match(_LINE_NUMBER, text.partition(name)[2]) for name in names]
    exact = [name + place[0] for name, place in zip(names, places, strict=True) if place]
    return tuple(dict.fromkeys(names + exact))
