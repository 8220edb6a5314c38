"""History that an agent copies is stored once, and what was forgotten does not return with it."""

import os

import pytest

from tests.capture.histories import (
    OpenCode,
    claude,
    codex,
    codex_head,
    codex_says,
    hook,
    pi,
    pi_head,
    stored,
    take,
    write,
)
from tests.support.service import serve

ASKED, ANSWERED, LATER = "Quote for Heronworks.", "It comes to 90.", "Try a discount."


def claude_pair(folder):
    def history(session):
        return claude(1, "user", ASKED, session), claude(2, "assistant", ANSWERED, session)

    return (
        write(folder / "a.jsonl", *history("a")),
        write(folder / "b.jsonl", *history("b"), claude(200, "user", LATER, "b")),
    )


def codex_history(n):
    return codex_says(n, "user", ASKED), codex_says(n, "assistant", ANSWERED)


def codex_pair(folder):
    head = codex_head(100, "b", forked_from_id="a"), codex_head(100, "a")
    return (
        write(folder / "a.jsonl", codex_head(0, "a"), *codex_history(1)),
        write(folder / "b.jsonl", *head, *codex_history(100), codex_says(200, "user", LATER)),
    )


def pi_pair(folder):
    history = pi(1, "user", ASKED), pi(2, "assistant", ANSWERED)
    head = pi_head(100, "b", parentSession="/elsewhere/a.jsonl")
    return (
        write(folder / "a.jsonl", pi_head(0, "a"), *history),
        write(folder / "b.jsonl", head, *history, pi(200, "user", LATER)),
    )


def opencode_pair(folder):
    before, after = OpenCode(folder / "opencode-1.db"), OpenCode(folder / "opencode-2.db")
    for db, session, began in (before, "a", 0), (after, "a", 0), (after, "b", 100):
        db.session(session, began)
        db.says(session, 1, "user", ASKED)
        db.says(session, 2, "assistant", ANSWERED)
    after.says("b", 200, "user", LATER)
    return before.path, after.path


def opencode_2_pair(folder):
    parent, fork = OpenCode(folder / "opencode-1.db"), OpenCode(folder / "opencode-2.db")
    for db, session, began, source in (parent, "a", 0, None), (fork, "b", 100, "a"):
        db.session(session, began, "session_v2", fork_of=source)
        db.says_2(session, 1, "user", text=ASKED)
        db.says_2(session, 2, "assistant", content=[{"type": "text", "text": ANSWERED}])
    fork.says_2("b", 200, "user", text=LATER)
    return parent.path, fork.path


each_fork = pytest.mark.parametrize(
    "pair", [claude_pair, codex_pair, pi_pair, opencode_pair, opencode_2_pair]
)


@each_fork
async def test_a_fork_s_history_is_stored_once_where_it_began(memoryd, tmp_path, pair):
    os.utime(pair(tmp_path)[0], (0, 1e9))
    await take(memoryd, tmp_path)
    assert (await take(memoryd, tmp_path)).stored == 0
    assert await stored(memoryd, "session", "text") == [("a", ASKED), ("a", ANSWERED), ("b", LATER)]


@each_fork
async def test_a_fork_that_comes_before_its_parent_doubles_nothing(memoryd, tmp_path, pair):
    for file in reversed(pair(tmp_path)):
        await take(memoryd, file)
        assert await stored(memoryd) == [ASKED, ANSWERED, LATER]


@each_fork
async def test_what_was_forgotten_does_not_return_with_a_fork(memoryd, tmp_path, pair):
    parent, fork = pair(tmp_path)
    await take(memoryd, parent)
    await memoryd.call("forget", id="t1")
    parent.unlink()
    await take(memoryd, fork)
    assert await stored(memoryd) == [ANSWERED, LATER]


async def test_a_fork_of_a_fork_adds_only_its_own_turns(memoryd, tmp_path):
    codex_pair(tmp_path)
    heads = codex_head(300, "c", forked_from_id="b"), codex_head(300, "b"), codex_head(300, "a")
    copied = *codex_history(300), codex_says(300, "user", LATER)
    write(tmp_path / "c.jsonl", *heads, *copied, codex_says(400, "user", ASKED))
    await take(memoryd, tmp_path)
    assert await memoryd.rows("turn", "session") == ["a", "a", "b", "c"]


async def test_a_prompt_sent_as_the_fork_is_made_is_the_fork_s_own(memoryd, tmp_path):
    thread, turn = (f"01900000-000{n}-7000-8000-000000000000" for n in (1, 2))
    own = codex(9, "event_msg", type="task_started", turn_id=turn), codex_says(9, "user", LATER)
    write(tmp_path / "b.jsonl", codex_head(9, thread, forked_from_id="a"), *codex_history(9), *own)
    await take(memoryd, tmp_path)
    assert await memoryd.rows("turn", "session") == ["a", "a", thread]


async def test_the_same_words_and_id_at_another_time_are_no_copy(memoryd, tmp_path):
    write(tmp_path / "a.jsonl", claude(1, "user", ASKED, "a"))
    write(tmp_path / "b.jsonl", claude(50, "user", ASKED, "b", uuid="u1"))
    assert (await take(memoryd, tmp_path)).stored == 2


async def test_a_subagent_does_not_repeat_its_parent_s_history(memoryd, tmp_path):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "a"}}}
    head = codex_head(50, "sub", source=source, subagent_history_start_ordinal=3)
    write(tmp_path / "a.jsonl", codex_head(0, "a"), *codex_history(1))
    write(tmp_path / "sub.jsonl", head, *codex_history(60), codex_says(70, "assistant", "Found."))
    await take(memoryd, tmp_path)
    assert sorted(await stored(memoryd, "session", "text")) == [
        ("a", ANSWERED),
        ("a", ASKED),
        ("a/sub", "Found."),
    ]


async def test_history_that_opencode_2_took_over_is_stored_once(memoryd, tmp_path):
    db = OpenCode(tmp_path / "opencode.db")
    db.session("a", 0)
    db.says("a", 1, "user", ASKED)
    db.session("a", 0, "session_v2")
    db.says_2("a", 1, "user", text=ASKED)
    db.says_2("a", 2, "user", text=LATER)
    await take(memoryd, tmp_path)
    assert await stored(memoryd) == [ASKED, LATER]


@pytest.mark.parametrize(
    ("typed", "recorded"),
    [
        ("/status answers 503 today", "/status answers 503 today"),
        (
            "/review the basket",
            "<command-message>review</command-message><command-args>the basket</command-args>",
        ),
    ],
)
async def test_a_prompt_with_a_slash_is_stored_once_and_whole(memoryd, tmp_path, typed, recorded):
    await hook(memoryd, "UserPromptSubmit", 1, prompt=typed)
    await take(memoryd, write(tmp_path / "s.jsonl", claude(1, "user", recorded)))
    assert await stored(memoryd) == [typed]


async def test_a_folder_inside_a_repository_can_be_excluded(tmp_path):
    (tmp_path / "mono/.git").mkdir(parents=True)
    (tmp_path / "mono/.git/HEAD").write_text("ref: refs/heads/main\n")
    for name, folder in (ASKED, "mono/clients/heron"), (LATER, "mono"):
        record = claude(len(name), "user", name, name, cwd=str(tmp_path / folder))
        write(tmp_path / f"logs/{len(name)}.jsonl", record)
    capture = {"exclude": [str(tmp_path / "mono/clients")]}
    async with serve(tmp_path / "home", mode="write", capture=capture) as memoryd:
        assert (await take(memoryd, tmp_path / "logs")).excluded == 1
        assert await stored(memoryd) == [LATER]
