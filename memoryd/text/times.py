"""Stored times, as people and JSON see them."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def day(seconds: float) -> str:
    return moment(seconds).date().isoformat()
