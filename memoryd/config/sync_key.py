"""The key that encrypts a sync folder. The user carries it from machine to machine."""

import json
import re
import secrets
from pathlib import Path

from memoryd.config.home import Home, write_private
from memoryd.schemas.errors import InvalidInputError

KEY_BYTES = 32


def current_key(home: Home) -> bytes | None:
    return read_key(home.sync_key_file) if home.sync_key_file.exists() else None


def read_key(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            saved = stream.read(1024)
    except OSError as error:
        raise InvalidInputError(f"cannot read the key {file}: {error.strerror}") from None
    text = saved.decode(json.detect_encoding(saved), "replace").strip()
    if not re.fullmatch(f"[0-9a-fA-F]{{{2 * KEY_BYTES}}}", text):
        raise InvalidInputError(f"{file} is not a key that `memoryd sync --new-key` made")
    return bytes.fromhex(text)


def save_key(home: Home, key: bytes | None = None) -> None:
    """Save this key or a new one. None is ever overwritten, since a folder may depend on it."""
    if current_key(home) not in (None, key):
        raise InvalidInputError(
            f"there already is a key, in {home.sync_key_file}: move it away to use another"
        )
    home.create()
    write_private(home.sync_key_file, (key or secrets.token_bytes(KEY_BYTES)).hex() + "\n")
