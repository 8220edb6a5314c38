"""An event that was answered is stored, however busy the writer and however the daemon ends."""

import asyncio
import shutil

import pytest

from memoryd.schemas import operations
from memoryd.schemas.errors import StoreError
from memoryd.schemas.requests import Hook
from memoryd.service.grants import OWNER
from memoryd.service.table import Caller
from memoryd.service.tokens import grant_for
from tests.support.service import files_holding, serve

TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


async def send(memoryd, prompt, grant=OWNER, name="UserPromptSubmit", **fields):
    event = {"hook_event_name": name, "session_id": "s1", "cwd": "/gone/shop", "prompt": prompt}
    hook = Hook(id=str(hash(prompt)), event=event | fields)
    async with asyncio.timeout(20):
        return await Caller(memoryd.runtime, grant).call(operations.HOOK, hook)


async def test_an_event_that_waits_for_the_writer_outlives_a_crash(tmp_path):
    home, crashed = tmp_path / "home", tmp_path / "crashed"
    long = "many words " * 10_000
    async with serve(home, mode="write") as memoryd:
        async with memoryd.runtime.store.write():
            await send(memoryd, None, name="SessionStart", source="startup")
            await send(memoryd, f"Deploy with {TOKEN} <private>my salary</private>")
            await send(memoryd, long)
            shutil.copytree(home, crashed)
        await memoryd.wait()
        assert len(await memoryd.rows("turn")) == 2
        assert not list(memoryd.home.spool.iterdir())
    assert not any(files_holding(crashed, secret) for secret in (TOKEN, "salary"))
    assert all(file.stat().st_mode & 0o077 == 0 for file in (crashed / "spool").iterdir())
    async with serve(crashed, mode="write") as memoryd:
        await memoryd.wait()
        texts = await memoryd.rows("turn", "text")
        assert [text.strip() for text in texts] == ["Deploy with [REDACTED]", long.strip()]
        assert not list(memoryd.home.spool.iterdir())


async def test_a_held_event_keeps_to_its_token(tmp_path):
    home, crashed, transcript = tmp_path / "home", tmp_path / "crashed", tmp_path / "s1.jsonl"
    transcript.write_text(
        '{"type": "user", "sessionId": "s1", "uuid": "u1", "cwd": "/gone/shop",'
        ' "message": {"role": "user", "content": "Only for the owner"}}\n'
    )
    async with serve(home, mode="write") as memoryd:
        created = await memoryd.call("create_token", name="ci", projects=["shop"])
        grant = await grant_for(memoryd.runtime, created.token)
        async with memoryd.runtime.store.write():
            await send(memoryd, "Rename the table", grant, transcript_path=str(transcript))
            shutil.copytree(home, crashed)
    async with serve(crashed, mode="write") as memoryd:
        await memoryd.wait()
        assert await memoryd.rows("turn", "text") == ["Rename the table"]


async def test_an_event_that_cannot_be_held_is_not_answered(tmp_path):
    async with serve(tmp_path, mode="write") as memoryd, memoryd.runtime.store.write():
        memoryd.home.spool.write_text("not a folder")
        with pytest.raises(StoreError, match="spool"):
            await send(memoryd, "Rename the table")
