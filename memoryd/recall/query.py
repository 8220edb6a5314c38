"""Parsing a query: its search terms, its identifiers, and the period that it names (in UTC)."""

import calendar
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from memoryd.schemas.settings import RecallSettings
from memoryd.text.identifiers import find_identifiers
from memoryd.text.terms import query_terms
from memoryd.text.times import moment

# Spelled out, since `calendar` follows the locale.
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = _MONTH_NAMES.split()
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_COUNTS = {"a": 1} | {name: n for n, name in enumerate(_NUMBERS.split(), 1)}
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}

_MONTH = f"(?P<month>{'|'.join(_MONTHS + [name[:3] for name in _MONTHS])}|sept)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DURING = r"(?:in|during|of|last|early|late|mid|since)[ -]"
_CALENDAR = [  # The most exact first.
    re.compile(rf"(?:(?<![\w/.-])|(?<=mid-)){form}(?![\w/-]|\.\w)")
    for form in (
        rf"{_YEAR}-(?P<month>\d\d)(?:-(?P<day>\d\d)(?:t[\d:.+z-]{{2,24}})?)?",
        rf"{_DAY} (?:of )?{_MONTH},? ?{_YEAR}",
        rf"{_MONTH} {_DAY}(?:, ?| ){_YEAR}",
        rf"{_MONTH}(?:,| of)? {_YEAR}",
        rf"(?:on|the) {_DAY} (?:of )?{_MONTH}",
        rf"{_MONTH} {_DAY}",
        rf"{_DURING}{_MONTH}",
        rf"(?:in|during|of|spring|summer|autumn|fall|winter) {_YEAR}",
    )
]
_WEEKDAY = re.compile(rf"\b(?:last|on) ({'|'.join(_WEEKDAYS)})\b")
_AGO = re.compile(rf"\b(\d{{1,3}}|{'|'.join(_COUNTS)}) (day|week|month|year)s? ago\b")
_UNIT = re.compile(r"\b(?<!the )(last|this) (week|month|year)\b")
_NEAR = re.compile(r"\b(?:(yesterday|last night)|today|this morning)\b")


class Period(NamedTuple):
    since: float
    until: float


def find_period(query: str, now: float) -> Period | None:
    """Return the period that an English query names. A date with no year is the latest so far."""
    text, today = " ".join(query.lower().split()), moment(now).date()
    for form in _CALENDAR:
        if found := form.search(text):
            try:
                return _period(*_calendar_days(found.groupdict(), today))
            except ValueError:  # Such as 31 February.
                return None
    return _relative(text, today)


def without_dates(query: str) -> str:
    """Return the query in lower case, with its dates removed."""
    text = " ".join(query.lower().split())
    for form in (*_CALENDAR, _WEEKDAY, _AGO, _UNIT, _NEAR):
        text = form.sub(" ", text)
    return text


def _calendar_days(parts: dict[str, str | None], today: date) -> tuple[date, int]:
    year, name, day = int(parts.get("year") or 0), parts.get("month"), int(parts.get("day") or 0)
    if name is None:
        return date(year, 1, 1), 365 + calendar.isleap(year)
    month = int(name) if name.isdigit() else [m[:3] for m in _MONTHS].index(name[:3]) + 1
    year = year or today.year - ((month, day) > (today.month, today.day))
    return date(year, month, day or 1), 1 if day else calendar.monthrange(year, month)[1]


def _relative(text: str, today: date) -> Period | None:
    if found := _WEEKDAY.search(text):
        back = (today.weekday() - _WEEKDAYS.index(found[1])) % 7 or 7
        return _period(today - timedelta(back), 1)
    if found := _AGO.search(text):
        unit = _DAYS_IN[found[2]]
        back = unit * (_COUNTS.get(found[1]) or int(found[1]))
        return _period(today - timedelta(back + unit // 2), unit)
    if found := _UNIT.search(text):
        first = _start_of(found[2], today)
        if found[1] == "this":
            return _period(first, (today - first).days + 1)
        before = _start_of(found[2], first - timedelta(1))
        return _period(before, (first - before).days)
    if found := _NEAR.search(text):
        return _period(today - timedelta(bool(found[1])), 1)
    return None


def _start_of(unit: str, day: date) -> date:
    if unit == "week":
        return day - timedelta(day.weekday())
    return day.replace(day=1) if unit == "month" else day.replace(month=1, day=1)


def _period(first: date, days: int) -> Period:
    start = datetime(first.year, first.month, first.day, tzinfo=UTC)
    return Period(start.timestamp(), (start + timedelta(days)).timestamp())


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


def read_query(text: str, weights: RecallSettings, now: float) -> Query:
    """Parse a query, skipping any part that only a signal of weight 0 would use."""
    return Query(
        text=text,
        terms=query_terms(text) if weights.bm25 else (),
        period=find_period(text, now) if weights.date else None,
        identifiers=_identifiers(text) if weights.identifier else (),
        now=now,
        half_life_days=weights.half_life_days,
    )


def _identifiers(text: str) -> tuple[str, ...]:
    """Return the query's identifiers. `app.py:12` gives both `app.py` and `app.py:12`."""
    names = find_identifiers(text)[:_MOST_IDENTIFIERS]
    places = [re.match(_LINE_NUMBER, text.partition(name)[2]) for name in names]
    exact = [name + place[0] for name, place in zip(names, places, strict=True) if place]
    return tuple(dict.fromkeys(names + exact))
