"""The period that English words name, such as "last Tuesday" or "in the past two weeks".

Words go by the user's time zone, where None stands for this machine's. ISO dates are in UTC.
"""

import calendar
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple

from memoryd.schemas.errors import InvalidInputError

# Spelled out, since `calendar` follows the locale.
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = _MONTH_NAMES.split()
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_COUNTS = {name: n for n, name in enumerate(_NUMBERS.split(), 1)}
_COUNTS |= {"twenty": 20, "thirty": 30, "sixty": 60, "ninety": 90, "a": 1, "an": 1}
_COUNTS |= {"couple of": 2, "couple": 2, "few": 4, "several": 5}
_SECONDS_IN = {"minute": 60, "hour": 3600}
_DAYS_IN = {"day": 1, "week": 7, "fortnight": 14}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_SHORT_UNITS = {"min": "minute", "h": "hour", "d": "day", "w": "week", "mo": "month", "y": "year"}

_MONTH = f"(?P<month>{'|'.join(_MONTHS + [name[:3] for name in _MONTHS])}|sept)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_COUNT = rf"(?:a )?(?P<count>\d{{1,4}}|{'|'.join(_COUNTS)})"
_UNIT = f"(?P<unit>{'|'.join([*_SECONDS_IN, *_DAYS_IN, *_MONTHS_IN])})s?"
# A month, a year or a weekday alone is a time only after such a word: "may" is mostly a verb.
_LEADS = "in on during of last early late mid since from"
_AFTER = "(?:" + "|".join(rf"(?<=\b{word}[ -])" for word in _LEADS.split()) + ")"
# Every period has one of these in it. A text with none is spared the search for each form.
_CUES = [*_MONTHS, *(rf"{name[:3]}t?\b" for name in _MONTHS), *_SECONDS_IN, *_DAYS_IN, *_MONTHS_IN]
_CUE = re.compile(rf"\d|night|morning|afternoon|evening|{'|'.join(_CUES)}")
_SINCE = re.compile(r"\bsince (?:the )?(?:(?:start|beginning) of (?:the )?)?$")


class Period(NamedTuple):
    since: float
    until: float


class _Today(NamedTuple):
    now: float
    zone: tzinfo | None

    @property
    def day(self) -> date:
        return datetime.fromtimestamp(self.now, self.zone).date()

    def days(self, first: date, count: int = 1) -> Period:
        start = datetime(first.year, first.month, first.day, tzinfo=self.zone)
        return Period(start.timestamp(), (start + timedelta(count)).timestamp())


Parts = dict[str, str | None]


def _calendar(parts: Parts, today: _Today) -> Period:
    """A date with no year is the latest so far."""
    year, name, day = int(parts.get("year") or 0), parts.get("month"), int(parts.get("day") or 0)
    if name is None:
        return today.days(date(year, 1, 1), 365 + calendar.isleap(year))
    month = int(name) if name.isdigit() else [m[:3] for m in _MONTHS].index(name[:3]) + 1
    year = year or today.day.year - ((month, day) > (today.day.month, today.day.day))
    length = 1 if day else calendar.monthrange(year, month)[1]
    return today.days(date(year, month, day or 1), length)


def _iso(parts: Parts, today: _Today) -> Period:
    return _calendar(parts, today._replace(zone=UTC))


def _weekday(parts: Parts, today: _Today) -> Period:
    back = (today.day.weekday() - _WEEKDAYS.index(parts["weekday"] or "")) % 7 or 7
    return today.days(today.day - timedelta(back))


def _weekend(parts: Parts, today: _Today) -> Period:
    back = (today.day.weekday() - _WEEKDAYS.index("saturday")) % 7
    still_on = back < 2 and parts["which"] == "last"
    return today.days(today.day - timedelta(back + 7 * still_on), 2)


