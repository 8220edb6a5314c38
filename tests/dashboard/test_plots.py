from datetime import UTC, date, datetime

from memoryd.dashboard.plots import level, running_total


def test_a_total_is_level_over_empty_days():
    plot = running_total([(date(2026, 3, 1), 10), (date(2026, 3, 4), 20)])
    assert plot.points == "0.00,100.00 25.00,75.00 75.00,75.00 100.00,25.00"
    assert (plot.top, plot.latest) == (40, 30)


def test_one_sample_of_nothing_is_a_line_along_the_bottom():
    assert level([(datetime(2026, 3, 1, tzinfo=UTC), 0)]).points == "0.00,100.00 100.00,100.00"
