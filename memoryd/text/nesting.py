"""Measuring how deeply JSON nests, before a recursive parser meets it."""

from itertools import accumulate

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
# An opening bracket becomes 1 and a closing one -1, as signed bytes.
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_CHUNK = 1 << 16


def too_deep(data: bytes | str, limit: int) -> bool:
    """Whether arrays and objects nest more than `limit` deep. Bytes are taken as UTF-8."""
    if isinstance(data, str):
        data = data.encode("utf-8", "replace")
    if data.count(b"[") + data.count(b"{") <= limit:
        return False
    # With the escapes gone, every quote opens or closes a string.
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NOT_STRUCTURE)
    depth = in_string = 0
    for start in range(0, len(marks), _CHUNK):
        pieces = marks[start : start + _CHUNK].split(b'"')
        steps = memoryview(b"".join(pieces[in_string::2])).cast("b")
        depths = list(accumulate(steps, initial=depth))
        if max(depths) > limit:
            return True
        depth, in_string = depths[-1], (in_string + len(pieces) - 1) % 2
    return False
