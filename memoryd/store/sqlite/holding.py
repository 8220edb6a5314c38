"""Looking inside a backup for what is being forgotten."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from memoryd.store.forgetting import Doomed
from memoryd.store.sqlite.connection import STATEMENTS, read_only_uri


def still_holds(backup: Path, doomed: Doomed) -> bool:
    """A backup that cannot be read whole may hold anything, so it counts."""
    log = backup.with_name(f"{backup.name}-wal")  # A store that a restore replaced may have one.
    if log.is_file() and log.stat().st_size:
        return True
    ids = {
        "turns": json.dumps(doomed.turns),
        "memories": json.dumps(doomed.memories),
        "distillations": json.dumps(doomed.distillations),
    }
    try:
        # Unless it is immutable, even a reader leaves log files beside it.
        with closing(sqlite3.connect(f"{read_only_uri(backup)}&immutable=1", uri=True)) as db:
            return bool(db.execute(STATEMENTS["forgetting.holds"], ids).fetchall())
    except sqlite3.Error:
        return backup.exists()
