import pytest

from memoryd.schemas.errors import InvalidInputError
from tests.support.service import serve, turn


@pytest.fixture
async def memoryd(tmp_path):
    async with serve(tmp_path) as running:
        yield running


async def listed(memoryd, view, **fields):
    return [memory.id for memory in (await memoryd.call("memories", view=view, **fields)).memories]


async def test_an_edited_rule_is_still_a_pinned_rule(memoryd):
    old = await memoryd.remember("Never push on Fridays", reflection_kind="inherit", pinned=True)
    await memoryd.call("edit", id=old.id, text="Never deploy on Fridays")
    [rule] = (await memoryd.call("memories", view="rules")).memories
    assert (rule.text, rule.pinned) == ("Never deploy on Fridays", True)


async def test_an_unmerged_duplicate_is_found_and_no_longer_counts_as_use(memoryd):
    for text in ("Run lint before pushing.", "run lint before pushing"):
        await memoryd.remember(text)
    assert await listed(memoryd, "duplicates") == ["m2"]
    await memoryd.call("unmerge", id="m2")
    await memoryd.wait()
    assert {hit.id for hit in await memoryd.recall("lint")} == {"m1", "m2"}
    assert await memoryd.rows("memory", "uses") == [0, 0]
    with pytest.raises(InvalidInputError, match="not a duplicate"):
        await memoryd.call("unmerge", id="m2")


@pytest.mark.parametrize(("keep_both", "standing"), [(False, ["m1"]), (True, ["m2", "m1"])])
async def test_resolving_ends_a_conflict(memoryd, keep_both, standing):
    for text in ("timeout is 30 s", "timeout is now 60 s"):
        await memoryd.remember(text)
    assert await listed(memoryd, "conflicts") == ["m2", "m1"]
    await memoryd.call("resolve", id="m1", other="m2", keep_both=keep_both)
    assert (await listed(memoryd, "conflicts"), await listed(memoryd, "all")) == ([], standing)
    assert "30 s" in await memoryd.context()


async def test_a_timeline_comes_in_pages_and_growth_by_days(memoryd):
    days = ("2026-05-01T23:59", "2026-05-02T00:01", "2026-05-02T10:00")
    await memoryd.add(
        *(turn(n, f"Please rename part_{n}.py", "user", at=at) for n, at in enumerate(days))
    )
    await memoryd.wait()
    asked = {"project": "shop", "session": "s1", "limit": 2}
    first = await memoryd.call("timeline", **asked)
    rest = await memoryd.call("timeline", after=first.next, **asked)
    assert [[t.id for t in page.turns] for page in (first, rest)] == [["t1", "t2"], ["t3"]]
    assert ([d.id for d in rest.distillations], rest.next) == (["d1"], None)
    growth = await memoryd.call("growth")
    assert [(str(d.day), d.turns) for d in growth.days] == [("2026-05-01", 1), ("2026-05-02", 2)]


def test_the_commands(cli):
    cli("remember", "timeout is 30 s")
    assert cli("edit", "m1", "timeout is 45 s").stdout == "Replaced m1 by m2.\n"
    assert cli("memories").stdout.splitlines()[1].endswith("fact\tactive\t-\ttimeout is 45 s")
