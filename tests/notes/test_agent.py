"""The working agent writes notes through its tool, and memoryd checks them."""

import json

import pytest

from memoryd.mcp.tools import Tools, describe_tools
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import DAY
from tests.support.service import serve
from tests.support.sessions import agent, ask, block, edit, run, say, send

REDIS = (
    "Let's go with Redis for the job queue, because we need delayed retries",
    *edit("jobs/queue.py", "pass", "import redis"),
    *run("uv run pytest -q", "12 passed in 0.4s"),
    agent(
        "The job queue in `jobs/queue.py` now uses Redis. Failed jobs have no dead-letter list yet."
    ),
)
DONE = {"kind": "done", "text": "The job queue in `jobs/queue.py` uses Redis."}
DECIDED = {"kind": "decision", "text": "Use Redis for the job queue, for delayed retries."}
OPEN = {"kind": "open", "text": "Failed jobs have no dead-letter list yet."}
POSTGRES = (
    "Redis is overkill, use a Postgres table for the job queue",
    *edit("jobs/queue.py", "import redis", "import psycopg"),
    agent("The job queue is now a Postgres table."),
)


@pytest.fixture
async def memoryd(tmp_path):
    async with serve(tmp_path) as running:
        yield running


async def use(memoryd, tool, **arguments):
    result = await Tools(memoryd.owner.call, lambda: "shop").run(tool, arguments)
    return result["content"][0]["text"]


async def note(memoryd, *notes, **more):
    return await use(memoryd, "note", notes=list(notes), **more)


async def listed(memoryd, **fields):
    return {n.text: n for n in (await memoryd.call("notes", project="shop", **fields)).notes}


async def test_notes_take_the_place_of_quotations(each_store, memoryd):
    await say(memoryd, "s1", *REDIS)
    command = {"kind": "command", "text": "Test with `uv run pytest -q`."}
    assert (await note(memoryd, DONE, DECIDED, OPEN, command)).count("added m") == 4
    await say(memoryd, "s1", agent("All done: the queue is on Redis, and the tests pass."))
    context = await memoryd.context()
    for tag, each in {
        "recent-sessions": DONE,
        "decisions": DECIDED,
        "derived-focus": OPEN,
        "commands": command,
    }.items():
        assert each["text"] in block(context, tag)
    assert "Agent:" not in context
    decided = (await listed(memoryd))[DECIDED["text"]]
    assert (decided.writer, decided.evidence[0], decided.paths) == (
        "agent",
        "t1",
        ["jobs/queue.py"],
    )
    week = (await memoryd.call("status")).week
    assert (week.sessions, week.covered, week.agent_tokens > 0) == (1, 1, True)

    await say(memoryd, "s1", *POSTGRES)
    assert 'Agent: "The job queue is now a Postgres table."' in await memoryd.context()


async def test_a_later_session_corrects_an_earlier_one_and_a_person_undoes_that(
    each_store, memoryd
):
    await say(memoryd, "s1", *REDIS)
    await note(memoryd, DONE, DECIDED)
    old = await listed(memoryd)
    memoryd.clock.now += DAY
    await say(memoryd, "s2", *POSTGRES)
    new = {"kind": "decision", "text": "The job queue is a Postgres table."}
    done = {"kind": "done", "text": "Moved the job queue in jobs/queue.py to Postgres."}
    await note(
        memoryd,
        new | {"replaces": old[DECIDED["text"]].id},
        done,
        close=[old[DONE["text"]].id],
    )
    assert "Redis" not in await memoryd.context()
    assert DECIDED["text"] in await memoryd.context(as_of="2026-06-01")
    ended = await listed(memoryd, ended=True)
    assert [ended[each["text"]].standing for each in (DECIDED, DONE)] == ["replaced", "closed"]

    for each in (DECIDED, DONE):
        await memoryd.call("undo_note", id=old[each["text"]].id)
    assert set(await listed(memoryd)) == {DECIDED["text"], DONE["text"], done["text"]}
    with pytest.raises(InvalidInputError, match="no change to undo"):
        await memoryd.call("undo_note", id=ended[new["text"]].id)


