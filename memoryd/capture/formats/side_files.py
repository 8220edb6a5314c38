"""Reading the long outputs that agents keep in files beside a transcript."""

import os
from pathlib import Path, PureWindowsPath

from memoryd.schemas.settings import Limits

# Written as JSON, a byte may take six.
_ESCAPED_BYTES = 8


def whole_output(named: str, folder: Path, limits: Limits) -> str:
    """The text of the file with that name in `folder`, or "" if there is none.

    A tool's output can name any path, so only the last part of `named` counts, and links that
    lead out of the folder are not followed. A very long file gives its first and last lines.
    """
    half = limits.request_bytes // _ESCAPED_BYTES // 2
    try:
        file = (folder / PureWindowsPath(named).name).resolve()
        if not (named and file.is_file() and file.parent == folder.resolve()):
            return ""
        with file.open("rb") as stream:
            data = stream.read(2 * half + 1)
            if len(data) > 2 * half:
                stream.seek(-half, os.SEEK_END)
                head, tail = data[:half].rpartition(b"\n")[0], stream.read().partition(b"\n")[2]
                data = head + b"\n...\n" + tail if head or tail else b""
    except (OSError, ValueError, RuntimeError):  # The last is a loop of links.
        return ""
    return data.decode("utf-8-sig", "replace")
