"""The files of a sync folder: `MACHINE/SERIAL-RANDOM.memoryd`, each written once and never changed.

A file is a line that gives its format, and then a `Bundle` as gzipped JSON. With a key, a nonce and
the ChaCha20-Poly1305 ciphertext of that follow the line instead.
"""

import gzip
import hashlib
import io
import os
import re
import secrets
import zlib
from contextlib import suppress
from pathlib import Path

import orjson
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from memoryd.config.home import sync as flush
from memoryd.schemas.parcels import Bundle
from memoryd.schemas.settings import MIB
from memoryd.store.tables.sync import SeenFile

FORMAT = 1
MOST_BYTES = 256 * MIB
LOSSES = ".forgotten.memoryd"
PLAIN = "plain"
_NONCE_BYTES = 12
_MACHINE = re.compile(r"[0-9a-f]{16}")
_FILE = re.compile(r"[0-9]{8}-[0-9a-f]{16}(?:\.forgotten)?\.memoryd")
_HEADING = re.compile(rb"memoryd-sync ([0-9]{1,9}) (\S+)\n")
_LONGEST_HEADING = 100
_DRAFT = ".draft"
_DAMAGED = "is half copied or damaged"


class UnreadableError(Exception):
    """Its message completes a sentence that begins with the file's name."""


class KeyMismatchError(UnreadableError):
    pass


def owner(name: str) -> str:
    return name.partition("/")[0]


def in_order(name: str) -> tuple[bool, str]:
    """A sort key: what was forgotten comes first, and then each machine's files as written."""
    return not name.endswith(LOSSES), name.partition("/")[2]


class Folder:
    def __init__(self, path: Path, machine: str, key: bytes | None) -> None:
        self.path, self.machine = path, machine
        self.seal = hashlib.sha256(key).hexdigest()[:16] if key else PLAIN
        self._cipher = ChaCha20Poly1305(key) if key else None
        self._serial = 0

    def listing(self) -> dict[str, SeenFile]:
        """Whatever else is in the folder, such as its tool's own files, is passed over."""
        found = {}
        for machine in self.path.iterdir():
            if _MACHINE.fullmatch(machine.name) and machine.is_dir() and not machine.is_symlink():
                with os.scandir(machine) as entries:
                    names = [e.name for e in entries if e.is_file(follow_symlinks=False)]
                for name in filter(_FILE.fullmatch, names):
                    with suppress(FileNotFoundError):
                        file = self._seen(f"{machine.name}/{name}")
                        found[file.name] = file
        self._serial = max((int(name.partition("/")[2][:8]) for name in found), default=0)
        return found

    def drop_draft(self) -> None:
        """Delete what a killed round had half written, unless the folder is read-only."""
        with suppress(OSError):
            self.remove(f"{self.machine}/{_DRAFT}")

    def seals(self) -> set[str]:
        """What the files' first lines say of their keys."""
        found = set()
        for name in self.listing():
            with suppress(OSError), (self.path / name).open("rb") as stream:
                if match := _HEADING.fullmatch(stream.readline(_LONGEST_HEADING)):
                    found.add(match[2].decode(errors="replace"))
        return found

    def read(self, name: str) -> Bundle:
        try:
            with (self.path / name).open("rb") as stream:
                heading, body = stream.readline(_LONGEST_HEADING), stream.read(MOST_BYTES)
        except OSError as error:
            raise UnreadableError(f"cannot be read: {error.strerror}") from None
        if not (match := _HEADING.fullmatch(heading)):
            raise UnreadableError(_DAMAGED)
        if int(match[1]) != FORMAT:
            raise UnreadableError("is from a newer memoryd: upgrade this one")
        self._check_seal(match[2].decode(errors="replace"))
        try:
            if self._cipher:
                body = self._cipher.decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], heading)
            with gzip.open(io.BytesIO(body)) as unpacked:
                value = orjson.loads(unpacked.read(MOST_BYTES))
        except (InvalidTag, OSError, EOFError, ValueError, zlib.error):
            raise UnreadableError(_DAMAGED) from None
        try:
            return Bundle.model_validate(value)
        except ValueError:
            raise UnreadableError("has records that this memoryd does not know: upgrade") from None

    def write(self, bundle: Bundle, *, losses: bool = False) -> SeenFile:
        heading = f"memoryd-sync {FORMAT} {self.seal}\n".encode()
        body = gzip.compress(bundle.model_dump_json(exclude_defaults=True).encode(), 6, mtime=0)
        if self._cipher:
            nonce = secrets.token_bytes(_NONCE_BYTES)
            body = nonce + self._cipher.encrypt(nonce, body, heading)
        self._serial = min(self._serial + 1, 10**8 - 1)
        suffix = LOSSES if losses else ".memoryd"
        name = f"{self.machine}/{self._serial:08}-{secrets.token_hex(8)}{suffix}"
        draft = self.path / self.machine / _DRAFT
        draft.parent.mkdir(mode=0o700, exist_ok=True)
        try:
            draft.touch(mode=0o600)
            draft.write_bytes(heading + body)
            flush(draft)
            draft.replace(self.path / name)
        finally:
            draft.unlink(missing_ok=True)
        with suppress(OSError):  # Some network file systems cannot flush a folder.
            flush(draft.parent)
        return self._seen(name)

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def _seen(self, name: str) -> SeenFile:
        status = (self.path / name).stat()
        return SeenFile(name, status.st_size, status.st_mtime_ns)

    def _check_seal(self, seal: str) -> None:
        """With a key, a plain file is refused: whoever hosts the folder could have written it."""
        if seal == self.seal:
            return
        if seal == PLAIN:
            raise KeyMismatchError(
                "is not encrypted, and this machine has a key: give the key to the machine that"
                " wrote it, or begin a new, empty folder"
            )
        if not _MACHINE.fullmatch(seal):
            raise UnreadableError(_DAMAGED)
        first = "move the `sync.key` that it has away, and " if self._cipher else ""
        raise KeyMismatchError(
            f"is encrypted with a key that this machine lacks: {first}add it with"
            " `memoryd sync --key FILE`"
        )
