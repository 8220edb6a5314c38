"""Hints, and what else is given after the start."""

import pytest

from memoryd.schemas.records import DAY
from memoryd.text.rules_block import with_block
from tests.support.service import serve, turn
from tests.support.sessions import agent, ask, block, edit, run, say, send

RULE = "Never push to main."
REASON = "We dropped puppeteer because it downloads a whole browser on each CI run."
CHOICE = (
    "We decided to keep `src/cart.py` free of I/O because the price tests run without a server."
)


@pytest.fixture
async def memoryd(tmp_path):
    async with serve(tmp_path) as running:
        await say(
            running,
            "earlier",
            f"Replace the screenshot tool. {RULE}",
            *edit("src/cart.py"),
            *run("npm test", "Tests: 14 passed"),
            agent(f"Screenshots now come from resvg, in `src/shots.ts`. {REASON} {CHOICE}"),
            agent="claude-code",
        )
        yield running


async def test_a_question_gets_the_reason_and_other_prompts_get_nothing(memoryd):
    for prompt in ("continue", "run the tests", "add a footer to the invoice page"):
        assert await ask(memoryd, prompt) == ""
    assert REASON in await ask(memoryd, "why did we drop puppeteer?")


async def test_a_question_is_answered_from_a_turn_too(memoryd):
    cause = "The nightly build failed because the runner's disk was full of old Docker layers."
    await say(memoryd, "other", "what happened last night?", agent(cause))
    assert cause in await ask(memoryd, "why did the nightly build fail?")


async def test_a_session_is_not_told_its_own_visible_past(memoryd):
    assert await ask(memoryd, "why did we drop puppeteer?", session_id="earlier") == ""


async def test_a_files_decisions_come_before_its_first_edit_only(each_store, memoryd):
    def before_editing(path):
        return send(memoryd, "PreToolUse", tool_name="Edit", tool_input={"file_path": path})

    assert await before_editing("/gone/shop/src/minicart.py") == ""
    assert CHOICE in await before_editing("/gone/shop/src/cart.py")
    assert await before_editing("/gone/shop/src/cart.py") == ""


async def test_a_subagent_gets_rules_and_commands_but_no_story(memoryd):
    given = await send(memoryd, "SubagentStart", agent_id="helper")
    assert RULE in given
    assert "Follow the inherited rules" in given
    assert "npm test" in given
    assert "resvg" not in given


async def test_a_resumed_session_is_told_only_what_is_new(each_store, memoryd):
    assert RULE in await send(memoryd, "SessionStart", source="startup")
    assert await send(memoryd, "SessionStart", source="resume") == ""
    await memoryd.remember(new := "Invoices are numbered by year.")
    await memoryd.wait()
    given = await send(memoryd, "SessionStart", source="resume")
    assert new in given
    assert RULE not in given


async def test_after_a_compaction_the_history_opens_with_the_goal(memoryd):
    await send(memoryd, "PreCompact", session_id="earlier")
    given = await send(memoryd, "SessionStart", session_id="earlier", source="compact")
    assert RULE in block(given, "inherited-rules")
    assert "Replace the screenshot tool" in block(given, "session-history").strip().split("\n")[0]


