from datetime import UTC, datetime

import pytest

from memoryd.schemas.errors import InvalidInputError
from memoryd.text.periods import find_period, read_time
from memoryd.text.times import day, local_zone, moment, read_zone

WEDNESDAY = datetime(2026, 3, 11, 15, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("query", "first", "last"),
    [
        ("what broke last Tuesday?", "2026-03-10", "2026-03-10"),
        ("last Wednesday", "2026-03-04", "2026-03-04"),
        ("yesterday's deploy", "2026-03-10", "2026-03-10"),
        ("today", "2026-03-11", "2026-03-11"),
        ("three days ago", "2026-03-08", "2026-03-08"),
        ("2 weeks ago", "2026-02-22", "2026-02-28"),
        ("last week", "2026-03-02", "2026-03-08"),
        ("this month", "2026-03-01", "2026-03-11"),
        ("last month", "2026-02-01", "2026-02-28"),
        ("last year", "2025-01-01", "2025-12-31"),
        ("in May", "2025-05-01", "2025-05-31"),
        ("in March.", "2026-03-01", "2026-03-31"),
        ("May 2023", "2023-05-01", "2023-05-31"),
        ("mid-May 2023", "2023-05-01", "2023-05-31"),
        ("the last week of May, 2023", "2023-05-01", "2023-05-31"),
        ("on 3rd June, 2023?", "2023-06-03", "2023-06-03"),
        ("on Sept 3, 2023", "2023-09-03", "2023-09-03"),
        ("on December 24", "2025-12-24", "2025-12-24"),
        ("2024-02-29", "2024-02-29", "2024-02-29"),
        ("2024-02-29T10:00:00Z", "2024-02-29", "2024-02-29"),
        ("in 2024", "2024-01-01", "2024-12-31"),
        ("in the last 7 days", "2026-03-04", "2026-03-11"),
        ("over the past two weeks", "2026-02-25", "2026-03-11"),
        ("in the last couple of months", "2026-01-11", "2026-03-11"),
        ("the past week", "2026-03-04", "2026-03-11"),
        ("the last 3 hours", "2026-03-11", "2026-03-11"),
        ("since May", "2025-05-01", "2026-03-11"),
        ("since Monday?", "2026-03-09", "2026-03-11"),
        ("since last week", "2026-03-02", "2026-03-11"),
        ("since the start of the year", "2026-01-01", "2026-03-11"),
        ("between March and May 2023, roughly", "2023-03-01", "2023-05-31"),
        ("from Monday to yesterday", "2026-03-09", "2026-03-10"),
        ("last weekend", "2026-03-07", "2026-03-08"),
        ("the day before yesterday", "2026-03-09", "2026-03-09"),
    ],
)
def test_a_query_names_its_days(query, first, last):
    period = find_period(query, WEDNESDAY, UTC)
    assert (day(period.since, UTC), day(period.until - 1, UTC)) == (first, last)


@pytest.mark.parametrize(
    "query",
    [
        "it may fail",
        "port 2023",
        "logs/2024-01-05.txt",
        "2023-02-31",
        "2023-13",
        "in marching",
        "",
        "the last day of the trip",
        "from a list to a set",
        "the last 7 commits",
    ],
)
def test_other_words_and_numbers_are_no_date(query):
    assert find_period(query, WEDNESDAY) is None


@pytest.mark.parametrize(
    ("words", "first", "last"),
    [
        ("7 days", "2026-03-04", "2026-03-04"),
        ("2w", "2026-02-25", "2026-02-25"),
        ("a month ago", "2026-02-11", "2026-02-11"),
        ("Monday", "2026-03-09", "2026-03-09"),
        ("May", "2025-05-01", "2025-05-31"),
        ("3 March", "2026-03-03", "2026-03-03"),
        ("last week", "2026-03-02", "2026-03-08"),
        ("the last 7 days", "2026-03-04", "2026-03-11"),
        ("since May", "2025-05-01", "2026-03-11"),
    ],
)
def test_a_bound_may_be_words(words, first, last):
    period = read_time(words, WEDNESDAY, UTC)
    assert (day(period.since, UTC), day(period.until - 1, UTC)) == (first, last)


@pytest.mark.parametrize("words", ["soon", "", "before May", "31 February", "9999 years"])
def test_a_bound_that_is_not_all_time_is_refused(words):
    with pytest.raises(InvalidInputError, match="ISO 8601"):
        read_time(words, WEDNESDAY, UTC)


@pytest.mark.parametrize(
    ("query", "zone", "since", "hours"),
    [
        ("yesterday", "Asia/Tokyo", "2026-03-10T15:00", 24),
        ("yesterday", "-0800", "2026-03-10T08:00", 24),
        ("on Sunday", "America/New_York", "2026-03-08T05:00", 23),
        ("2026-03-08", "America/New_York", "2026-03-08T00:00", 24),
    ],
)
def test_words_go_by_the_zone_and_iso_dates_by_utc(query, zone, since, hours):
    period = find_period(query, WEDNESDAY, read_zone(zone))
    assert f"{moment(period.since):%Y-%m-%dT%H:%M}" == since
    assert period.until - period.since == hours * 3600


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../etc/passwd", "Europe", "+99"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(InvalidInputError, match="timezone"):
        read_zone(zone)


def test_a_command_names_its_own_zone(monkeypatch):
    monkeypatch.setenv("TZ", ":Asia/Tokyo")
    assert local_zone() == "Asia/Tokyo"
