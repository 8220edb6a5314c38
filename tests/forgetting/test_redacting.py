"""`redact`, on a store that was written while the rules missed a secret."""

from contextlib import contextmanager

import pytest

from memoryd.text.redaction import frozen
from tests.support.service import files_holding, serve, turn

SECRET = "Zq8vT" + "k3Lm9Xw2Rb7"
SETTING = f"DB_PW={SECRET}"
TURNS = [
    turn(1, f"Always connect to staging with {SETTING} from now on.", agent="codex"),
    turn(
        2,
        f"We decided to keep {SETTING} in src/db.py because it is quick.",
        "assistant",
        agent="codex",
    ),
    turn(3, "The nightly report is fine.", "assistant", agent="codex"),
]


@contextmanager
def former_rules(monkeypatch):
    with monkeypatch.context() as patch:
        for module in ("turns", "memories"):
            patch.setattr(f"memoryd.service.{module}.redact", frozen.redact)
        yield


async def fill(memory, monkeypatch):
    with former_rules(monkeypatch):
        await memory.add(*TURNS)
        await memory.remember(f"Staging takes {SETTING} on port 6543.", pinned=True)
        await memory.wait()


@pytest.mark.usefixtures("each_store")
async def test_every_item_stays_without_its_secret(tmp_path, monkeypatch):
    async with serve(tmp_path, backup={"every_hours": 0}) as memory:
        await fill(memory, monkeypatch)
        rehearsal = await memory.call("redact", dry_run=True)
        assert SECRET in await memory.context(session="latest")

        done = await memory.call("redact")
        await memory.wait()

        assert (rehearsal.turns, done.turns) == (2, 2)
        for kind in ("turn", "memory", "distillation"):
            stored = str(await memory.rows(kind))
            assert "DB_PW=[REDACTED]" in stored
            assert SECRET not in stored
        [hit, *_] = await memory.recall("staging port 6543", kinds=["memory"])
        assert hit.text == "Staging takes DB_PW=[REDACTED] on port 6543."
        assert (await memory.remember(hit.text)).outcome == "duplicate"
        assert (await memory.add(*TURNS)).stored == 0
        assert not (await memory.call("redact")).ids
        assert files_holding(tmp_path, SECRET) == []


async def test_backups_lose_the_secret_too(tmp_path, monkeypatch):
    async with serve(tmp_path, backup={"every_hours": 0}) as memory:
        await fill(memory, monkeypatch)
        backup = (await memory.call("backup")).file

        assert (await memory.call("redact", dry_run=True)).backups == [backup]
        done = await memory.call("redact")

        assert (done.backups, done.scrubbed) == ([], [backup])
        assert files_holding(tmp_path, SECRET) == []


async def test_a_memory_loses_a_secret_that_only_its_source_gave_away(tmp_path, monkeypatch):
    async with serve(tmp_path, backup={"every_hours": 0}) as memory:
        with former_rules(monkeypatch):
            rule = f"Always connect to staging with {SECRET} from now on."
            await memory.add(turn(1, f"I set {SETTING} today.\n\n{rule}"))
            await memory.wait()
        assert f"staging with {SECRET}" in str(await memory.rows("memory", "text"))

        await memory.call("redact")

        assert "staging with [REDACTED] from" in (await memory.rows("memory", "text"))[0]
