"""What a session passes on to the next."""

import re
from pathlib import Path

import pytest

from memoryd.schemas.records import DAY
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
    assert "`uv run pytest`" in block(context, "commands")
    assert "Let me look" not in context
    assert await memoryd.context() == context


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
async def test_a_cause_is_a_trap_if_a_setting_cured_it(memoryd, file, trap):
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
    assert (f"{cause} Fix: `- 5433:5432` in {file}." in traps) == trap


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


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("We decided to keep sessions in Redis because they must outlive a deploy.", True),
        ("I'll use `orjson` because the standard parser is too slow.", True),
        ("Remove the import since `parse_row` is gone.", False),
        ("That is why we chose the second one.", False),
    ],
)
async def test_a_decision_lasts_if_it_is_a_choice_that_stands_alone(memoryd, text, kept):
    await say(memoryd, "s1", "Speed up the login page", *edit("src/login.py"), agent(text))
    assert await memoryd.rows("memory", "text") == [f"{text}\nFiles: login.py"] * kept


@pytest.mark.parametrize(
    ("report", "still_open"),
    [
        ("I migrated the billing tables.", False),
        ("I have not migrated the billing tables.", True),
        ("I migrated the user tables.", True),
    ],
)
async def test_a_report_closes_only_what_it_names(memoryd, report, still_open):
    await say(memoryd, "s1", agent(step := "Next step: migrate the billing tables."))
    await say(memoryd, "s2", agent(report))
    assert (step in block(await memoryd.context(), "derived-focus")) == still_open


async def test_a_plan_is_open_until_every_step_is_ticked(memoryd):
    plan = "content: Add the index\nstatus: completed\ncontent: Write the docs\nstatus: {}"
    await say(memoryd, "s1", *edit("db.sql"), *run(plan.format("pending"), "ok", tool="TodoWrite"))
    assert "Write the docs" in block(await memoryd.context(), "derived-focus")
    await say(memoryd, "s2", *run(plan.format("completed"), "ok", tool="TodoWrite"))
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


def test_the_readme_shows_the_briefing_that_its_example_gives(cli):
    root = Path(__file__).parents[2]
    cli("import", str(root / "examples/submodule.jsonl"))
    cli("wait")
    given = cli("context", "--project", "shop", "--as-of", "2026-03-12").stdout
    assert "<traps>" in given
    assert without_ids(given) in without_ids((root / "README.md").read_text("utf-8"))


def without_ids(text):
    """Workers run side by side, so memories may be numbered in another order."""
    return re.sub(r"\(m\d+,", "(", text)


async def test_a_commit_elsewhere_says_where_and_a_failed_release_stays_open(memoryd):
    await say(
        memoryd,
        "s1",
        *WORK,
        "Now release the client too",
        *run("cd /src/client && git add .", ""),
        *run('git commit -m "Release 2.0"', "[main 9b1c0de] Release 2.0\n 1 file changed"),
        *run("npm publish", "npm error code E403", failed=True),
        folder="/src/shop",
    )
    context = await memoryd.context()
    assert "9b1c0de Release 2.0 (in client/)" in context
    assert "`npm publish`" in block(context, "derived-focus")
    await say(memoryd, "s2", *run("npm publish", "+ client@2.0.0"))
    assert block(await memoryd.context(), "derived-focus") == ""


async def test_a_session_that_changed_nothing_is_told_only_for_want_of_another(memoryd):
    await say(memoryd, "s1", question := "Which version is the client on?", agent("It is on 4.2."))
    assert question in block(await memoryd.context(), "recent-sessions")
    await say(memoryd, "s2", *WORK)
    assert question not in await memoryd.context()


async def test_what_a_tool_needs_is_a_trap_and_what_is_still_to_do_is_open(memoryd):
    cause = "WeasyPrint fails because it needs the Pango system library, which it cannot find."
    cure = "Setting DYLD_FALLBACK_LIBRARY_PATH in tests/conftest.py fixes it."
    left = "Still to do: the footer has no page numbers."
    await say(
        memoryd,
        "s1",
        "Render invoices as PDF",
        *run("pytest", "OSError: cannot load library 'libpango-1.0-0'", failed=True),
        agent(f"{cause} {cure}"),
        *edit("tests/conftest.py"),
        *run("pytest", "9 passed in 1.2s"),
        agent(f"Invoices are now rendered as PDF. {left}"),
    )
    context = await memoryd.context()
    assert f"{cause} {cure}" in block(context, "traps")
    assert left in block(context, "derived-focus")
