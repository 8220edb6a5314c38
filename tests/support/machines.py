"""Several machines in one process, each with a store, and the folders through which they sync."""

import gzip
from contextlib import AsyncExitStack, asynccontextmanager

from tests.support.service import serve

NAMES = ("laptop", "desktop", "server")


@asynccontextmanager
async def machines(tmp_path, count=2, **sections):
    """A keyword that is a machine's name holds its own settings. No daemon or embedder runs."""
    own = {name: sections.pop(name, {}) for name in NAMES}
    (tmp_path / "shared").mkdir(exist_ok=True)
    async with AsyncExitStack() as stack:
        opened = []
        for name in NAMES[:count]:
            settings = {"embedding": {"model": str(tmp_path / "no model")}} | sections | own[name]
            settings["sync"] = {"name": name, "folder": str(tmp_path / "shared")} | settings.get(
                "sync", {}
            )
            opened.append(
                await stack.enter_async_context(serve(tmp_path / name, mode="write", **settings))
            )
        yield opened


async def exchange(*apps):
    """Rounds, until each has heard all that the others have to say."""
    for app in (*apps, *apps):
        reply = await app.call("sync")
    return reply


def files(folder):
    return sorted(folder.glob("*/*.memoryd"))


def said_in(folder):
    """All that the files of a folder without a key say."""
    bodies = (file.read_bytes().partition(b"\n")[2] for file in files(folder))
    return "\n".join(gzip.decompress(body).decode() for body in bodies)


async def memory_id(app, text):
    return next(row["id"] for row in await app.rows("memory") if row["text"] == text)


async def standing(app):
    rows = await app.rows("memory")
    return sorted(row["text"] for row in rows if row["state"] in ("pending", "active"))


async def contents(app):
    """What a store holds, without its ids."""
    memories = await app.rows("memory")
    named = {row["id"]: (row["text"], row["at"]) for row in memories}
    sessions = {}
    for row in await app.rows("turn"):
        turn = row["source_id"], row["text"], row["withdrawn"], row["doubted"]
        sessions.setdefault((row["project"], row["session"]), []).append(turn)
    return sessions, sorted(
        (
            *(row["project"], *named[row["id"]], _state(row), row["pinned"], row["doubted"]),
            named.get(row["duplicate_of"] or row["superseded_by"], ()),
        )
        for row in memories
    )


def _state(memory):
    """Decay is each machine's own."""
    has_decayed = memory["state"] in ("fading", "archived") and not memory["stored"]["closed_at"]
    return "active" if has_decayed else memory["state"]
