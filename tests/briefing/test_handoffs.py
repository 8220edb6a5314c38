"""What a session passes on to the next."""

import re
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from memoryd.distill.handoff import write_handoff
from memoryd.reading.exchanges import read_session
from memoryd.schemas.events import HandoffWritten
from memoryd.schemas.records import DAY
from memoryd.workers import handoff
from tests.support.service import serve, turn
from tests.support.sessions import agent, ask, block, edit, run, say, send

REQUEST = "Add a retry to the uploader so that large files survive a dropped connection"
OUTCOME = "Uploads now retry three times with a growing delay, in `src/upload.py`."
COMMITTED = "[retry 4f2a9c1] Retry uploads\n 1 file changed, 9 insertions(+)"
WORK = (
    REQUEST,
    agent("Let me look at the uploader first."),
    *edit("src/upload.py"),
    *run("uv run pytest -q", "12 passed in 0.4s"),
    *run('git commit -am "Retry uploads"', COMMITTED),
    agent(OUTCOME),
)
REFUSED = "Exit code 1\nError: connect ECONNREFUSED 127.0.0.1:5433"


@pytest.fixture
async def memoryd(tmp_path):
    async with serve(tmp_path) as running:
        yield running


async def test_the_next_session_learns_what_was_done_and_how_to_test(each_store, memoryd):
    await say(memoryd, "s1", *WORK, branch="retry")
    context = await memoryd.context()
    sessions = block(context, "recent-sessions")
    assert all(fact in sessions for fact in (OUTCOME, "4f2a9c1", "retry"))
    assert "`uv run pytest -q`" in block(context, "commands")
    assert f'Agent: "{OUTCOME}"' in sessions
    assert await memoryd.context() == context


async def test_a_long_running_session_is_told_from_its_last_turns_and_whole_at_its_end(
    memoryd, monkeypatch
):
    monkeypatch.setattr(handoff, "RECENT_TURNS", 12)
    last = "Downloads now resume from the last whole block, in `src/download.py`."
    looking = [each for n in range(9) for each in run(f"ls src/part_{n}", "a.py")]
    more = ("Make downloads resume after a dropped connection too", *edit("src/download.py"))
    tables, numbers = memoryd.runtime.store.read, count()

    async def stop_after(*said):
        said = [(each, {}) if isinstance(each, str) else each for each in said]
        await memoryd.add(*(turn(next(numbers), t, agent="claude-code", **f) for t, f in said))
        await send(memoryd, "Stop")
        await memoryd.until(lambda status: not status.workers["handoff"].backlog)

    await stop_after(*WORK, *looking)
    with memoryd.runtime.bus.subscribe(HandoffWritten) as events:
        await stop_after(*more, agent(last))
        assert await anext(events) == HandoffWritten(12)
    context = await memoryd.context()
    assert all(fact in context for fact in (OUTCOME, "4f2a9c1", "uv run pytest -q", last))

    await memoryd.wait()
    [session] = await tables.sessions.get([1])
    whole = write_handoff(session, read_session(await tables.turns.after(1, 0, 100)))
    assert await tables.handoffs.get([1]) == [replace(whole, final=True)]


@pytest.mark.parametrize("event", ["SessionEnd", "Stop"])
async def test_a_handoff_does_not_wait_for_the_session_to_go_idle(memoryd, event):
    said = [(each, {}) if isinstance(each, str) else each for each in WORK]
    await memoryd.add(*(turn(n, t, agent="claude-code", **f) for n, (t, f) in enumerate(said)))
    await send(memoryd, event)
    await memoryd.until(lambda status: not status.workers["handoff"].backlog)
    assert OUTCOME in await send(memoryd, "SessionStart", session_id="s2", source="startup")


async def test_a_context_as_of_a_day_holds_nothing_later(memoryd):
    await say(memoryd, "s1", *WORK)
    memoryd.clock.now += 2 * DAY
    later = "Downloads now resume from the last byte received, in `src/download.py`."
    await say(memoryd, "s1", "Now make downloads resumable", *edit("src/download.py"), agent(later))
    assert later in await memoryd.context()
    earlier = await memoryd.context(as_of="2026-06-01")
    assert OUTCOME in earlier
    assert "download" not in earlier.lower()


