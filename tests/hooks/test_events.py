"""What the service captures from each event, and what it answers."""

import json

import pytest

from tests.support.service import serve
from tests.support.sessions import ask, send

DATABASE = "We use PostgreSQL 16"
NOTES = [
    DATABASE,
    "Deploys go out through GitHub Actions on every tag",
    "Invoices are rendered as PDF with WeasyPrint",
    "The user prefers tabs over spaces",
    "Dependencies are managed with uv",
    "Sessions expire after 30 minutes",
]
SOLVED = "`pytest -x`: ModuleNotFoundError: No module named 'yaml'\nFix: pip install pyyaml"


@pytest.fixture
async def memoryd(tmp_path):
    async with serve(tmp_path / "home") as running:
        yield running


async def hold(memoryd, *notes, **fields):
    ids = [(await memoryd.remember(note, "global", **fields)).id for note in notes]
    await memoryd.wait()
    return ids


async def test_a_prompt_gets_a_relevant_memory_once_in_each_session(memoryd):
    await hold(memoryd, *NOTES)
    for prompt in ("continue", "rename the login button", "who won the tennis?"):
        assert await ask(memoryd, prompt) == ""
    answer = await ask(memoryd, "which database do we use?")
    assert [note for note in NOTES if note in answer] == [DATABASE]
    assert await ask(memoryd, "which database do we use?") == ""
    assert DATABASE in await ask(memoryd, "which database do we use?", session_id="s2")


async def test_a_paraphrase_is_enough(memoryd):
    await hold(memoryd, *NOTES)
    asked = {"what DB are we on?": [DATABASE], "the billing document looks broken": [NOTES[2]]}
    for prompt, expected in (asked | {"which font do we use?": []}).items():
        answer = await ask(memoryd, prompt, session_id=prompt)
        assert [note for note in NOTES if note in answer] == expected


async def test_a_compaction_resets_what_was_shown(memoryd):
    await send(memoryd, "SessionStart", source="startup")
    [memory] = await hold(memoryd, DATABASE)
    assert DATABASE in await ask(memoryd, "Upgrade PostgreSQL")
    crowd = [f"Queue {n} is drained by worker {n * 7} at night" for n in range(40)]
    await hold(memoryd, *crowd, importance=1)
    assert DATABASE not in await send(memoryd, "SessionStart", source="compact")
    assert DATABASE in await ask(memoryd, "Upgrade PostgreSQL")
    await memoryd.call("feedback", id=memory, verdict="wrong")
    assert await ask(memoryd, "Upgrade PostgreSQL", session_id="s2") == ""


async def test_what_opened_the_session_is_not_repeated(memoryd):
    await hold(memoryd, DATABASE)
    assert DATABASE in await send(memoryd, "SessionStart", source="resume")
    assert await ask(memoryd, "Upgrade PostgreSQL") == ""


async def test_history_returns_after_a_compaction(memoryd):
    await ask(memoryd, "Speed up the nightly report")
    decision = "We decided to split src/report.py in two because the nightly job was slow."
    assert await send(memoryd, "Stop", last_assistant_message=decision) == ""
    await memoryd.wait()
    assert "<session-history>" not in await send(memoryd, "SessionStart", source="startup")
    history = (await send(memoryd, "SessionStart", source="compact")).partition("<session-history>")
    assert "src/report.py" in history[2]


async def test_context_stays_within_each_cap(memoryd):
    rules = [f"{n}: " + "常にテストを書く🧪🧪 " * 30 for n in range(40)]
    await hold(memoryd, *rules[:20], reflection_kind="inherit")
    await hold(memoryd, *rules[20:])
    assert 3000 < len((await send(memoryd, "SessionStart", "codex")).encode()) <= 10_000
    assert 3000 < len((await send(memoryd, "SessionStart")).encode("utf-16-le")) / 2 <= 10_000


async def test_a_failure_gets_the_fix_for_that_very_error(memoryd):
    await hold(memoryd, SOLVED, type="error")
    same = "Exit code 1\n  import yaml\nModuleNotFoundError: No module named 'yaml'"
    assert "pip install pyyaml" in await send(memoryd, "PostToolUseFailure", error=same)
    assert "pip install pyyaml" in await send(memoryd, "PostToolUse", "codex", tool_response=same)
    assert await send(memoryd, "PostToolUseFailure", error=same.replace("yaml", "toml")) == ""
    read = same.replace("Exit code 1", "Exit code: 0")
    assert await send(memoryd, "PostToolUse", "codex", tool_response=read) == ""


async def test_compaction_is_never_blocked_and_a_turn_is_stored_once(memoryd, tmp_path):
    transcript = tmp_path / "s1.jsonl"
    assert await send(memoryd, "PreCompact", transcript_path=str(transcript)) == ""
    said = [("user", "Rename the orders table"), ("assistant", "Renamed it."), ("user", "Thanks")]
    await ask(memoryd, said[0][1])
    await send(memoryd, "Stop", last_assistant_message=said[1][1])
    place = {"sessionId": "s1", "cwd": "/gone/shop", "timestamp": "2026-06-01T12:00:00Z"}
    records = [
        place | {"type": role, "uuid": f"u{n}", "message": {"role": role, "content": text}}
        for n, (role, text) in enumerate(said)
    ]
    transcript.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert await send(memoryd, "PreCompact", transcript_path=str(transcript)) == ""
    await memoryd.wait()
    assert await memoryd.rows("turn", "text") == [text for _, text in said]
