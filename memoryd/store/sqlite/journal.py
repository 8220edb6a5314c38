"""A copy of the store's tombstones and bans, kept beside its backups.

A restore is most often needed when the store cannot be read, and so cannot say what it forgot.
"""

import json
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from memoryd.store.sqlite import connection
from memoryd.store.tables.forgetting import Losses
from memoryd.store.tables.tombstones import Tombstone
from memoryd.text.masking import Ban

NAME = "forgotten.jsonl"


def append(folder: Path, losses: Losses) -> None:
    # The line break comes first, so that a line which a crash cut short spoils no other.
    line = "\n" + json.dumps({"tombstones": losses.tombstones, "bans": losses.bans})
    with suppress(OSError):  # A folder that cannot be written to must not stop a forget.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        with os.fdopen(os.open(folder / NAME, flags, 0o600), "w") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())


def read(folder: Path, database: Path) -> Losses:
    """All that the journal has, and as much as can be read of the store's own record."""
    losses = Losses()
    with suppress(FileNotFoundError), (folder / NAME).open("rb") as file:
        for line in file:
            with suppress(ValueError):
                entry = json.loads(line)
                losses.tombstones += map(Tombstone._make, entry["tombstones"])
                losses.bans += map(Ban._make, entry["bans"])
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(connection.read_only_uri(database), uri=True)) as db,
    ):
        losses.bans += map(Ban._make, db.execute(connection.STATEMENTS["bans.listed"]))
        rows = db.execute(connection.STATEMENTS["tombstones.listed"])
        losses.tombstones += map(Tombstone._make, rows)
    return losses