async def test_a_fix_names_the_step_that_did_the_work(each_store, memoryd):
    repair = "cd infra\n# the database is down\ndocker compose up -d testdb"
    await say(
        memoryd,
        "s1",
        "run the integration tests",
        *run("npm run test:db", REFUSED, failed=True),
        *run(repair, ""),
        *run("npm run test:db", "Tests: 14 passed, 14 total"),
    )
    assert "docker compose up -d testdb" in block(await memoryd.context(), "traps")
    given = await send(memoryd, "PostToolUseFailure", session_id="s2", error=REFUSED)
    assert "docker compose up -d testdb" in given


@pytest.mark.parametrize(("file", "trap"), [("compose.yaml", True), ("src/db.ts", False)])
async def test_a_failure_is_a_trap_if_a_setting_cured_it(memoryd, file, trap):
    cause = "The tests cannot connect because the container publishes port 5432, and not 5433."
    await say(
        memoryd,
        "s1",
        *run("npm run test:db", REFUSED, failed=True),
        agent(f"{cause} Shall I change it?"),
        "yes",
        *edit(file, "- 5432:5432", "- 5433:5432"),
        *run("npm run test:db", "Tests: 14 passed, 14 total"),
    )
    traps = block(await memoryd.context(), "traps")
    assert (f"It passed after `- 5433:5432` was put in {file}." in traps) == trap


async def test_a_check_that_passes_in_silence_closes_its_failure(memoryd):
    failure = "Exit code 1\nsrc/cart.ts(4,1): error TS2304: Cannot find name 'total'."
    await say(memoryd, "s1", *edit("src/cart.ts"), *run("npx tsc", failure, failed=True))
    assert "TS2304" in block(await memoryd.context(), "derived-focus")
    await say(memoryd, "s2", *run("npx tsc", ""), agent("It compiles."))
    assert "TS2304" not in await memoryd.context()


async def test_a_passing_error_and_a_declined_call_leave_nothing(memoryd):
    half_written = "Exit code 1\nsrc/cart.ts(4,1): error TS2304: Cannot find name 'total'."
    await say(
        memoryd,
        "s1",
        "Show the total in the cart",
        *edit("src/cart.ts"),
        *run("npx tsc", half_written, failed=True),
        *edit("src/cart.ts"),
        *run("npx tsc", ""),
        *run("rm -rf dist", "The user doesn't want to proceed with this tool use.", declined=True),
        agent("The cart now shows its total under the last item."),
    )
    assert await memoryd.rows("memory") == []
    context = await memoryd.context()
    assert "TS2304" not in context
    assert "rm -rf" not in context


async def test_wording_alone_makes_no_decision_trap_or_open_work(memoryd):
    report = (
        "We decided to keep sessions in Redis because they must outlive a deploy. Redis needs"
        " `appendonly yes`, or it forgets them. There is nothing left to do for the login page."
    )
    await say(memoryd, "s1", "Speed up the login page", *edit("src/login.py"), agent(report))
    assert await memoryd.rows("memory") == []
    context = await memoryd.context()
    assert "must outlive a deploy" in block(context, "recent-sessions")
    assert "<derived-focus>" not in context


async def test_a_to_do_is_open_only_until_more_work_follows(memoryd):
    left = "Still to do: migrate the billing tables."
    await say(memoryd, "s1", *edit("db/users.sql"), agent(f"The user tables are migrated. {left}"))
    await say(memoryd, "s2", "Which version is the client on?", agent("It is on 4.2."))
    assert f'Agent: "{left}"' in block(await memoryd.context(), "derived-focus")
    await say(memoryd, "s3", *edit("db/billing.sql"), agent("Invoices have their new columns."))
    assert "<derived-focus>" not in await memoryd.context()


async def test_a_plan_is_open_until_every_step_is_ticked(memoryd):
    plan = "content: Add the index\nstatus: completed\ncontent: Write the docs\nstatus: {}"
    await say(memoryd, "s1", *edit("db.sql"), *run(plan.format("pending"), "ok", tool="TodoWrite"))
    assert "Write the docs" in block(await memoryd.context(), "derived-focus")
    done = run(plan.format("completed"), "ok", tool="TodoWrite")
    await say(memoryd, "s2", *edit("README.md"), *done)
    assert block(await memoryd.context(), "derived-focus") == ""


