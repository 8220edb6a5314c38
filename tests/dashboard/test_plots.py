from datetime import UTC, datetime

from memoryd.dashboard.plots import level, running_total


def march(day):
    return datetime(2026, 3, day, tzinfo=UTC)


def test_a_total_is_level_over_empty_days():
    plot = running_total([(march(1), march(2), 10), (march(4), march(5), 20)])
    assert plot.points == "0.00,100.00 25.00,75.00 75.00,75.00 100.00,25.00"
    assert (plot.top, plot.latest) == (40, 30)


def test_one_sample_of_nothing_is_a_line_along_the_bottom():
    assert level([(march(1), 0)]).points == "0.00,100.00 100.00,100.00"