@pytest.mark.parametrize(
    ("kind", "text", "why"),
    [
        ("done", "The job queue in `jobs/worker.py` uses Redis.", "jobs/worker.py does not occur"),
        ("done", "The job queue retries 7 times on Redis.", "7 does not occur"),
        ("command", "Test with `uv run pytest -x`.", "did not run letter for letter"),
        ("command", "Test with `uv run pyte`.", "did not run letter for letter"),
        ("decision", "Invoices are numbered by calendar year.", "do not bear it out"),
        ("rule", "Always squash commits before merging.", "words that the user typed"),
        ("open", "dead-letter list " * 40, "over 600 characters"),
    ],
)
async def test_a_refusal_says_why_and_trying_again_does_not_help(memoryd, kind, text, why):
    await say(memoryd, "s1", *REDIS)
    for _ in range(2):
        reply = await note(memoryd, {"kind": kind, "text": text, "lasts": True})
        assert why in reply
        await say(memoryd, "s1", *run("notes", reply, tool="a_proxy_for_mcp"))
    assert await listed(memoryd) == {}
    assert "Agent:" in await memoryd.context()


async def test_notes_stand_for_their_session_while_others_are_held(memoryd):
    await say(memoryd, "s1", *REDIS)
    unproved = [{"kind": "command", "text": f"`{c}` runs it."} for c in ("make up", "make dev")]
    assert (await note(memoryd, DONE, *unproved)).count("held") == 2
    assert "Agent:" not in await memoryd.context()


async def test_a_command_that_ran_after_a_here_document_is_taken(memoryd):
    script = "cat >> README.md <<'END'\nSee the tests.\nEND\npython3 -m unittest"
    await say(memoryd, "s1", "Document it", *run(script, "OK"), agent("The README says so now."))
    assert "added" in await note(memoryd, {"kind": "command", "text": "`python3 -m unittest`"})


@pytest.mark.parametrize(("lasts", "state"), [(True, "active"), (None, "suggested")])
async def test_a_rule_must_be_said_to_last(memoryd, lasts, state):
    await say(
        memoryd, "s1", "Add a chart. We keep the tests plain unittest, by the way", agent("OK.")
    )
    rule = "We keep the tests plain unittest."
    await note(memoryd, {"kind": "rule", "text": rule, "lasts": lasts})
    await memoryd.wait()
    rows = await memoryd.rows("memory")
    assert {row["state"] for row in rows if "unittest" in row["text"]} - {"duplicate"} == {state}


async def test_a_rule_that_the_writer_doubts_is_a_remark_and_is_suggested_once(memoryd):
    await say(
        memoryd, "s1", "Add a chart. Keep the labels short. Make the bars blue.", agent("OK.")
    )
    await note(memoryd, {"kind": "rule", "text": "Always keep labels short."})
    await note(memoryd, {"kind": "rule", "text": "Make the bars blue."})
    context = await memoryd.context()
    assert 'User: "Keep the labels short."' in block(context, "user-remarks")
    assert "<inherited-rules>" not in context
    assert [row["text"] for row in await memoryd.rows("memory")] == ["Keep the labels short."]


async def test_a_suggestion_that_a_writer_finds_lasting_becomes_the_rule_itself(memoryd):
    await say(memoryd, "s1", "I prefer small commits with short messages.", agent("OK."))
    [suggestion] = await memoryd.rows("memory")
    assert suggestion["state"] == "suggested"
    rule = {"kind": "rule", "text": "Prefer small commits with short messages.", "lasts": True}
    assert "added m1" in await note(memoryd, rule)
    await memoryd.wait()
    assert [(n.text, n.writer) for n in (await listed(memoryd)).values()] == [
        (suggestion["text"], "agent")
    ]
    assert len(await memoryd.rows("memory")) == 1
    await memoryd.call("undo_note", id="m1")
    assert "<inherited-rules>" not in await memoryd.context()


async def test_a_rule_cannot_be_turned_round(memoryd):
    await say(memoryd, "s1", "for this fix, do not push to main", agent("OK."))
    await note(memoryd, {"kind": "rule", "text": "Push to main for this fix.", "lasts": True})
    assert "<inherited-rules>" not in await memoryd.context()


