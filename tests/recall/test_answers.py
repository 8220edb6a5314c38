"""What a person or an agent reads after asking: the answer first, once, and marked if it ended."""

from pathlib import Path

import pytest

from memoryd.cli.hits import print_hits
from memoryd.mcp.tools import Tools
from tests.support.service import serve, turn
from tests.support.sessions import agent, edit, run, say

REDIS = "Use Redis for the job queue, for delayed retries."
POSTGRES = "The job queue is a Postgres table."
EXAMPLE = Path(__file__).parents[2] / "examples/submodule.jsonl"


@pytest.fixture
async def memoryd(tmp_path):
    async with serve(tmp_path) as running:
        yield running


async def asked(memoryd, query, **fields):
    return await memoryd.call("recall", query=query, project="shop", **fields)


async def use(memoryd, tool, **arguments):
    result = await Tools(memoryd.owner.call, lambda: "shop").run(tool, arguments)
    return result["content"][0]["text"]


async def change(memoryd, action, **fields):
    return (await memoryd.call("change_note", action=action, project="shop", **fields)).id


def test_the_readmes_question_gets_its_cause_first_and_once(cli):
    cli("import", EXAMPLE)
    cli("wait")
    hits = cli("recall", "-p", "shop", "why did the submodule fail to clone?").stdout
    cause = "The submodule failed to clone because"
    assert hits.split("\n")[1].startswith(cause)
    assert hits.count(cause) == 1
    assert hits.count("  work log\n") <= 1
    assert all(len(hit.split("\n", 1)[1].split()) > 1 for hit in hits.split("\n\n") if "\n" in hit)
    whole, _, weak = hits.partition("Weaker matches")
    assert "known_hosts" not in whole
    assert "cat .gitmodules" in weak
    assert ("  shop  rule  " in whole, "reflection" in hits) == (True, False)
    assert "  rule  " in cli("memories", "-p", "shop").stdout.replace("\t", "  ")
    assert '"reflection:Inherit"' in cli("memories", "-p", "shop", "--json").stdout
    assert "known_hosts" in cli("recall", "-p", "shop", "known_hosts").stdout.split("Weaker")[0]


async def test_the_passages_of_a_turn_are_printed_under_one_heading(memoryd, capsys):
    parts = [f"The pager's step {n} " + f"reads block {n} of the ledger. " * 14 for n in range(3)]
    await say(memoryd, "s1", agent("\n\n".join(parts)))
    reply = await asked(memoryd, "pager step", kinds=["turn"])
    assert len(reply.hits) > 1
    print_hits(reply.model_dump(mode="json"), everywhere=False, explain=False)
    printed = capsys.readouterr().out
    assert printed.count("  shop  agent\n") == 1
    assert all(hit.text.rstrip() in printed for hit in reply.hits)


async def test_what_is_open_is_the_open_work_or_is_said_to_be_nothing(memoryd):
    styled = edit("site.css", "details {", "details:not([open]) { margin: 1em }")
    await say(memoryd, "s1", "Add a margin when the details are not open", *styled)
    nothing = await asked(memoryd, "what is still open?")
    assert (nothing.hits, nothing.remark) == ([], "No open work is on record.")

    await say(memoryd, "s2", "Fix the footer", agent("To do: the footer needs a dark theme."))
    await change(memoryd, "add", kind="open", text="Refunds still need a receipt email.")
    done = await change(memoryd, "add", kind="open", text="The cart badge is missing.")
    await change(memoryd, "close", id=done)
    note, loose_end = await memoryd.recall("what is still open?")
    assert "receipt email" in note.text
    assert ("dark theme" in loose_end.text, loose_end.label) == (True, "open work")


async def test_a_reason_that_was_never_given_is_said_to_be_missing(memoryd):
    await say(
        memoryd,
        "s1",
        "Which folder does the picker take?",
        *run("cat picker.py", "from textual.app import App"),
        agent("It will choose the folder with the shortest path."),
        agent("We cache with SQLite because it needs no server."),
    )
    reply = await asked(memoryd, "why did we choose Textual?")
    assert "may not be on record" in reply.remark
    assert "textual" in reply.hits[0].text
    assert (await use(memoryd, "recall", query="why did we choose Textual?")).startswith("No hit")
    reply = await asked(memoryd, "why did we choose SQLite?")
    assert (reply.remark, "needs no server" in reply.hits[0].text) == (None, True)


