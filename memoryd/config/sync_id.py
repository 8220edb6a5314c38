"""The id under which this home writes to a sync folder."""

import hashlib
import secrets

from memoryd.config.home import Home, write_private


def machine_id(home: Home) -> str:
    """Not the host name, which two machines may share and one may change.

    The file's inode is a part of it, so that a copy of the home has another id.
    """
    file = home.sync_id_file
    if not file.exists():
        write_private(file, secrets.token_hex(16) + "\n")
    return hashlib.sha256(b"%d %b" % (file.stat().st_ino, file.read_bytes())).hexdigest()[:16]
