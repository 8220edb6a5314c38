"""A settings file as its owner saved it: encoding, line ends, mode and links are kept."""

import errno
import json
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tomlkit.exceptions import TOMLKitError

from memoryd.connect import toml
from memoryd.connect.edits import KeyPath, Syntax
from memoryd.schemas.errors import InvalidInputError
from memoryd.text import jsonc

_BOM = "\ufeff"


class WholeFile:
    """The syntax of a file that memoryd writes in full, such as a plugin: one key holds it all."""

    PATH = ("text",)

    def load(self, text: str) -> dict[str, str]:
        return dict.fromkeys(self.PATH, text) if text else {}

    def put(self, text: str, path: KeyPath, value: object) -> str:
        return str(value)

    def delete(self, text: str, path: KeyPath) -> str:
        return ""


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    text: str | None
    """None where there is no file."""
    bom: str = ""
    encoding: str = "utf-8"
    newline: str = "\n"

    @classmethod
    def read(cls, path: Path) -> "SettingsFile":
        if (data := _bytes(path)) is None:
            return cls(path, None)
        encoding: str = json.detect_encoding(data)
        if encoding in ("utf-16", "utf-32"):  # These would be written in this machine's byte order.
            encoding += "-le" if data.startswith(b"\xff") else "-be"
        with parse_errors(path):
            text = data.decode(encoding)
        bom = _BOM if text.startswith(_BOM) else ""
        text = text.removeprefix(bom)
        # Mixed line ends are left in the text, since they could not be put back.
        newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        return cls(path, text.replace(newline, "\n"), bom, encoding, newline)

    @property
    def syntax(self) -> Syntax:
        by_suffix: dict[str, Syntax] = {".toml": toml, ".js": WholeFile()}
        return by_suffix.get(self.path.suffix, jsonc)

    @property
    def mode(self) -> int | None:
        return None if self.text is None else stat.S_IMODE(self.path.stat().st_mode)

    def settings(self) -> object:
        with parse_errors(self.path):
            return self.syntax.load(self.text or "")

    def check_writable(self) -> None:
        """Refuse a read-only file, even though renaming a new one over it would work."""
        target = self.path.resolve()
        folder = next(parent for parent in target.parents if parent.exists())
        if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise InvalidInputError(f"{self.path} is read-only; nothing was changed")

    def replace(self, text: str | None, mode: int | None = None) -> None:
        """Write atomically, or remove the file if `text` is None. By default its mode stays."""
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
                stream.write((self.bom + text.replace("\n", self.newline)).encode(self.encoding))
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
def parse_errors(path: Path) -> Iterator[None]:
    """Turn a parsing error into an `InvalidInputError` that names the file."""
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