async def test_a_stretch_of_time_gives_what_each_session_did(each_store, memoryd):
    for subject in "tax", "discount", "shipping":
        memoryd.clock.now += 3600
        await say(
            memoryd,
            subject,
            f"Add the {subject} to the cart totals",
            *edit(f"src/{subject}.py"),
            agent(f"Perfect! I added the {subject} to the cart totals in `src/{subject}.py`."),
        )
    noted = "Cart totals include shipping, in `src/shipping.py`."
    await use(memoryd, "note", notes=[{"kind": "done", "text": noted}])
    question = "what did I do between 30 May 2026 and 2 June 2026?"
    hits = await memoryd.recall(question, limit=3)
    assert [hit.session for hit in hits] == ["shipping", "discount", "tax"]
    assert (hits[0].text, hits[0].label, hits[0].writer) == (noted, "done", "agent")
    assert hits[0].sources
    assert hits[1].text.startswith("I added the discount")
    assert "2 of 3 sessions" in (await asked(memoryd, question, limit=2)).remark


async def test_a_root_cause_comes_before_the_prompt_and_the_theory_that_failed(memoryd):
    await say(
        memoryd,
        "s1",
        "The invoice export drops the last row. What is the root cause?",
        *edit("export.py"),
        agent("The root cause: the invoice export drops the last row because it never flushes."),
        "That didn't help",
        *edit("pager.py"),
        agent("The pager stopped one short because of an off-by-one, so the export lost a row."),
    )
    hits = await memoryd.recall("what was the root cause of the export dropping the last row?")
    assert "off-by-one" in hits[0].text
    [theory] = [hit for hit in hits if "never flushes" in hit.text]
    assert (theory.ended, theory.ended_by) == ("abandoned", hits[0].id)


@pytest.mark.parametrize(
    ("later", "session", "denies"),
    [
        ("Then it isn't the pool. The DNS lookup of the OAuth host times out.", "s1", True),
        ("My earlier theory was wrong: Redis has nothing to do with it. DNS is slow.", "s1", True),
        ("The pool was a red herring. The login page waits for DNS.", "s2", True),
        ("The font is not the problem, so I left it.", "s1", False),
        ("I made the Redis pool larger.", "s1", False),
    ],
)
async def test_an_explanation_follows_what_took_it_back(memoryd, later, session, denies):
    theory = "The login page hangs because the Redis pool is exhausted."
    await say(memoryd, "s1", "Look at the login page", agent(theory))
    memoryd.clock.now += 3600
    await memoryd.add(turn(9, later, "assistant", session=session))
    await memoryd.wait()
    first, second, *_ = await memoryd.recall("why does the login page hang?", kinds=["turn"])
    if denies:
        assert (first.text, second.text, second.newer) == (later, theory, [first.id])
        await memoryd.call("feedback", id=first.id, verdict="wrong")
        first, *_ = await memoryd.recall("why does the login page hang?", kinds=["turn"])
    assert (first.text, first.newer) == (theory, [])


async def test_what_was_marked_wrong_neither_leads_nor_casts_doubt(each_store, memoryd):
    right = await memoryd.remember("The staging port is 5432")
    memoryd.clock.now += 60
    wrong = await memoryd.remember("The staging port is 5433")
    await memoryd.call("feedback", id=wrong.id, verdict="wrong")
    marks = [(hit.id, hit.newer, hit.doubted) for hit in await memoryd.recall("staging port")]
    assert marks == [(right.id, [], False), (wrong.id, [], True)]
    await memoryd.call("feedback", id=wrong.id, verdict="helpful")
    marks = [(hit.id, hit.newer, hit.doubted) for hit in await memoryd.recall("staging port")]
    assert marks == [(wrong.id, [], False), (right.id, [wrong.id], False)]

    said = "The export is slow because it has no index.", "The export reads each row twice."
    await say(memoryd, "s1", *map(agent, said))
    theory, *_ = await memoryd.recall("why is the export slow?", kinds=["turn"])
    await memoryd.call("feedback", id=theory.id, verdict="wrong")
    hits = await memoryd.recall("why is the export slow?", kinds=["turn"])
    assert [(hit.text, hit.doubted) for hit in hits] == [(said[1], False), (said[0], True)]


async def test_a_question_that_was_asked_before_is_not_its_own_answer(memoryd):
    await say(memoryd, "s0", agent("Ops does the certificate renewal each March."))
    for n, question in enumerate(["Who renews the certificate?", "who renews our certificate?"]):
        await say(memoryd, f"asking{n}", question, agent("I do not know."))
    [hit] = await memoryd.recall("Who renews the certificate?", limit=1)
    assert "each March" in hit.text


