"""Stored times, as people and JSON see them."""

import os
import time
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from memoryd.schemas.errors import InvalidInputError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def day(seconds: float, zone: tzinfo | None = None) -> str:
    """The date in a time zone. None stands for this machine's."""
    try:
        return moment(seconds).astimezone(zone).date().isoformat()
    except (OverflowError, OSError, ValueError):  # The calendar ends within a day of it.
        return moment(seconds).date().isoformat()


def end_of_day(seconds: float, zone: tzinfo | None = None) -> float:
    """The last instant of the date that a time has in a time zone."""
    local = moment(seconds).astimezone(zone).replace(tzinfo=zone)
    return local.replace(hour=23, minute=59, second=59, microsecond=999_000).timestamp()


def read_zone(name: str | None) -> tzinfo | None:
    """Read a time zone's name, or an offset such as `+09:00`. None stands for this machine's."""
    if name is None:
        return None
    try:
        if name.startswith(("+", "-")):
            return datetime.strptime(name, "%z").tzinfo
        return ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        raise InvalidInputError(
            "timezone: give a name such as Europe/Paris, or an offset such as +02:00"
        ) from None


def local_zone() -> str:
    """Name this process's time zone, for a daemon that may have another."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    path = os.path.realpath(setting) if setting.startswith("/") else setting
    name = path.rpartition("zoneinfo/")[2]
    try:
        read_zone(name)
    except InvalidInputError:
        return time.strftime("%z")
    return name
