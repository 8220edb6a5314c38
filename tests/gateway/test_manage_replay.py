"""Real sessions, joined into one that is four times the model's window."""

import json
from itertools import pairwise

import pytest

from tests.support.conversation import Conversation
from tests.support.upstream import Reply, upstream_server

WINDOW = 100_000
LENGTH = 400_000


def _text(content):
    if isinstance(content, str):
        return content.strip()
    return "\n".join(block["text"] for block in content if block["type"] == "text").strip()


def _steps(path):
    """A transcript's prompts as texts, and each reply with the results of its calls."""
    records = [json.loads(line) for line in path.read_text().splitlines()]
    messages = [r["message"] for r in records if r["type"] in ("user", "assistant")]
    blocks = [b for m in messages if isinstance(m["content"], list) for b in m["content"]]
    outputs = {b["tool_use_id"]: _text(b["content"]) for b in blocks if b["type"] == "tool_result"}
    reply = Reply(thinking="")
    for message in messages:
        content = message["content"]
        if message["role"] == "assistant":
            reply.text += _text(content)
            reply.thinking += "".join(block.get("thinking", "") for block in content)
            reply.calls += [
                (b["id"], b["name"], b["input"]) for b in content if b.get("id") in outputs
            ]
            continue
        if reply.text or reply.calls:
            yield reply, [(call[0], outputs[call[0]]) for call in reply.calls]
            reply = Reply(thinking="")
        if prompt := _text(content):
            yield prompt


@pytest.mark.timeout(600)  # Hundreds of long requests, which a busy machine slows tenfold.
def test_a_real_transcript_runs_to_four_times_the_window(
    shared_data, start_daemon, record_property
):
    # No one transcript is long enough, so the longest follow one another.
    paths = (shared_data / "transcripts" / "claude-code").glob("*/*.jsonl")
    steps = (s for p in sorted(paths, key=lambda p: -p.stat().st_size) for s in _steps(p))
    with upstream_server(strict=True, window=WINDOW) as upstream:
        daemon = start_daemon(
            MEMORYD_GATEWAY__MODE="manage",
            MEMORYD_GATEWAY__WINDOW_TOKENS=WINDOW,
            MEMORYD_GATEWAY__ANTHROPIC_URL=upstream.url,
            MEMORYD_GATEWAY__OPENAI_URL=upstream.url,
        )
        daemon.api("workers/pause", {"worker": "encoding"})
        talk, length, restarted_at = Conversation(daemon), 0, None
        while length < LENGTH:
            step = next(steps)
            if isinstance(step, str):
                talk.say(step)
                continue
            if talk.history[-1]["role"] == "assistant":
                talk.say("Go on.")
            if restarted_at is None and length > LENGTH // 2:
                daemon.stop()
                daemon.start().api("workers/pause", {"worker": "encoding"})
                restarted_at = len(upstream.requests)
            reply, results = step
            upstream.script = [reply]
            talk.send()
            length = len(talk.data) // 4
            upstream.requests[-1].body = upstream.requests[-1].data = None  # Hundreds of these.
            if results:
                talk.give(*results)

    assert upstream.rejections == []
    extended = [after.extends(before) for before, after in pairwise(upstream.requests)]
    record_property("extended", f"{sum(extended)} of {len(extended)}")
    assert sum(extended) >= 0.95 * len(extended)
    assert extended[restarted_at - 1]