def _back(parts: Parts, today: _Today) -> Period:
    """The day, or for short units the instant, that lies a count of units ago."""
    word, unit = parts.get("count") or "a", parts["unit"] or ""
    count = _COUNTS.get(word) or int(word)
    if unit in _SECONDS_IN:
        then = today.now - count * _SECONDS_IN[unit]
        return Period(then, then)
    if unit in _DAYS_IN:
        return today.days(today.day - timedelta(count * _DAYS_IN[unit]))
    year, month = divmod(today.day.year * 12 + today.day.month - 1 - count * _MONTHS_IN[unit], 12)
    last = calendar.monthrange(year, month + 1)[1]
    return today.days(date(year, month + 1, min(today.day.day, last)))


def _span(parts: Parts, today: _Today) -> Period:
    return Period(_back(parts, today).since, today.days(today.day).until)


def _around(parts: Parts, today: _Today) -> Period:
    """People are vague about "two weeks ago", so it reaches half a unit each way."""
    then, unit = _back(parts, today), parts["unit"] or ""
    if seconds := _SECONDS_IN.get(unit):
        return Period(then.since - seconds, then.until + seconds)
    days = _DAYS_IN.get(unit) or _MONTHS_IN[unit] * 365 // 12
    middle = datetime.fromtimestamp(then.since, today.zone).date()
    return today.days(middle - timedelta(days // 2), days)


def _this_or_last(parts: Parts, today: _Today) -> Period:
    def start_of(day: date) -> date:
        if parts["unit"] == "week":
            return day - timedelta(day.weekday())
        months = _MONTHS_IN[parts["unit"] or ""]
        return day.replace(month=(day.month - 1) // months * months + 1, day=1)

    first = start_of(today.day)
    if parts["which"] not in ("last", "previous"):
        return today.days(first, (today.day - first).days + 1)
    before = start_of(first - timedelta(1))
    return today.days(before, (first - before).days)


def _near(parts: Parts, today: _Today) -> Period:
    return today.days(today.day - timedelta(bool(parts["past"]) + bool(parts["earlier"])))


_Reader = Callable[[Parts, _Today], Period]
_CALENDAR_UNIT = "(?P<unit>week|month|quarter|year)"
_DATES: list[tuple[str, _Reader]] = [
    (rf"{_YEAR}-(?P<month>\d\d)(?:-(?P<day>\d\d)(?:t[\d:.+z-]{{2,24}})?)?", _iso),
    (rf"{_DAY} (?:of )?{_MONTH},? ?{_YEAR}", _calendar),
    (rf"{_MONTH} {_DAY}(?:, ?| ){_YEAR}", _calendar),
    (rf"{_MONTH}(?:,| of)? {_YEAR}", _calendar),
    (rf"(?:{_AFTER}|(?<=\bthe )){_DAY} (?:of )?{_MONTH}", _calendar),
    (rf"{_MONTH} {_DAY}", _calendar),
    (rf"{_AFTER}(?<!\bon )(?:last )?{_MONTH}", _calendar),
    (rf"(?:(?<=\bin )|(?<=since )|(?<=during )|(?<=\bof )){_YEAR}", _calendar),
    (rf"(?:spring|summer|autumn|fall|winter) {_YEAR}", _calendar),
]
_RELATIVE: list[tuple[str, _Reader]] = [
    (rf"(?:last |{_AFTER})(?P<weekday>{'|'.join(_WEEKDAYS)})", _weekday),
    (r"(?P<which>last|this|over the|at the|on the) weekend", _weekend),
    (rf"{_COUNT} {_UNIT} (?:ago|back)", _around),
    # "The last week of May" and "the last day before the launch" do not end today.
    (rf"(?:last|past|previous) {_COUNT} ?{_UNIT}(?! (?:of|before))", _span),
    (rf"(?:the last|past) {_UNIT}(?! (?:of|before))", _span),
    (rf"(?P<which>(?<!the )last|previous|this|(?<=start of )the) {_CALENDAR_UNIT}", _this_or_last),
    (
        r"(?P<earlier>day before )?(?P<past>yesterday|last night)"
        r"|today|tonight|this (?:morning|afternoon|evening)",
        _near,
    ),
]
# The most exact first. A date within a path or a version is none.
_FORMS = [
    *((re.compile(rf"(?:(?<![\w/.-])|(?<=mid-)){f}(?![\w/-]|\.\w)"), read) for f, read in _DATES),
    *((re.compile(rf"\b(?:{form})\b"), read) for form, read in _RELATIVE),
]
_DURATION = re.compile(rf"{_COUNT} ?(?:{_UNIT}|(?P<short>{'|'.join(_SHORT_UNITS)}))(?: ago)?")


def find_period(query: str, now: float, zone: tzinfo | None = None) -> Period | None:
    """Return the period that a query names, if any."""
    return _find(_plain(query), _Today(now, zone))[0]


def without_dates(query: str) -> str:
    """Return the query in lower case, less the words that name its period."""
    text = _plain(query)
    period, start, end = _find(text, _Today(10.0**9, UTC))
    return f"{text[:start]} {text[end:]}" if period else text


def read_time(words: str, now: float, zone: tzinfo | None = None) -> Period:
    """Read words that are all about a time, such as the value of `--since`: "May", "3 days"."""
    text, today = _plain(words), _Today(now, zone)
    if text == "now":
        return Period(now, now)
    if found := _DURATION.fullmatch(text):
        unit = found["unit"] or _SHORT_UNITS[found["short"]]
        period = _read(_back, {"count": found["count"], "unit": unit}, today)
    else:
        period = _read_whole(text, today)
    if period is None:
        raise InvalidInputError(
            'give an ISO 8601 time, or words such as "yesterday", "May" or "7 days ago"'
        )
    return period


def _plain(text: str) -> str:
    return " ".join(text.lower().split())


def _read(reader: _Reader, parts: Parts, today: _Today) -> Period | None:
    try:
        return reader(parts, today)
    except (ValueError, OverflowError):  # Such as 31 February, or 9999 years ago.
        return None


def _read_whole(text: str, today: _Today) -> Period | None:
    period, start, end = _find(text := f"in {text}", today)
    filler = {"in", "on", "the", "over", "during", "last"}
    return period if filler.issuperset(f"{text[:start]} {text[end:]}".split()) else None


def _find(text: str, today: _Today) -> tuple[Period | None, int, int]:
    """Return the period, and where its words start and end."""
    if not _CUE.search(text):
        return None, 0, 0
    if stretch := _find_stretch(text, today):
        return stretch
    for form, reader in _FORMS:
        if found := form.search(text):
            since = _SINCE.search(text, max(found.start() - 40, 0), found.start())
            if since:
                period = _read(_back if reader is _around else reader, found.groupdict(), today)
                until = today.days(today.day).until
                return period and Period(period.since, until), since.start(), found.end()
            return _read(reader, found.groupdict(), today), *found.span()
    return None, 0, 0


_STRETCH = re.compile(
    r"\b(?:between|from) (?P<first>.{3,30}?) (?:and|to|until|till|through) (?P<last>[\w, :-]{3,30})"
)


def _find_stretch(text: str, today: _Today) -> tuple[Period, int, int] | None:
    """Find "between March and May", or "from Monday to yesterday"."""
    if not (found := _STRETCH.search(text)):
        return None
    words = found["last"].split(" ")
    for count in range(len(words), 0, -1):
        ending = " ".join(words[:count]).rstrip(",")
        if last := _read_whole(ending, today):
            # "Between March and May 2023" begins in 2023, so look back from its end if need be.
            first = _read_whole(found["first"], today)
            if first and first.since >= last.until:
                first = _read_whole(found["first"], today._replace(now=last.until - 1))
            end = found.start("last") + len(ending)
            return first and (Period(first.since, last.until), found.start(), end)
    return None