async def test_rules_that_the_agent_reads_from_a_file_are_not_given_again(memoryd, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    (folder / "CLAUDE.md").write_text(with_block("", [f"- {RULE}"]))
    await memoryd.remember(RULE, "global", reflection_kind="inherit")
    await memoryd.wait()
    assert RULE not in await send(memoryd, "SessionStart", cwd=str(folder))
    assert RULE in await send(memoryd, "SessionStart", "codex", cwd=str(folder))


async def test_looking_at_an_archived_memory_does_not_revive_it(memoryd):
    old = await memoryd.remember("Carts were kept in Redis.", at=memoryd.clock.now - 2000 * DAY)
    await memoryd.wait()

    async def state():
        await memoryd.wait()
        return next(row["state"] for row in await memoryd.rows("memory") if row["id"] == old.id)

    await memoryd.call("show", id=old.id, revive=False)
    assert await state() == "archived"
    await memoryd.call("show", id=old.id)
    assert await state() == "active"


async def test_a_fact_that_the_person_stated_answers_a_question(memoryd):
    fact = "The staging database for the billing service is on the host quillon-7431."
    await say(memoryd, "other", fact, agent("Noted."))
    question = "Which host is the staging database for the billing service on?"
    assert fact in await ask(memoryd, question)


@pytest.mark.parametrize(
    ("asked", "answer", "again", "other"),
    [
        (
            "Почему тесты оплаты зависают?",
            "Тесты оплаты зависают, потому что заглушка банка не закрывает соединение.",
            "Тесты оплаты снова зависают, почему?",
            "Поменяй шрифт в шапке сайта.",
        ),
        (
            "图片上传为什么很慢？",
            "图片上传很慢是因为每张图都同步生成了缩略图。",
            "图片上传怎么又很慢了？",
            "给登录页面加一个验证码。",
        ),
    ],
    ids=["Russian", "Chinese"],
)
async def test_a_prompt_in_any_language_gets_its_subject(memoryd, asked, answer, again, other):
    await say(memoryd, "other", asked, agent(answer))
    assert await ask(memoryd, other) == ""
    assert answer in await ask(memoryd, again)


async def test_what_was_given_is_not_given_again(memoryd):
    assert REASON in await ask(memoryd, "why did we drop puppeteer?")
    assert await ask(memoryd, "remind me why we dropped puppeteer") == ""
    assert REASON in await send(memoryd, "SessionStart", session_id="s2", source="startup")
    assert await ask(memoryd, "why did we drop puppeteer?", session_id="s2") == ""


async def test_nothing_is_said_twice_while_the_writer_is_busy(memoryd):
    question = "why did we drop puppeteer?"
    async with memoryd.runtime.store.write():
        assert REASON in await ask(memoryd, question)
        assert await ask(memoryd, question) == ""
        assert REASON in await ask(memoryd, question, session_id="s2")
        assert RULE in await send(memoryd, "SessionStart", source="startup")
        assert await send(memoryd, "SessionStart", source="resume") == ""


def missing(module, test, line):
    return (
        f"Exit code 1\nERROR collecting tests/{test}.py\ntests/{test}.py:{line}: in <module>\n"
        f"E   ModuleNotFoundError: No module named '{module}'\n1 error in 0.{line}s"
    )


@pytest.mark.parametrize("ended", [True, False])
async def test_a_failure_gets_its_cure_once_wherever_it_recurs(memoryd, ended):
    def failing(error):
        command = {"tool_name": "Bash", "tool_input": {"command": "pytest"}}
        return send(memoryd, "PostToolUseFailure", error=error, **command)

    failure = run("pytest", missing("barcodes", "test_labels", 3), failed=True)
    for text, fields in (
        ("run the tests", {}),
        *failure,
        *run("PYTHONPATH=lib pytest", "9 passed"),
    ):
        memoryd.clock.now += 10
        await memoryd.add(turn(memoryd.clock.now, text, session="cured", **fields))
    if ended:
        await memoryd.wait()

    assert await failing(missing("yaml", "test_labels", 3)) == ""
    assert "PYTHONPATH=lib pytest" in await failing(missing("barcodes", "test_parcels", 41))
    assert await failing(missing("barcodes", "test_parcels", 41)) == ""


async def test_a_failure_with_no_proved_cure_gets_what_the_agent_made_of_it(memoryd):
    error = "Exit code 1\nError: listen EADDRINUSE: address already in use :::4100"
    cause = "The preview fails with EADDRINUSE because Storybook already holds port 4100."
    failure = run("npm run preview", error, failed=True)
    await say(memoryd, "other", "show me the new page", *failure, agent(cause))
    assert (
        await send(memoryd, "PostToolUseFailure", error=error.replace("EADDRINUSE", "EPERM")) == ""
    )
    assert cause in await send(memoryd, "PostToolUseFailure", error=error)
    assert await send(memoryd, "PostToolUseFailure", error=error) == ""


async def test_a_remark_in_mid_work_explains_a_failure_whose_log_has_another_time(memoryd):
    def denied(time):
        return f"Exit code 1\nError: EACCES: permission denied, open '/var/log/bundler-{time}.log'"

    cause = "The sandbox has denied the bundler permission to write outside the project."
    cure = "I am pointing its logs at a temporary folder."
    work = (*run("npm run build", denied("2026-03-01_0915"), failed=True), agent(f"{cause} {cure}"))
    await say(memoryd, "other", "ship it", *work, *edit("src/app.ts"), agent("It is shipped."))
    assert f"{cause} {cure}" in await send(
        memoryd, "PostToolUseFailure", error=denied("2026-03-04_1740")
    )


async def test_a_remark_on_something_else_is_no_cure(memoryd):
    error = "Exit code 1\nError: certificate chain could not be parsed"
    remark = agent("The discount fixture is stale, so I am bringing it up to date.")
    await say(memoryd, "other", "fix the discounts", *run("npm test", error, failed=True), remark)
    assert await send(memoryd, "PostToolUseFailure", error=error) == ""


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ("answer the reviewer's comments on the pull request", "answer the reviewer's comments"),
        ("look into https://example.org/shop/issues/41", "see https://example.org/shop/issues/57"),
    ],
)
async def test_a_request_is_not_given_an_earlier_one_like_it(memoryd, before, now):
    await say(
        memoryd, "other", before, agent("Done: https://example.org/shop/issues/41 is closed.")
    )
    assert "From earlier sessions" not in await ask(memoryd, now)


async def test_a_task_gets_the_note_that_settles_its_subject(memoryd):
    note = "Invoice totals are rounded per line, since the tax office rejects rounding the sum."
    await say(memoryd, "other", "the invoice totals are a cent off", agent(note))
    await memoryd.call("propose", project="shop", proposals=[{"kind": "decision", "text": note}])
    await memoryd.wait()
    assert await ask(memoryd, "add a footer to the invoice page") == ""
    assert note in await ask(memoryd, "round the invoice totals once, at the end")


async def test_a_file_is_not_given_a_mere_report_of_work_on_it(memoryd):
    report = agent("Updated `src/menu.py` with the new entries, and the tests pass.")
    await say(memoryd, "other", "add the new entries", *edit("src/menu.py"), report)
    call = {"tool_name": "Edit", "tool_input": {"file_path": "/gone/shop/src/menu.py"}}
    assert await send(memoryd, "PreToolUse", **call) == ""
