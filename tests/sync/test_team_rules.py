"""A teammate's memoryd follows the block of rules in the repository."""

import pytest

from memoryd.capture.importer import import_all
from memoryd.capture.projects import identify
from memoryd.schemas.settings import Limits
from memoryd.service.hooks.storing import finish_writes
from memoryd.text.rules_block import END, with_block
from tests.support.machines import exchange, machines, memory_id, standing
from tests.support.repositories import Repository
from tests.support.sessions import send

MAIN, TESTS = "Never push to main.", "Run the tests before each commit, in every project."


@pytest.fixture
async def app(tmp_path):
    async with machines(tmp_path, 1) as [app]:
        yield app


@pytest.fixture
def shop(tmp_path):
    return Repository.create(tmp_path / "shop", "git@example.com:team/shop.git")


@pytest.fixture(params=["session", "import"])
def pull(request, app, shop):
    """Gives the repository a block of these rules, and has memoryd meet it."""

    async def pull(*rules, cut=""):
        file = shop.path / "AGENTS.md"
        file.write_text(with_block("", [f"- {rule}" for rule in rules]).replace(cut, ""))
        if request.param == "session":
            await send(app, "SessionStart", cwd=str(shop))
            await finish_writes(app.runtime)
            return
        options = {"limits": Limits(), "project": None, "dry_run": False, "stored_memories": None}
        await import_all([file], app.owner.call, named=[file], on_progress=id, **options)

    return pull


async def written(app, shop, *rules):
    lines = [f"- {rule}" for rule in rules]
    block = await app.call("merge_rules", project=identify(shop.path), lines=lines)
    return [line[2:] for line in block.lines]


async def test_rules_come_and_go_with_their_lines_in_one_project(app, shop, pull):
    await pull(MAIN, TESTS)
    assert await standing(app) == [MAIN, TESTS]
    assert TESTS in await app.context(identify(shop.path))
    assert TESTS not in await app.context("another")
    assert await written(app, shop, MAIN) == [MAIN]  # A teammate has just taken the other out.
    await pull(TESTS)
    assert await standing(app) == [TESTS]
    assert await written(app, shop, MAIN, TESTS) == [MAIN, TESTS]  # As on another branch.
    await pull(MAIN, TESTS)
    assert await standing(app) == [MAIN, TESTS]
    assert len(await app.rows("memory")) == 2


async def test_the_users_own_decisions_stand(app, shop, pull):
    own, forgotten = "Write the changelog by hand.", "Deploy from the zebra branch."
    await app.remember(own, identify(shop.path), reflection_kind="inherit")
    await pull(own, MAIN, forgotten)
    await app.call("decide", id=await memory_id(app, MAIN), verdict="dismiss")
    await app.call("forget", id=await memory_id(app, forgotten))
    await pull()
    await pull(MAIN, forgotten)
    assert await standing(app) == [own]
    assert await written(app, shop, MAIN, forgotten) == [own]


async def test_a_block_that_is_cut_short_retires_nothing(app, pull):
    await pull(MAIN, TESTS)
    await pull(MAIN, cut=END)
    assert MAIN in await standing(app)
    assert TESTS in await standing(app)


async def test_a_line_that_one_machine_lacks_stays_in_the_others_block(tmp_path, shop):
    async def follow(app, *rules):
        lines = [f"- {rule}" for rule in rules]
        await app.call("follow_rules", project=identify(shop.path), file="AGENTS.md", lines=lines)

    async with machines(tmp_path) as (laptop, desktop):
        await follow(laptop, MAIN)
        await exchange(laptop, desktop)
        await follow(desktop, MAIN)
        await follow(laptop)  # It is on an older branch.
        await exchange(laptop, desktop)
        assert await standing(desktop) == []
        assert await written(desktop, shop, MAIN) == [MAIN]
        await follow(desktop, MAIN)
        await exchange(desktop, laptop)
        assert await standing(laptop) == await standing(desktop) == [MAIN]
        laptop.clock.now += 1
        await laptop.call("decide", id="m1", verdict="dismiss")
        await exchange(laptop, desktop)
        await follow(desktop, MAIN)
        assert await standing(desktop) == await written(desktop, shop, MAIN) == []
