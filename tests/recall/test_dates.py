from datetime import UTC, datetime

import pytest

from memoryd.text.periods import find_period
from memoryd.text.times import day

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
    ],
)
def test_a_query_names_its_days(query, first, last):
    period = find_period(query, WEDNESDAY)
    assert (day(period.since), day(period.until - 1)) == (first, last)


@pytest.mark.parametrize(
    "query",
    ["it may fail", "port 2023", "logs/2024-01-05.txt", "2023-02-31", "2023-13", "in marching", ""],
)
def test_other_words_and_numbers_are_no_date(query):
    assert find_period(query, WEDNESDAY) is None