async def test_a_rule_ends_only_by_the_persons_words(memoryd):
    await say(memoryd, "s1", "Never use sudo in scripts.", agent("OK."))
    [rule] = (await listed(memoryd)).values()
    await memoryd.call("pause", worker="learning")
    await say(memoryd, "s2", "fix the install script", *run("sudo ./scripts/install", "ok"))
    assert "did not take it back" in await note(memoryd, close=[rule.id])
    await say(memoryd, "s2", "forget the rule about sudo, using sudo in scripts is fine now")
    assert f"closed {rule.id}" in await note(memoryd, close=[rule.id])


async def test_what_a_person_wrote_or_pinned_is_changed_only_by_a_person(memoryd):
    await say(memoryd, "s1", *REDIS)
    await note(memoryd, DECIDED)
    pinned = (await listed(memoryd))[DECIDED["text"]].id
    assert "close it with `note`" in await use(memoryd, "forget", id=pinned)
    await memoryd.call("pin", id=pinned)
    own = await memoryd.call("change_note", action="add", project="shop", **OPEN)
    await say(memoryd, "s2", *POSTGRES, "and drop the dead-letter list for failed jobs")
    assert (await note(memoryd, close=[pinned, own.id])).count("only they can change it") == 2
    await memoryd.call("change_note", action="close", id=own.id)
    assert set(await listed(memoryd)) == {DECIDED["text"]}


async def test_open_work_fades_but_stays_open_and_a_writer_renews_it(memoryd):
    await say(memoryd, "s1", *REDIS)
    await note(memoryd, DONE, OPEN)
    memoryd.clock.now += 10 * DAY
    assert OPEN["text"] in await memoryd.context()
    assert (await listed(memoryd))[OPEN["text"]].standing == "current"
    await say(memoryd, "s2", *edit("README.md"), agent("The README has a new title."))
    focus = block(await memoryd.context(), "derived-focus")
    assert focus.strip() == "Not shown: 1 more piece of open work. `memoryd notes` lists all."
    work = (await listed(memoryd))[OPEN["text"]]
    assert work.standing == "faded"
    await note(memoryd, still_open=[work.id])
    await say(memoryd, "s3", *edit("README.md"))
    assert OPEN["text"] in await memoryd.context()


async def test_forgetting_a_turn_removes_what_rests_on_it(each_store, memoryd):
    await say(memoryd, "s1", *REDIS)
    await note(memoryd, DECIDED, OPEN)
    work = (await listed(memoryd))[OPEN["text"]]
    await say(memoryd, "s2", *edit("README.md"))
    await note(memoryd, still_open=[work.id])
    await memoryd.call("forget", id=work.evidence[0])
    assert await memoryd.rows("memory", "text") == [DECIDED["text"]]


async def test_notes_wait_for_a_reply_that_has_not_been_captured(each_store, memoryd):
    async with memoryd.runtime.store.write():  # The prompt is answered before it is stored.
        await ask(memoryd, REDIS[0])
    invented = {"kind": "done", "text": "The job queue is in `jobs/worker.py`."}
    reply = await use(memoryd, "note", notes=[DONE, OPEN, invented])
    assert reply.count("held") == 3
    memoryd.clock.now += 5
    await send(memoryd, "Stop", last_assistant_message=REDIS[-1][0])
    await memoryd.wait()
    assert set(await listed(memoryd)) == {DONE["text"], OPEN["text"]}
    assert "Agent:" not in await memoryd.context()


async def test_the_tool_reads_the_transcript_that_no_hook_has_seen_grow(memoryd, tmp_path):
    def record(kind, content):
        memoryd.clock.now += 1
        place = {"sessionId": "s1", "cwd": "/gone/shop", "timestamp": memoryd.clock.now * 1000}
        row = {
            "type": kind,
            "uuid": str(memoryd.clock.now),
            "message": {"role": kind, "content": content},
        }
        with transcript.open("a") as file:
            file.write(json.dumps(row | place) + "\n")

    transcript = tmp_path / "s1.jsonl"
    record("user", REDIS[0])
    await ask(memoryd, REDIS[0], transcript_path=str(transcript))
    record("assistant", REDIS[-1][0])
    assert "added m" in await use(memoryd, "note", notes=[DONE])


