"""What a writer changes on one branch counts only where that branch's work is."""

import pytest

from memoryd.capture.projects import identify
from memoryd.mcp.tools import Tools
from memoryd.schemas.records import DAY
from tests.briefing.test_repository import start
from tests.notes.test_agent import DECIDED, DONE, OPEN, REDIS
from tests.support.repositories import Repository
from tests.support.service import serve
from tests.support.sessions import agent, block, edit, say

POSTGRES = (
    "Redis is overkill, use a Postgres table for the job queue. Add the dead-letter list",
    *edit("jobs/queue.py", "import redis", "import psycopg"),
    agent("The job queue is now a Postgres table."),
)
REDECIDED = {"kind": "decision", "text": "The job queue is a Postgres table."}
MOVED = {"kind": "done", "text": "Moved the job queue to a Postgres table."}


class Shop:
    """A repository in which the queue was built on Redis, and noted."""

    def __init__(self, memoryd, repo):
        self.memoryd, self.repo, self.project = memoryd, repo, identify(repo.path)

    async def work(self, session, turns, code, *notes, **more):
        self.memoryd.clock.now += DAY
        self.repo.now = self.memoryd.clock.now - 600
        self.repo.commit(f"Work of {session}", {"jobs/queue.py": code})
        place = {"branch": self.repo.git("branch", "--show-current"), "folder": str(self.repo)}
        await say(self.memoryd, session, *turns, project=self.project, **place)
        tools = Tools(self.memoryd.owner.call, lambda: self.project)
        return (await tools.run("note", {"notes": list(notes)} | more))["content"][0]["text"]

    async def try_postgres(self):
        """On a branch, which replaces the decision and closes the other notes. Then leave it."""
        self.repo.git("switch", "-c", "postgres")
        changes = REDECIDED | {"replaces": "m2"}, MOVED
        await self.work("s2", POSTGRES, "import psycopg\n", *changes, close=["m1", "m3"])
        assert await self.given() == [REDECIDED, MOVED]
        self.repo.git("switch", "main")

    async def given(self):
        told = await start(self.memoryd, self.repo)
        return [note for note in (DONE, DECIDED, OPEN, REDECIDED, MOVED) if note["text"] in told]


@pytest.fixture
async def shop(tmp_path):
    async with serve(tmp_path / "home") as memoryd:
        shop = Shop(memoryd, Repository.create(tmp_path / "shop"))
        await shop.work("s1", REDIS, "import redis\n", DONE, DECIDED, OPEN)
        yield shop


async def test_what_an_unmerged_branch_ended_still_stands(each_store, shop):
    await shop.try_postgres()
    assert await shop.given() == [DONE, DECIDED, OPEN]
    shop.repo.git("branch", "-D", "postgres")
    assert await shop.given() == [DONE, DECIDED, OPEN]

    reply = await shop.work("s3", POSTGRES, "import asyncpg\n", close=["m1", "m2", "m3"])
    assert reply.count("closed m") == 3
    assert await shop.given() == []


async def test_it_ends_when_the_branch_is_merged(shop):
    await shop.try_postgres()
    shop.repo.git("merge", "--squash", "postgres")
    shop.repo.commit("Use Postgres (#2)")
    shop.repo.git("branch", "-D", "postgres")
    assert await shop.given() == [REDECIDED, MOVED]


async def test_an_abandoned_note_applies_once_it_is_said_again_here(shop):
    await shop.try_postgres()
    shop.repo.git("branch", "-D", "postgres")
    await shop.work("s3", POSTGRES, "import asyncpg\n", REDECIDED, MOVED)
    assert await shop.given() == [DONE, OPEN, REDECIDED, MOVED]


async def test_an_abandoned_value_outdates_nothing(shop):
    port = {"kind": "decision", "text": "The job queue listens on port 6379."}
    done = {"kind": "done", "text": "The job queue now listens on port 6379, as staging does."}
    await shop.work("s2", [done["text"]], "port = 6379\n", port, done)
    shop.repo.git("switch", "-c", "port")
    moved = {"kind": "decision", "text": "The job queue listens on port 6380.", "replaces": "m4"}
    await shop.work("s3", [moved["text"]], "port = 6380\n", moved)
    assert "[outdated by m6]" in await start(shop.memoryd, shop.repo)
    shop.repo.git("switch", "main")
    told = await start(shop.memoryd, shop.repo)
    assert port["text"] in block(told, "decisions")
    assert "outdated" not in told


async def test_open_work_names_no_branch_that_is_here(shop):
    assert f"{OPEN['text']} (m3" in block(await start(shop.memoryd, shop.repo), "derived-focus")
