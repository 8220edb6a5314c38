"""Questions about work: the last session, commands, traps, fixes, and a file's story."""

import json
from datetime import datetime, timedelta
from itertools import count

import pytest

from tests.support.service import serve, turn


class Transcript:
    """Builds a session's turns, a minute apart."""

    def __init__(self, session, day, project="shop"):
        self.place = {"session": session, "project": project}
        self.start, self.numbers, self.turns = datetime.fromisoformat(day), count(), []

    def add(self, text, role, **fields):
        n = next(self.numbers)
        self.turns.append(
            turn(n, text, role, at=self.start + timedelta(minutes=n), **self.place, **fields)
        )
        return self

    def ask(self, text):
        return self.add(text, "user")

    def say(self, text):
        return self.add(text, "assistant")

    def use(self, tool, argument, output, failed=False):
        call = {"tool": tool, "call_id": f"call{len(self.turns)}"}
        return self.add(argument, "tool", form="call", **call).add(
            output, "tool", failed=failed, **call
        )

    def run(self, command, output="ok", failed=False):
        return self.use("Bash", command, output, failed)

    def edit(self, path, new="pass"):
        return self.use("Edit", f"{path}\nnew_string: {new}", "The file has been updated.")


MYPY_ERROR = 'src/cart.py:9: error: Item "None" has no attribute "total"  [union-attr]'
HISTORY = [
    *Transcript("carts", "2026-05-04T09:00")
    .ask("Add discount codes to the cart")
    .edit("src/cart.py")
    .run("uv run mypy src", MYPY_ERROR, failed=True)
    .say("To fix the mypy error I will try clearing the cache.")
    .edit("mypy.ini", "incremental = False")
    .run("uv run mypy src", MYPY_ERROR, failed=True)
    .say("The mypy error is still there. Another fix for the mypy error may be a newer stub.")
    .edit("src/cart.py", "basket = find_basket(user) or EMPTY_BASKET")
    .run("uv run mypy src", "Success: no issues found in 4 source files")
    .run("uv run pytest", "12 passed in 0.4s")
    .run("git add mypy.ini && git commit -m 'Tune mypy'", "[main 1111aaa] Tune mypy")
    .run("git add src && git commit -m 'Add codes'", "[main 2222bbb] Add discount codes")
    .say("I added discount codes to the cart, and they apply before shipping is charged.")
    .turns,
    *Transcript("timer", "2026-05-20T09:00")
    .ask("Where do we keep the last time that a user was seen?")
    .run("grep -n last src/cart.py src/seen.py", "src/seen.py:3: last_time = now()")
    .say("Now run the tests to see what we did last time:")
    .run("uv run pytest", "12 passed in 0.4s")
    .turns,
    *Transcript("tax", "2026-05-29T09:00")
    .ask("Cart totals must include sales tax")
    .say("I can round it per line or per order. Shall I round per order?")
    .ask("yes, go ahead")
    .edit("src/cart.py")
    .edit("tests/shop_cart.py")
    .run("uv run pytest", "14 passed in 0.4s")
    .say("I added sales tax to the cart totals, rounded once for each order.")
    .turns,
    *Transcript("other", "2026-05-30T09:00", "blog")
    .ask("Add a feed of the newest posts")
    .edit("src/cart.py")
    .run("npm test", "3 passed")
    .say("I added an Atom feed of the twenty newest posts.")
    .turns,
]


@pytest.fixture
async def memoryd(tmp_path):
    async with serve(tmp_path) as running:
        await running.add(*HISTORY)
        await running.wait()
        yield running


async def test_what_a_question_asks_for_leads_in_any_wording(memoryd):
    await memoryd.remember("The sandbox rejects cards on Sundays: use the stub.", type="error")
    await memoryd.remember("Refunds still need a receipt email.", reflection_kind="derive")
    for question, expected in [
        ("what did we do last time?", "rounded once for each order"),
        ("Remind me what I was busy with", "rounded once for each order"),
        ("what got done in the past 5 days?", "rounded once for each order"),
        ("what did we work on on May 4?", "apply before shipping"),
        ("how do I run the tests?", "uv run pytest"),
        ("which command runs the test suite here", "uv run pytest"),
        ("how do we invoke mypy?", "uv run mypy src"),
        ("are there pitfalls that I should know of?", "use the stub"),
        ("what is still unfinished?", "receipt email"),
        ("what was the fix for the mypy error?", "EMPTY_BASKET"),
        ("how did we get rid of union-attr?", "EMPTY_BASKET"),
    ]:
        hits = await memoryd.recall(question)
        assert expected in hits[0].text, question
        assert hits[0].text in (await memoryd.call("show", id=hits[0].id)).item.text
        assert hits[0].score == max(hit.score for hit in hits)
        assert hits[0].score == pytest.approx(sum(hits[0].signals.values()), abs=0.001)
        assert len({(hit.id, hit.text) for hit in hits}) == len(hits)