async def test_a_secret_in_a_note_is_redacted(memoryd):
    secret = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    await say(memoryd, "s1", f"Deploy the job queue with the token {secret}", agent("Deployed."))
    await note(memoryd, {"kind": "done", "text": f"Deployed the job queue with {secret}"})
    assert [secret in text for text in await listed(memoryd)] == [False]


async def test_with_no_session_the_tool_says_so(memoryd):
    assert "captured no session" in await use(memoryd, "note", notes=[DONE])


async def test_the_agent_is_asked_as_it_starts_and_seldom_reminded(memoryd):
    assert "`note`" in await send(memoryd, "SessionStart", source="startup")
    assert "`note`" not in await send(memoryd, "SubagentStart", agent_id="a1")
    edits = [each for number in range(12) for each in edit(f"src/part_{number}.py")]
    await say(memoryd, "s1", *edits[:-2], agent="claude-code")
    assert await ask(memoryd, "go on") == ""
    await say(memoryd, "s1", *edits[-2:], agent="claude-code")
    async with memoryd.runtime.store.write():  # Once, even if that cannot be recorded yet.
        assert "`note`" in await ask(memoryd, "go on")
        assert await ask(memoryd, "go on") == ""
    await memoryd.wait()
    assert await ask(memoryd, "go on") == ""
    assert await send(memoryd, "Stop") == ""


async def test_asking_can_be_turned_off(tmp_path):
    async with serve(tmp_path, notes={"ask_agent": False}) as memoryd:
        assert await send(memoryd, "SessionStart", source="startup") == ""


def test_the_tools_schema_has_no_reference_or_union():
    [tool] = [each for each in describe_tools() if each["name"] == "note"]
    schema = json.dumps(tool["inputSchema"])
    assert '"replaces"' in schema
    assert not any(word in schema for word in ("$ref", "anyOf", "null"))


def test_a_person_keeps_notes_from_the_command_line(cli):
    def notes(*args):
        return cli("notes", *args).stdout

    notes("add", "trap", "The sandbox resets on Mondays.", "--project", "shop")
    notes("replace", "m1", "The sandbox resets on Fridays.")
    assert "replaced by m2" in notes("--project", "shop", "--ended")
    assert notes("undo", "m2") == "m1 is back.\n"
    assert "Mondays" in notes("--project", "shop")
    notes("close", "m1")
    assert "not a standing note" in cli("notes", "close", "m1", check=False).stderr
    assert notes("--project", "shop") == ""


async def test_a_noted_trap_is_given_once_and_a_command_is_about_no_file(memoryd):
    await say(
        memoryd,
        "s1",
        *REDIS[:3],
        *run("pytest -q", "KeyError: 'SHOP_ENV' is not set", failed=True),
        *run("SHOP_ENV=test pytest -q", "4 passed in 0.2s"),
        agent("The tests pass."),
    )
    assert "It passed as" in block(await memoryd.context(), "traps")
    trap = {"kind": "trap", "text": "pytest fails with KeyError unless SHOP_ENV=test is set."}
    command = {"kind": "command", "text": "Test with `SHOP_ENV=test pytest -q`."}
    await note(memoryd, trap, command)
    [given] = block(await memoryd.context(), "traps").strip().splitlines()
    assert trap["text"] in given
    assert (await listed(memoryd))[command["text"]].paths == []


@pytest.mark.parametrize(
    ("typed", "result"),
    [
        ("Don't run the slow tests this time.", "suggested"),
        ("For now, don't run the slow tests.", "suggested"),
        ("That took an hour today, so never run the slow tests.", "added"),
    ],
)
async def test_a_writer_cannot_make_an_order_last_by_dropping_its_limit(memoryd, typed, result):
    await say(memoryd, "s1", typed, agent("Understood."))
    rule = {"kind": "rule", "text": "Don't run the slow tests.", "lasts": True}
    assert result in await note(memoryd, rule)
    assert ("slow tests" in block(await memoryd.context(), "inherited-rules")) == (
        result == "added"
    )