async def test_an_ended_note_is_found_marked_and_after_its_correction(each_store, memoryd, capsys):
    old = await change(memoryd, "add", kind="decision", text=REDIS)
    between = await change(memoryd, "replace", id=old, text="The job queue is on RabbitMQ.")
    new = await change(memoryd, "replace", id=between, text=POSTGRES)
    closed = await change(memoryd, "add", kind="open", text="Avatars are not resized yet.")
    await change(memoryd, "close", id=closed)
    for _ in range(2):
        await memoryd.wait()
        reply = await asked(memoryd, "Redis delayed retries")
        marks = [(hit.id, hit.ended, hit.ended_by) for hit in reply.hits[:2]]
        assert marks == [(new, None, None), (old, "replaced", new)]
        assert (await memoryd.recall("avatars"))[0].ended == "closed"
        assert not await memoryd.recall("are avatars resized?", strict=True)
        assert (await memoryd.call("reindex")).corrected == 0
    assert f"replaced by {new}" in await use(memoryd, "recall", query="Redis delayed retries")
    print_hits(reply.model_dump(mode="json"), everywhere=False, explain=False)
    assert f"No longer stands: replaced by {new}.\n{REDIS}" in capsys.readouterr().out

    await memoryd.call("undo_note", id=closed)
    await memoryd.wait()
    assert [hit.ended for hit in await memoryd.recall("avatars") if hit.id == closed] == [None]


async def test_a_memory_that_remember_replaced_leaves_recall(memoryd):
    old = await memoryd.remember(REDIS, type="decision")
    new = await memoryd.remember(POSTGRES, type="decision", replaces=old.id)
    await memoryd.call("reindex")
    assert [hit.id for hit in await memoryd.recall("job queue")] == [new.id]


async def test_a_turn_follows_the_memory_that_corrects_it(memoryd):
    await memoryd.add(turn(1, "I set the upload timeout to 30 s in config/app.toml.", "assistant"))
    old = await memoryd.remember("upload timeout is 30 s")
    new = await memoryd.remember("upload timeout is 90 s", replaces=old.id)
    await memoryd.wait()
    first, second, *_ = await memoryd.recall("config/app.toml")
    assert (first.id, second.newer) == (new.id, [new.id])


async def test_a_commit_is_found_by_any_start_of_its_hash(each_store, memoryd):
    hashes = {"pager": "311624273bfd1d338d0038ec42650644781f9c58", "tide": "dead5fe"}
    for name, whole in hashes.items():
        await say(memoryd, name, *run("git log -1", f"{whole} Fix the {name}"))
    await memoryd.add(turn(1, "311624273bfd1d33 Elsewhere", project="blog"))
    for query in "3116", "3116242", "311624273B", "what was in commit 31162?":
        hits = await memoryd.recall(query)
        assert (hits[0].session, {hit.project for hit in hits}) == ("pager", {"shop"}), query
    for query in "dead", "dead5fe0a1b2c3d4e5f60718293a4b5c6d7e8f90":
        assert (await memoryd.recall(query))[0].session == "tide"
    assert not await memoryd.recall("3116", session="tide")


async def test_a_session_is_found_by_its_id_or_its_name(each_store, memoryd):
    wanted = "d703a1a9-1111-4000-8000-00000000000a"
    await say(memoryd, "other", "Look at session d703a1a9 and tell me what it did")
    name = "Named the session: puffin-rollout", {"speaker": "title", "author": "harness"}
    await say(memoryd, wanted, "Round the invoice totals", name)
    for query in "d703a1a9", wanted, "puffin-rollout":
        assert [s.id for s in (await memoryd.call("sessions", query=query)).sessions] == [wanted]
    assert (await memoryd.call("session", session="Puffin-Rollout")).session.id == wanted


async def test_a_title_is_the_first_request_that_reads_as_one(memoryd):
    await say(
        memoryd,
        "code",
        "slugify('one two three four five six'",
        "Limit a slug to five words",
        *edit("slug.py"),
        agent("I limited each slug to five words."),
        "Always commit the work when the tests pass, and push the branch",
    )
    plan = "Implement the following plan:\n\n# Retry the failed webhooks\n\nGo."
    await say(memoryd, "plan", plan, *edit("webhooks.py"))
    await say(memoryd, "vague", "I found a bug. The badge counts twice.", *edit("badge.py"))
    assert [session.title for session in (await memoryd.call("sessions")).sessions] == [
        "I found a bug. The badge counts twice",
        "Retry the failed webhooks",
        "Limit a slug to five words",
    ]
