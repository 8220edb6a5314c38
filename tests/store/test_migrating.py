from contextlib import suppress

import pytest

from memoryd.config.home import Home
from memoryd.config.lock import try_lock
from memoryd.daemon.fleet import live_nodes
from memoryd.schemas.errors import InvalidInputError, MemorydError, StoreError
from memoryd.schemas.settings import Settings
from memoryd.schemas.transfer import SHAPES
from memoryd.service.transfer import migrate as migration
from memoryd.store.sqlite.store import open_sqlite
from memoryd.store.tables.gateway import StoredEdit
from tests.support.service import run_sql, serve, turn, work_log

CONTENT = [kind for kind in SHAPES if kind not in ("header", "end")]
TURNS = [
    *work_log(30),
    turn("gone", "The vault is behind the zebra painting.", session="s2"),
    # Keys that sort differently by byte and by locale.
    *(
        turn(key, f"Счёт 請求書 {key} 100% 'paid' \\", session="s3")
        for key in ("b", "A", "_é", "Z")
    ),
]
TOKEN = """
    INSERT INTO tokens VALUES ('ci', 'abc', 1, 1780000000.25);
    INSERT INTO token_projects VALUES ('ci', 2);
"""


async def migrate(folder, source, target, *on_progress):
    home = Home.locate({"MEMORYD_HOME": str(folder)})
    settings = Settings(store={"url": source})
    return (await migration.migrate_store(home, settings, target, live_nodes, *on_progress))[1]


async def content(folder, url):
    async with serve(folder, mode="read", store={"url": url}) as app:
        return {kind: await app.rows(kind) for kind in CONTENT}


async def fill(folder, url):
    async with serve(folder, mode="write", store={"url": url}) as app:
        await app.add(*TURNS)
        old = await app.remember("The API listens on port 4100.")
        await app.remember("The API listens on port 4100.")
        await app.remember("The API listens on port 4200.", replaces=old.id, source_id="port")
        await app.remember("Invoices are kept in Oslo.", {"name": "books", "keys": ["path:/books"]})
        await app.call("show", id=old.id)
        await app.call("forget", id="t31")


@pytest.fixture
async def source(tmp_path):
    url = f"sqlite://{tmp_path}/source.db"
    await fill(tmp_path, url)
    return url


@pytest.fixture
def target(tmp_path):
    return f"sqlite://{tmp_path}/target.db"


async def test_a_store_goes_to_postgres_and_back_unchanged(tmp_path, source, postgres_url, target):
    async with serve(tmp_path, store={"url": source}) as app:
        await app.wait()
        await app.call("forget", id="t5")
        await app.wait()
        await app.call("pause", worker="decay")
    async with open_sqlite(tmp_path / "source.db", writes=True) as store, store.write() as tables:
        await tables.edits.save("talk", StoredEdit("cut", 1, -5, "{}"), app.clock())
        await tables.marks.add(1, [-7, 2**62], 3)
        await tables.spend.reserve(app.clock(), 40, 100)
    run_sql(tmp_path / "source.db", TOKEN)
    before, file = await content(tmp_path, source), (tmp_path / "source.db").read_bytes()

    there = await migrate(tmp_path, source, postgres_url)
    assert (there["turn"], there["mark"]) == (len(TURNS) - 2, 2)
    assert [there[kind] for kind in ("token", "token_project", "edit", "spend")] == [1] * 4
    assert there["distillation"]
    assert (tmp_path / "source.db").read_bytes() == file
    assert await migrate(tmp_path, postgres_url, target) == there
    assert await content(tmp_path, target) == before

    async with serve(tmp_path, store={"url": postgres_url}) as app:
        assert (await app.add(*TURNS)).stored == 0
        workers = (await app.wait()).workers
        assert [name for name, worker in workers.items() if worker.state == "paused"] == ["decay"]
        assert (await app.recall("which port", kinds=["memory"]))[0].text.endswith("4200.")
        assert (await app.remember("Use tabs.")).id not in {m["id"] for m in before["memory"]}


async def test_a_migration_resumes_after_any_batch(tmp_path, source, postgres_url, monkeypatch):
    monkeypatch.setattr(migration, "BATCH_ROWS", 20)
    reached = []

    def interrupt(done, total):
        reached.append(done)
        if done < total:
            raise ConnectionError

    counts = None
    while not counts:
        with suppress(ConnectionError):
            counts = await migrate(tmp_path, source, postgres_url, interrupt)
    assert reached == [*range(20, counts.total(), 20), counts.total()]
    assert len(reached) > 3
    assert await migrate(tmp_path, source, postgres_url) == counts


@pytest.mark.parametrize(
    ("file", "change", "complaint"),
    [
        ("target.db", "UPDATE turns SET text = 'other' WHERE id = 2", "kinds: turn\\."),
        ("target.db", "DELETE FROM memory_keys", "kinds: memory_key\\."),
        ("source.db", "UPDATE memories SET pinned = 1", "changed while"),
    ],
)
async def test_a_copy_that_differs_is_no_success(tmp_path, source, target, file, change, complaint):
    with pytest.raises(StoreError, match=complaint):
        await migrate(tmp_path, source, target, lambda *_: run_sql(tmp_path / file, change))


async def test_what_cannot_be_moved_is_refused(tmp_path, source, target):
    with pytest.raises(InvalidInputError, match="nothing to move"):
        await migrate(tmp_path, target, source)
    with (
        try_lock(Home.locate({"MEMORYD_HOME": str(tmp_path)}), "daemon"),
        pytest.raises(MemorydError, match="stop it first"),
    ):
        await migrate(tmp_path, source, target)
    async with serve(tmp_path, mode="write", store={"url": target}) as app:
        await app.remember("Use tabs.")
    before = await content(tmp_path, target)
    for origin in (source, target):
        with pytest.raises(InvalidInputError, match="holds other data"):
            await migrate(tmp_path, origin, target)
    assert await content(tmp_path, target) == before


async def test_a_database_that_a_daemon_elsewhere_uses_is_refused(tmp_path, source, postgres_url):
    async with serve(tmp_path / "elsewhere", store={"url": postgres_url}):
        for ends in [(source, postgres_url), (postgres_url, source)]:
            with pytest.raises(MemorydError, match="stop it first: pid"):
                await migrate(tmp_path, *ends)


def test_the_command_names_the_setting_and_no_password(cli, source, postgres_url):
    url = postgres_url.replace("@", ":hunter2@")
    failed = cli("migrate", "--to", f"{url}_absent", check=False, MEMORYD_STORE__URL=source)
    assert (failed.returncode, "does not exist" in failed.stderr) == (1, True)
    done = cli("migrate", "--to", url, MEMORYD_STORE__URL=source)
    assert "34 turns, 4 memories" in done.stdout
    assert "store.url" in done.stdout.splitlines()[-1]
    assert "hunter2" not in failed.stdout + failed.stderr + done.stdout + done.stderr
