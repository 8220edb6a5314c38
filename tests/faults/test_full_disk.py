"""Starting on a disk that has no room left."""

import os
import shutil
import subprocess

import pytest

from tests.support.processes import COMMAND

KEPT = "The staging database is on port 6543"
FILL_AND_START = """
mount -t tmpfs -o size=4m none "$DISK" || exit
export MEMORYD_HOME="$DISK/home"
"$@" remember --project shop "$KEPT"
cat /dev/zero >"$DISK/filler"
"$@" run --port 0 &
daemon=$!
trap 'kill $daemon; wait' EXIT
until [ -e "$MEMORYD_HOME/daemon.json" ]; do kill -0 $daemon || exit 1; sleep 0.1; done
"$@" recall --project shop "staging port" && "$@" status
"""


def test_the_daemon_starts_on_a_full_disk_and_says_so(tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("this machine does not let a test mount a small disk of its own")
    (tmp_path / "disk").mkdir()

    done = subprocess.run(
        [*private, "sh", "-c", FILL_AND_START, "sh", *COMMAND],
        env=os.environ | {"DISK": str(tmp_path / "disk"), "KEPT": KEPT},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert KEPT in done.stdout
    assert "the disk is full" in done.stdout
    assert "Traceback" not in done.stderr
