"""A store from release 0.1.0 doubles and revives nothing when it imports the same files again.

That release made `imported-by-0.1.0.db.gz`. It imported what `write_histories` writes, forgot each
turn that holds "Heronworks" and then the session `gone`, and took a backup.
"""

import gzip
from pathlib import Path

import pytest

from tests.capture.histories import (
    REJECTED,
    OpenCode,
    at,
    claude,
    claude_call,
    codex,
    codex_head,
    codex_says,
    codex_script,
    command,
    gemini,
    gemini_head,
    pi,
    pi_head,
    stored,
    take,
    write,
)
from tests.support.service import serve

STORE = Path(__file__).parents[1] / "fixtures/imported-by-0.1.0.db.gz"
SECRET = "Bill Heronworks."


def claude_history(session):
    def rejected(n, words):
        text = f"{REJECTED} To tell you how to proceed, the user said:\n{words}"
        return claude_call(n, "Bash", {"command": "npm i"}, text, is_error=True)

    records = claude(1, "user", SECRET), *rejected(2, "use pnpm"), *rejected(4, SECRET)
    # Real ids are long, which is how a copy of a forgotten result is known.
    return [r | {"sessionId": session, "uuid": r["uuid"].ljust(36, "0")} for r in records]


def codex_history(start, step):
    said = (
        ("user", SECRET),
        ("assistant", "\x1b[1mBilled\x1b[0m."),
        ("user", "yes"),
        ("user", "yes"),
    )
    return [codex_says(start + step * n, *each) for n, each in enumerate(said)]


def write_histories(folder):
    write(folder / "claude.jsonl", *claude_history("claude"))
    queued = {
        "type": "queue-operation",
        "sessionId": "gone",
        "timestamp": at(11),
        "content": SECRET,
    }
    write(
        folder / "gone.jsonl",
        claude(10, "user", "Hello", "gone"),
        queued | {"operation": "enqueue"},
        queued | {"operation": "remove"},
        claude(12, "assistant", "Hello to you", "gone"),
    )
    write(
        folder / "codex-1.jsonl",
        codex_head(0, "codex"),
        *codex_history(1, 1),
        *codex_script(10, command("make", "No rule", 2), output="No rule"),
        *codex_script(20, command("cat bill", SECRET, 0), output=SECRET),
    )
    # That release took this file's second turn for the first file's.
    lost = codex(51, "turn_context"), codex_says(52, "user", "Lost until now.")
    write(folder / "codex-2.jsonl", codex_head(50, "codex"), *lost)
    head = codex_head(100, "fork", forked_from_id="codex"), codex_head(100, "codex")
    write(folder / "codex-3.jsonl", *head, *codex_history(100, 0), codex_says(200, "user", "Fork."))
    head = codex_head(0, "review", source={"subagent": "review"}, parent_thread_id="codex")
    write(folder / "review.jsonl", head, codex_says(1, "user", "Review it."))
    history = pi(1, "user", SECRET), pi(2, "assistant", "Pi billed.")
    write(folder / "pi.jsonl", pi_head(0, "pi"), *history)
    write(folder / "pi-branch.jsonl", pi_head(9, "branch", parentSession="pi.jsonl"), *history)
    write(folder / "chats/a/sub.jsonl", gemini_head("sub", "subagent"), gemini(1, "user", "Look."))
    db = OpenCode(folder / "opencode.db")
    for session, began in ("opencode", 0), ("opencode-fork", 100):
        db.session(session, began)
        db.says(session, 1, "user", SECRET)
        db.says(session, 2, "assistant", "OpenCode billed.")


@pytest.fixture
async def upgraded(tmp_path):
    (tmp_path / "memory.db").write_bytes(gzip.decompress(STORE.read_bytes()))
    write_histories(tmp_path / "logs")
    store = {"url": f"sqlite:///{tmp_path}/memory.db"}
    async with serve(tmp_path / "home", mode="write", store=store) as memoryd:
        yield memoryd


async def test_the_same_files_add_only_what_was_lost(upgraded, tmp_path):
    before = await stored(upgraded)
    assert "Fork." in before
    for _ in range(2):
        await take(upgraded, tmp_path / "logs")
        assert await stored(upgraded) == [*before, "Lost until now."]
    authors = dict(await stored(upgraded, "text", "author"))
    assert [authors[text] for text in ("Fork.", "Review it.", "Look.")] == [
        "person",
        *["agent"] * 2,
    ]


async def test_a_later_fork_brings_nothing_back(upgraded, tmp_path):
    head = codex_head(300, "later", forked_from_id="codex"), codex_head(300, "codex")
    write(tmp_path / "forks/codex.jsonl", *head, *codex_history(300, 0))
    write(tmp_path / "forks/claude.jsonl", *claude_history("later"))
    before = await stored(upgraded)
    await take(upgraded, tmp_path / "forks")
    assert await stored(upgraded) == before
