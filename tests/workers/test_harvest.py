import pytest

from memoryd.schemas.records import DAY
from tests.support.service import serve
from tests.support.sessions import edit, reflections, run, say

FAILURE = "FAILED tests/test_cart.py::test_total - AssertionError: 41 != 42\n1 failed in 0.3s"


@pytest.fixture
async def memoryd(tmp_path):
    async with serve(tmp_path) as running:
        yield running


async def test_a_rule_is_kept_once_though_its_segment_is_redone(memoryd):
    await say(memoryd, "s1", "Never commit directly to main.")
    await say(memoryd, "s1", ("Understood.", {"role": "assistant"}))
    rules = [row for row in await memoryd.rows("memory") if row["reflection_kind"] == "inherit"]
    assert [(row["text"], row["uses"]) for row in rules] == [("Never commit directly to main.", 0)]
    assert [source.id for source in (await memoryd.call("show", id=rules[0]["id"])).sources] == [
        "t1"
    ]


async def test_a_forgotten_rule_does_not_come_back(memoryd):
    await say(memoryd, "s1", "Never commit directly to main.")
    await memoryd.call("forget", id="m1")
    await say(memoryd, "s1", ("Understood.", {"role": "assistant"}))
    assert await reflections(memoryd, "inherit") == []


async def test_no_rule_comes_from_a_tool_a_subagent_or_a_one_off_order(memoryd):
    rule = "Always delete the cache first."
    await say(memoryd, "s1", "Don't commit yet.", (rule, {"role": "tool"}))
    await say(memoryd, "s1/helper", (rule, {"parent": "s1"}))
    assert await reflections(memoryd, "inherit") == []


@pytest.mark.usefixtures("each_store")
async def test_a_directive_becomes_a_rule_when_several_sessions_give_it(memoryd):
    for session in ("s1", "s1", "s2"):
        await say(memoryd, session, "Use uv, not pip.")
    assert await reflections(memoryd, "inherit") == []
    await say(memoryd, "s3", "Use uv, not pip.")
    assert await reflections(memoryd, "inherit") == ["Use uv, not pip."]


@pytest.mark.usefixtures("each_store")
async def test_a_failing_test_stays_in_focus_until_a_later_session_passes_it(memoryd):
    command = "pytest tests/test_cart.py"
    stop = ("I have to stop here.", {"role": "assistant"})
    await say(memoryd, "s1", "Fix the cart.", *run(command, FAILURE, "c1", failed=True), stop)
    assert "test_cart.py" in "".join(await reflections(memoryd, "derive"))
    assert "<derived-focus>" in await memoryd.context()
    await say(memoryd, "s2", *run(command, "4 passed in 0.2s", "c2"))
    assert "test_cart.py" not in "".join(await reflections(memoryd, "derive"))


FAILS = run("pytest tests/test_cart.py", FAILURE, failed=True)
PASSES = run("uv run pytest", "31 passed in 2.0s")


async def test_a_pass_of_another_file_leaves_a_failure_open(memoryd):
    await say(memoryd, "s1", *FAILS)
    await say(memoryd, "s2", *run("pytest tests/test_login.py", "2 passed in 0.1s"))
    assert len(await reflections(memoryd, "derive")) == 1


async def test_open_work_is_closed_by_a_later_session_that_arrived_first(memoryd):
    await say(memoryd, "later", *PASSES)
    memoryd.clock.now -= DAY
    await say(memoryd, "earlier", *FAILS)
    assert await reflections(memoryd, "derive") == []


async def test_closed_work_was_still_open_on_the_day_before(memoryd):
    await say(memoryd, "s1", *FAILS)
    memoryd.clock.now += DAY
    await say(memoryd, "s2", *PASSES)
    assert "<derived-focus>" not in await memoryd.context()
    assert "<derived-focus>" in await memoryd.context(as_of="2026-06-01")


async def test_open_work_that_is_restated_comes_back_into_focus(memoryd):
    await say(memoryd, "s1", *FAILS)
    memoryd.clock.now += 11 * DAY
    assert "was failing" in await memoryd.context()  # No session has come since.
    await say(memoryd, "s2", *edit("src/basket.py"))
    assert "was failing" not in await memoryd.context()
    await say(memoryd, "s3", *FAILS)
    await say(memoryd, "s4", *edit("src/basket.py"))
    assert "was failing" in await memoryd.context()


async def test_an_error_that_a_command_cured_is_remembered_with_that_command(memoryd):
    error = "ModuleNotFoundError: No module named 'yaml'"
    await say(
        memoryd,
        "s1",
        *run("python build.py", error, "c1", failed=True),
        *run("pip install pyyaml", "Successfully installed pyyaml-6.0", "c2"),
        *run("python build.py", "Built 3 pages", "c3"),
    )
    [memory] = await memoryd.rows("memory", "text")
    assert error in memory
    assert "It passed after `pip install pyyaml`" in memory
