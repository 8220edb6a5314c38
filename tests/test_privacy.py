"""Ordinary use reaches no other machine, and writes only where the guide to privacy says."""

import os
import re
import subprocess
import sys
from pathlib import Path

from memoryd.models.embedder import load_embedder
from memoryd.schemas.settings import EmbeddingSettings

ROOT = Path(__file__).parents[1]
# Python reports each use of the network to an audit hook, which refuses it. A native library's
# would pass unseen, so its switch and the files that it would leave are checked too.
ORDINARY_USE = """
import asyncio, os, pathlib, sys
tried = []
def audit(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        tried.append((event, arguments[1:]))
        raise OSError("no network")
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.addaudithook(audit)

from tests.support.service import serve, turn

async def use():
    async with serve(pathlib.Path(os.environ["MEMORYD_HOME"])) as app:
        await app.add(turn(1, "Never deploy on a Friday."))
        note = await app.remember("Invoices are mailed on the first of the month.")
        await app.wait()
        assert (await app.recall("when do bills go out"))[0].id == note.id
        await app.context()
        await app.call("backup")
        await app.call("forget", id=note.id, scrub_backups=True)

asyncio.run(use())
from huggingface_hub import constants
print(tried, constants.HF_HUB_DISABLE_TELEMETRY)
"""


def test_ordinary_use_opens_no_connection_and_writes_only_in_the_home(sandbox):
    load_embedder(EmbeddingSettings().model)  # Its download is the one connection that is made.
    (sandbox / "tmp").mkdir()
    env = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    env["TMPDIR"] = str(sandbox / "tmp")

    printed = subprocess.check_output([sys.executable, "-c", ORDINARY_USE], cwd=ROOT, env=env)

    assert printed.splitlines()[-1] == b"[] True"
    assert [*(sandbox / "user").iterdir(), *(sandbox / "tmp").iterdir()] == []
    listed = re.findall(r"`([\w.]+)/?`", (ROOT / "docs/guides/privacy.md").read_text("utf-8"))
    written = {re.sub("-(wal|shm)$", "", path.name) for path in (sandbox / "memoryd").iterdir()}
    assert {"memory.db", "backups"} <= written <= set(listed)
