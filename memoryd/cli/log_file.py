"""Reading the daemon's log, across its rotations."""

import json
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO, Literal, get_args

Level = Literal["debug", "info", "warning", "error"]
Event = dict[str, object]

LEVELS = get_args(Level)
POLL_SECONDS = 0.1


def read(
    file: Path, *, last: int, follow: bool, worker: str | None, level: Level
) -> Iterator[Event]:
    """The `last` matching events, and with `follow` each later one."""
    too_low = LEVELS[: LEVELS.index(level)]

    def matching(lines: Iterator[bytes]) -> Iterator[Event]:
        for event in filter(None, map(_parse, lines)):
            if event.get("level") not in too_low and worker in (None, event.get("worker")):
                yield event

    with closing(_Tail(file)) as tail:
        yield from deque(matching(tail.new_lines()), maxlen=last)
        while follow:
            time.sleep(POLL_SECONDS)
            yield from matching(tail.new_lines())


def _parse(line: bytes) -> Event | None:
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None  # Cut short by a crash.
    return event if isinstance(event, dict) else None


class _Tail:
    """Keeps its place by holding the newest file open, whatever that is renamed to."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._open: list[BinaryIO] = []

    def new_lines(self) -> Iterator[bytes]:
        self._open += self._newer_files()
        while len(self._open) > 1:
            with self._open.pop(0) as rotated:
                yield from rotated
        for newest in self._open:
            if os.fstat(newest.fileno()).st_size < newest.tell():
                newest.seek(0)  # Someone emptied it.
            for line in newest:
                if not line.endswith(b"\n"):
                    newest.seek(-len(line), os.SEEK_CUR)
                    break
                yield line

    def close(self) -> None:
        for stream in self._open:
            stream.close()

    def _newer_files(self) -> list[BinaryIO]:
        """Those after the one held open, oldest first. Several rotations may have passed."""
        while True:
            with ExitStack() as opened, suppress(FileNotFoundError):
                files = self._list()
                inodes = [inode for _, inode in files]
                held = os.fstat(self._open[-1].fileno()).st_ino if self._open else None
                newer = files[inodes.index(held) + 1 :] if held in inodes else files
                streams: list[BinaryIO] = [opened.enter_context(p.open("rb")) for p, _ in newer]
                if self._list() == files:  # Otherwise they were rotated meanwhile.
                    opened.pop_all()
                    return streams

    def _list(self) -> list[tuple[Path, int]]:
        paths = self._file.parent.glob(f"{self._file.name}.*")
        rotated = [path for path in paths if path.suffix[1:].isdecimal()]
        rotated.sort(key=lambda path: -int(path.suffix[1:]))
        return [(path, path.stat().st_ino) for path in (*rotated, self._file) if path.exists()]
