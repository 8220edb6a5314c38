"""Parsing a query: its search terms, its identifiers, and the period that it names."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.requests import Recall
from memoryd.schemas.settings import RecallSettings
from memoryd.text.identifiers import find_identifiers
from memoryd.text.periods import Period, find_period, read_time
from memoryd.text.terms import query_terms
from memoryd.text.times import read_zone

_MOST_IDENTIFIERS = 16
_LINE_NUMBER = r"(?::\d+)?"


@dataclass(frozen=True)
class Query:
    text: str
    terms: tuple[str, ...]
    period: Period | None
    identifiers: tuple[str, ...]
    now: float
    half_life_days: float


def read_query(text: str, weights: RecallSettings, now: float, zone: tzinfo | None = None) -> Query:
    """Parse a query, skipping any part that only a signal of weight 0 would use."""
    return Query(
        text=text,
        terms=query_terms(text) if weights.bm25 else (),
        period=find_period(text, now, zone) if weights.date else None,
        identifiers=_identifiers(text) if weights.identifier else (),
        now=now,
        half_life_days=weights.half_life_days,
    )


def read_bounds(request: Recall, now: float) -> tuple[float | None, float | None]:
    """Return the first and the last instant that `since` and `until` admit."""
    zone = read_zone(request.timezone)

    def read(name: str, value: datetime | str) -> Period:
        if isinstance(value, datetime):
            return Period(value.timestamp(), value.timestamp())
        try:
            since, until = read_time(value, now, zone)
        except InvalidInputError as error:
            raise InvalidInputError(f"{name}: {error}") from None
        return Period(since, max(since, until - 0.001))  # A period's end is not part of it.

    return (
        read("since", request.since).since if request.since else None,
        read("until", request.until).until if request.until else None,
    )


def _identifiers(text: str) -> tuple[str, ...]:
    """Return the query's identifiers. `app.py:12` gives both `app.py` and `app.py:12`."""
    names = find_identifiers(text)[:_MOST_IDENTIFIERS]
    places = [re.match(_LINE_NUMBER, text.partition(name)[2]) for name in names]
    exact = [name + place[0] for name, place in zip(names, places, strict=True) if place]
    return tuple(dict.fromkeys(names + exact))
