"""A real PostgreSQL with pgvector, on a free loopback port."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import weakref
from itertools import count
from pathlib import Path

from tests.support.requiring import require

USUAL_PLACES = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql*/bin")
# Without fsync, data outlives a crash of the server, though not of the machine.
SETTINGS = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "''", "fsync": "off"}


def _find_programs():
    """The folder of the first PostgreSQL that has pgvector."""
    usual = [folder for place in USUAL_PLACES for folder in Path("/").glob(place)]
    for folder in [*map(Path, os.get_exec_path()), *usual]:
        programs = (folder / "initdb").resolve().parent
        if (programs / "initdb").is_file() and (programs / "pg_config").is_file():
            shared = subprocess.check_output([programs / "pg_config", "--sharedir"], text=True)
            if Path(shared.strip(), "extension", "vector.control").is_file():
                return programs
    return None


PROGRAMS = _find_programs()


def _owner():
    """Whom to run it as, since it refuses root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres:
    """Its log goes in `folder`. Its data does not, as only their owner can enter test folders."""

    def __init__(self, folder):
        require(PROGRAMS, "no PostgreSQL with pgvector is installed")
        self.log = folder / "postgres.log"
        self._numbers = count(1)
        self._data = Path(tempfile.mkdtemp(prefix="memoryd-postgres-"))
        self._remove = weakref.finalize(self, shutil.rmtree, self._data)
        if owner := _owner():
            os.chown(self._data, owner["user"], owner["group"])
        # The locale is the plainest there is, so that nothing can lean on the server's.
        self._run("initdb", "--no-sync", "-U", "postgres", "-A", "trust", "-EUTF8", "--locale=C")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._remove()

    def start(self):
        options = [f"-c {name}={value}" for name, value in (SETTINGS | {"port": self.port}).items()]
        self._run("pg_ctl", "start", "-o", " ".join(options))

    def stop(self):
        """As in a crash: connections are cut, and the next start replays the log."""
        if (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--mode=immediate")

    def restart(self):
        self.stop()
        self.start()

    def new_database(self):
        """The URL of an empty database."""
        name = f"memory_{next(self._numbers)}"
        self._run("createdb", "--maintenance-db", f"{self.url}/postgres", name)
        return f"{self.url}/{name}"

    def drop_database(self, url):
        name = url.rpartition("/")[2]
        self._run("dropdb", "--force", "--maintenance-db", f"{self.url}/postgres", name)

    def _run(self, program, *args):
        with self.log.open("a") as log:
            done = subprocess.run(
                [PROGRAMS / program, *args],
                cwd=self._data,
                env={"PATH": os.defpath, "PGDATA": str(self._data), "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **_owner(),
            )
        assert done.returncode == 0, f"{program} failed:\n{self.log.read_text()[-2000:]}"
