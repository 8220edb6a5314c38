"""The real service in the test's own process, with a clock that the test sets."""

import asyncio
import sqlite3
import time
from collections import defaultdict
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime
from functools import partial

from memoryd.config.home import Home
from memoryd.daemon.assembly import open_service
from memoryd.schemas import operations
from memoryd.schemas.requests import Export
from memoryd.schemas.settings import Settings
from memoryd.service.grants import OWNER
from memoryd.service.table import Caller

PROJECT = "shop"
OPERATIONS = {operation.name: operation for operation in operations.ALL}
# The store of each home folder, where None is the default. See the fixture `each_store`.
store_urls = defaultdict(lambda: None)


class Clock:
    def __init__(self):
        self.now = datetime(2026, 6, 1, 12, tzinfo=UTC).timestamp()

    def __call__(self):
        return self.now


class Running:
    """Calls the service with plain values, by default about the project `shop`."""

    def __init__(self, runtime, home, clock):
        self.runtime, self.home, self.clock = runtime, home, clock
        self.owner = Caller(runtime, OWNER)

    async def call(self, operation, /, **fields):
        return await self.sender(operation)(OPERATIONS[operation].request(**fields))

    def sender(self, operation):
        """A function that takes the operation's request."""
        return partial(self.owner.call, OPERATIONS[operation])

    async def add(self, *turns):
        return await self.call("add_turns", turns=turns)

    async def remember(self, text, project=PROJECT, **fields):
        return await self.call("remember", text=text, project=project, **fields)

    async def recall(self, query, project=PROJECT, **fields):
        return (await self.call("recall", query=query, project=project, **fields)).hits

    async def context(self, project=PROJECT, **fields):
        return (await self.call("context", project=project, **fields)).text

    async def wait(self):
        waited = await self.call("wait", timeout=60)
        assert waited.done, waited.status
        return waited.status

    async def until(self, condition):
        """The first status that meets `condition`. Unlike `wait`, this wakes no worker."""
        deadline = time.monotonic() + 30
        while not condition(status := await self.call("status")):
            assert time.monotonic() < deadline, status
            await asyncio.sleep(0.01)
        return status

    async def rows(self, kind, field=None):
        """All that export gives of one kind, or one field of each."""
        rows, request = [], Export(kind=kind)
        while request and request.kind == kind:
            page = await self.sender("export")(request)
            rows += page.rows
            request = page.next
        return [row[field] for row in rows] if field else rows


@asynccontextmanager
async def serve(folder, *, mode="daemon", clock=None, **sections):
    """Open the service with its home in `folder`. Other keywords are sections of the settings."""
    home = Home.locate({"MEMORYD_HOME": str(folder)})
    home.create()
    clock = clock or Clock()
    if "store" not in sections:
        sections["store"] = {"url": store_urls[folder]}
    async with open_service(home, Settings(**sections), mode=mode, clock=clock) as runtime:
        yield Running(runtime, home, clock)


def turn(source_id, text, role="user", **fields):
    place = {"project": PROJECT, "session": "s1", "source_id": str(source_id)}
    return place | {"role": role, "text": text} | fields


def work_log(count, start=0, **fields):
    """Turns that are each worth a line, and long enough to fill the smallest segment."""
    reason = "because the nightly report reads it and the old layout made that job slow. " * 4
    return [
        turn(n, f"We decided to split src/part_{n}.py in two, {reason}", "assistant", **fields)
        for n in range(start, start + count)
    ]


def run_sql(database, script):
    """Change a store that no service has open."""
    with closing(sqlite3.connect(database)) as db:
        db.executescript(script)


def files_holding(folder, text):
    """The names of the files under `folder` whose bytes hold `text`, in any case."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    return [file.name for file in files if text.lower().encode() in file.read_bytes().lower()]