async def test_a_forgotten_turn_leaves_the_handoff_at_once(each_store, memoryd):
    await say(memoryd, "s1", *WORK)
    await send(memoryd, "SessionStart", session_id="s2")
    await memoryd.call("forget", id=f"t{len(WORK)}")
    assert "growing delay" not in await memoryd.context()
    await memoryd.wait()
    assert "4f2a9c1" in await memoryd.context()


async def test_a_session_shows_its_handoff_and_what_it_was_given(each_store, memoryd):
    await say(memoryd, "s0", *WORK)
    await send(memoryd, "SessionStart")
    await ask(memoryd, "Rename the login button to Sign in")
    report = await memoryd.call("session", session="s0", project="shop")
    assert OUTCOME in [line.text for line in report.handoff.lines]
    given = (await memoryd.call("session", session="s1", project="shop")).given
    assert [line.why for line in given if OUTCOME in line.text] == ["start"]


def test_the_docs_show_the_briefing_that_its_example_gives(cli):
    root = Path(__file__).parents[2]
    cli("import", str(root / "examples/submodule.jsonl"))
    cli("wait")
    given = cli("context", "--project", "shop", "--as-of", "2026-03-12").stdout
    assert "<traps>" in given
    assert without_ids(given) in without_ids(
        (root / "docs/getting-started/briefing.md").read_text("utf-8")
    )


def without_ids(text):
    """Workers run side by side, so memories may be numbered in another order."""
    return re.sub(r"\(m\d+,", "(", text)


async def test_a_commit_elsewhere_says_where(memoryd):
    await say(
        memoryd,
        "s1",
        *WORK,
        "Now release the client too",
        *run("cd /src/client && git add .", ""),
        *run('git commit -m "Release 2.0"', "[main 9b1c0de] Release 2.0\n 1 file changed"),
        folder="/src/shop",
    )
    context = await memoryd.context()
    assert "9b1c0de Release 2.0 (in client/)" in context


async def test_sessions_are_told_in_order_whatever_their_language_or_tools(memoryd):
    asked = "把设置页面的保存按钮移到右上角，并在保存后显示提示"
    reported = "已把保存按钮移到设置页面的右上角，保存成功后会显示一条提示。"
    await say(memoryd, "s1", asked, *run("设置页", "ok", tool="mcp__design__move"), agent(reported))
    await say(memoryd, "s2", *WORK)
    sessions = block(await memoryd.context(), "recent-sessions")
    assert sessions.index(reported) < sessions.index(OUTCOME)


async def test_dates_are_the_readers(memoryd):
    memoryd.clock.now += 10 * 3600  # 22:00 in UTC.
    await say(memoryd, "s1", *WORK)
    assert "2026-06-02" not in await memoryd.context(timezone="Europe/London")
    assert "2026-06-01" not in await memoryd.context(timezone="Australia/Brisbane")
    assert await memoryd.context(timezone="Australia/Brisbane", as_of="2026-06-01") == ""


async def test_a_session_dated_in_the_future_is_not_told_as_the_latest(memoryd):
    wrong = "Downloads now resume from the last byte received, in `src/download.py`."
    memoryd.clock.now += 400 * DAY
    await say(memoryd, "s1", *edit("src/download.py"), agent(f"{wrong} Still to do: add a limit."))
    memoryd.clock.now -= 400 * DAY
    await say(memoryd, "s2", *WORK)
    context = await memoryd.context()
    assert context.index(wrong) < context.index(OUTCOME)
    assert "<derived-focus>" not in context


async def test_a_launcher_that_had_to_go_is_a_trap(memoryd):
    failure = "Exit code 2\nerror: unrecognized subcommand 'bun'"
    await say(
        memoryd,
        "s1",
        *run("wrap bun run test", failure, failed=True),
        *run("bun run test", "4 pass"),
    )
    assert "It passed as `bun run test`" in block(await memoryd.context(), "traps")


async def test_a_list_that_is_cut_short_says_so(memoryd):
    steps = "".join(
        f"\n- Region {name} now reads from `replica_{name}`." for name in "abcdefghijkl"
    )
    await say(memoryd, "s1", *edit("db.py"), agent(f"Reads go to the replicas:{steps}"))
    [line] = [row for row in (await memoryd.context(budget=130)).split("\n") if "Agent" in row]
    assert "Reads go to the replicas: " in line
    assert "…" in line
