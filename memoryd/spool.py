"""Events that a hook could not deliver: a private, redacted file each, until a daemon takes them.

The hook imports this, so importing it loads only the standard library.
"""

import json
import os
import time
from contextlib import suppress

from memoryd.text.harness import strip_harness
from memoryd.text.redaction import redact

# The endings of files that a hook wrote, and that a daemon did.
SENT, HELD = ".json", ".held"
# Of a sent event that says nothing which its transcript does not. Only so many of these are kept.
SPARE = f".spare{SENT}"
MAX_EVENTS = 2000
MAX_TEXT_LENGTH = 64_000
_MAX_LABEL_LENGTH = 4000
LABELS = ("hook_event_name", "session_id", "transcript_path", "cwd", "source", "agent_id")
SPEAKERS = {"prompt": "user", "last_assistant_message": "assistant"}


def add(folder: str, envelope: dict[str, str], event: dict[str, object]) -> None:
    """Keep what capture needs of an event. Of those that can be spared, the oldest makes room."""
    if "tool_name" in event:  # A tool event only asks for advice, which is useless later.
        return
    kept = {n: redact(v[:_MAX_LABEL_LENGTH]) for n in LABELS if isinstance(v := event.get(n), str)}
    in_transcript = kept.get("transcript_path") and "root" not in envelope
    for name, role in SPEAKERS.items():
        text = event.get(name)
        # A long text is left to the transcript: truncated, it would be stored as a second turn.
        if isinstance(text, str) and not (in_transcript and len(text) > MAX_TEXT_LENGTH):
            kept[name] = redact(strip_harness(_shorten(text), role, envelope.get("agent")))
    labels = {name: redact(value) for name, value in envelope.items()}
    content = json.dumps({**labels, "spooled_at": time.time(), "event": kept})

    os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    path = f"{folder}/{time.time_ns():020}-{envelope['id']}"
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as draft:
            draft.write(content)
        os.rename(
            path, path + (SPARE if in_transcript or not any(map(kept.get, SPEAKERS)) else SENT)
        )
    finally:
        remove(path)
    for oldest in waiting(folder, (SPARE,))[:-MAX_EVENTS]:
        remove(oldest)


def waiting(folder: str, endings: tuple[str, ...] = (SENT,)) -> list[str]:
    """The events' paths, oldest first."""
    try:
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(endings)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def _shorten(text: str) -> str:
    """Cut between words, since half of a secret would not be recognised."""
    if len(text) <= MAX_TEXT_LENGTH:
        return text
    return text[: max(text.rfind(space, 0, MAX_TEXT_LENGTH) for space in " \n") + 1] + "…"