async def test_what_leads_keeps_to_the_filters_and_to_the_subject(memoryd):
    async def first(question, **filters):
        return (await memoryd.recall(question, **filters))[0]

    last_time = "what did we do last time?"
    assert (await first(last_time, until="2026-05-10")).session == "carts"
    assert (await first(last_time, session="carts")).session == "carts"
    assert (await first(last_time, project=None)).session == "other"
    assert not await memoryd.recall(last_time, project="empty")
    assert all(hit.kind == "memory" for hit in await memoryd.recall(last_time, kinds=["memory"]))
    assert "asked" not in (await first("when was a user last seen?")).signals
    assert "asked" not in (await first("what was the fix for the cart's timezone drift?")).signals


async def test_abandoned_attempts_come_after_all_else(memoryd):
    texts = [
        hit.text
        for hit in await memoryd.recall("what fixed the mypy error?", kinds=["turn"], limit=30)
    ]
    places = {
        word: next(n for n, t in enumerate(texts) if word in t) for word in ("Success", "clearing")
    }
    assert places["Success"] < places["clearing"]


async def test_a_fix_leads_however_few_hits_are_asked_for(memoryd):
    await memoryd.remember("What was the fix for the mypy error?", importance=1)
    await memoryd.wait()
    hits = await memoryd.recall("what was the fix for the mypy error?", limit=1)
    assert "EMPTY_BASKET" in hits[0].text


async def test_a_fix_is_the_answer_that_ended_the_complaints(tmp_path):
    complaints = (
        Transcript("avatar", "2026-05-04T09:00")
        .ask("The avatar upload is broken, it crashes every time")
        .edit("src/avatar.py")
        .say("I fixed the avatar upload by raising the size limit.")
        .ask("It is still broken")
        .edit("src/storage.py")
        .say("The bucket name had a typo, which I corrected.")
        .ask("Thanks, that works")
    )
    async with serve(tmp_path) as memoryd:
        await memoryd.add(*complaints.turns)
        await memoryd.wait()
        assert "typo" in (await memoryd.recall("how did we fix the avatar upload?"))[0].text


async def test_a_file_has_its_story(tmp_path, each_store):
    async with serve(tmp_path) as memoryd:
        await memoryd.add(*HISTORY)

        async def story(file, **fields):
            return await memoryd.call("history", project="shop", file=file, **fields)

        told = [
            (c.session.id, len(c.edits), c.why, c.commit) for c in (await story("cart.py")).changes
        ]
        assert told == [
            ("tax", 1, "Cart totals must include sales tax", None),
            ("carts", 2, "Add discount codes to the cart", "2222bbb Add discount codes"),
        ]
        newest = await story("./src/cart.py", limit=1)
        assert (len(newest.changes), newest.more) == (1, True)
        assert "rounded once" in newest.changes[0].outcome
        for never_edited in "src/seen.py", "lib/cart.py", "/":
            assert not (await story(never_edited)).changes


async def test_a_story_has_the_list_that_an_outcome_promises_and_a_pasted_reason(tmp_path):
    pasted = "KeyError: 'sku'\n" + '  File "src/cart.py", line 9, in total\n' * 60
    said = "I changed the cart totals so that they now:\n\n- Skip lines with no sku\n- Log each one"
    async with serve(tmp_path) as memoryd:
        work = Transcript("sku", "2026-05-04T09:00").ask(pasted).edit("src/cart.py").say(said)
        await memoryd.add(*work.turns)
        [change] = (await memoryd.call("history", project="shop", file="cart.py")).changes
    assert change.why.startswith("KeyError: 'sku'")
    assert "Skip lines with no sku" in change.outcome


def test_history_takes_a_path_from_the_current_folder(cli, tmp_path):
    (tmp_path / "shop/.git").mkdir(parents=True)
    (tmp_path / "shop/.git/HEAD").write_text("ref: refs/heads/main\n")
    (tmp_path / "shop/src").mkdir()
    lines = (json.dumps(each, default=str) for each in HISTORY)
    (tmp_path / "turns.jsonl").write_text("\n".join(lines))
    cli("import", tmp_path / "turns.jsonl")

    told = cli("history", "../src/cart.py", "-p", "shop", cwd=tmp_path / "shop/src").stdout
    assert told.index("sales tax") < told.index("Commit: 2222bbb")
