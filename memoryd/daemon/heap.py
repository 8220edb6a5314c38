"""Keeping the C library from holding on to memory that the daemon has freed."""

import ctypes
import sys

from memoryd.schemas.settings import MIB

# The parameters of glibc's `mallopt`.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def share_one_heap() -> None:
    """Call this before threads start. Only glibc needs it."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # Or each thread has a heap of its own, which stays as large as it ever was.
        mallopt(_ARENA_MAX, 1)
        # Or this rises to 32 MB, and the index leaves a hole in the heap each time that it grows.
        mallopt(_MMAP_THRESHOLD, 2 * MIB)
        mallopt(_TRIM_THRESHOLD, 8 * MIB)
