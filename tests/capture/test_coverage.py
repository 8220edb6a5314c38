"""A reader that passes over most of a file says so."""

import pytest

from memoryd.doctor.capture import missed_session
from tests.capture.histories import (
    START,
    claude,
    codex_head,
    codex_says,
    gemini,
    gemini_head,
    take,
    write,
)

LONG = "The cranes were all oiled and painted. " * 200
HELLO = claude(1, "user", "Hello there")
FILES = {
    "a new kind of record": ([HELLO, {"type": "reply", "sessionId": "s", "body": LONG}], True),
    "a new kind of block": ([HELLO, claude(2, "assistant", [{"type": "prose", "v": LONG}])], True),
    "a document": ([gemini_head("s") | {"messages": [gemini(1, "model", LONG)]}], True),
    "thoughts": ([HELLO, claude(2, "assistant", [{"type": "thinking", "thinking": LONG}])], False),
    "instructions": (
        [codex_head(0, "s"), codex_says(1, "user", f"# AGENTS.md instructions\n{LONG}")],
        False,
    ),
    "injected text": ([HELLO, claude(2, "user", LONG, isMeta=True)], False),
}


@pytest.mark.parametrize(("records", "told"), FILES.values(), ids=FILES)
async def test_import_and_doctor_tell_of_text_that_was_not_understood(
    memoryd, tmp_path, records, told
):
    file = write(tmp_path / "logs/s.jsonl", *records)
    report = await take(memoryd, file)
    assert [str(file) in warning for warning in report.warnings] == [True] * told
    assert not report.unreadable
    runtime = memoryd.runtime
    finding = await missed_session(
        runtime.store.read, file, runtime.settings, START.timestamp() + 999
    )
    assert ("not understood" in (finding or "")) == told


async def test_a_history_whose_prompts_are_not_found_is_told_of(memoryd, tmp_path):
    file = tmp_path / ".aider.chat.history.md"
    file.write_text(f"# aider chat started at 2026-03-01 08:00:00\n\n:: Oil them\n\n{LONG}\n")
    [warning] = (await take(memoryd, file)).warnings
    assert "most of its text was not understood" in warning
