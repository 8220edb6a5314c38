"""Telling an item's id from a session's."""

import re

_ITEM = re.compile(r"[tmd][0-9]{1,18}")
# The start of a UUID may happen to be a d and seven digits.
_SHORT_SESSION = re.compile(r"d[0-9]{7}")


def is_item_id(name: str) -> bool:
    name = name.strip().lower()
    return bool(_ITEM.fullmatch(name)) and not _SHORT_SESSION.fullmatch(name)
