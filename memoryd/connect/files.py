"""A settings file as its owner saved it: encoding, line ends, mode and links are kept."""

import codecs
import errno
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tomlkit.exceptions import TOMLKitError

from memoryd.connect import jsonc, toml, whole
from memoryd.connect.edits import Syntax
from memoryd.schemas.errors import InvalidInputError

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    text: str | None
    """None where there is no file."""
    mark: bytes = b""
    encoding: str = "utf-8"
    newline: str = "\n"

    @classmethod
    def read(cls, path: Path) -> "SettingsFile":
        if (data := _bytes(path)) is None:
            return cls(path, None)
        mark = next(filter(data.startswith, _MARKS), b"")
        unmarked = {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(0, 0, 2), "utf-8")
        encoding = _MARKS.get(mark, unmarked)
        with refusing(path):
            text = data.removeprefix(mark).decode(encoding)
        # Mixed line ends are left in the text, since they could not be put back.
        newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        return cls(path, text.replace(newline, "\n"), mark, encoding, newline)

    @property
    def syntax(self) -> Syntax:
        by_suffix: dict[str, Syntax] = {".toml": toml, ".js": whole}
        return by_suffix.get(self.path.suffix, jsonc)

    @property
    def mode(self) -> int | None:
        return None if self.text is None else stat.S_IMODE(self.path.stat().st_mode)

    def settings(self) -> object:
        with refusing(self.path):
            return self.syntax.load(self.text or "")

    def check_writable(self) -> None:
        """A rename would get past a read-only file, but its owner meant it."""
        target = self.path.resolve()
        folder = next(parent for parent in target.parents if parent.exists())
        if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise InvalidInputError(f"{self.path} is read-only; nothing was changed")

    def replace(self, text: str | None, mode: int | None = None) -> None:
        """Write in one step, or with None, remove the file. By default its mode stays."""
        if SettingsFile.read(self.path).text != self.text:
            raise OSError(errno.EBUSY, "another program just changed it; try again", self.path)
        target = self.path.resolve()
        if text is None:
            target.unlink()
            return
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        try:
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(self.mark + text.replace("\n", self.newline).encode(self.encoding))
                with suppress(FileNotFoundError, PermissionError):
                    status = target.stat()
                    os.fchmod(descriptor, mode or stat.S_IMODE(status.st_mode))
                    os.fchown(descriptor, status.st_uid, status.st_gid)
                stream.flush()
                os.fsync(descriptor)
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    """Name the file in whatever is found wrong with its text."""
    try:
        yield
    except (ValueError, RecursionError, TOMLKitError) as error:
        raise InvalidInputError(f"cannot use {path}: {error}; nothing was changed") from error


def _bytes(path: Path) -> bytes | None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InvalidInputError(f"{path} is not a file; nothing was changed")
        return path.read_bytes()
    except FileNotFoundError:
        return None
