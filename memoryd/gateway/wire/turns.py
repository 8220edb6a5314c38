"""The turns in one entry of a history.

Claude Code's transcripts hold Messages entries and Codex's hold Responses items, so their readers
do the work, and a turn has the same text by either route.
"""

import re
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from memoryd.capture.formats.claude_code import ClaudeCodeReader
from memoryd.capture.formats.codex import CodexReader
from memoryd.capture.formats.values import blocks, mapping, mappings, prose, string
from memoryd.gateway.routes import Api, Json
from memoryd.schemas.requests import NewTurn
from memoryd.schemas.settings import Limits
from memoryd.store.sql import digest
from memoryd.text.harness import strip_harness

_UNPLACED = "unplaced"
_PATH, _LIMITS = Path(_UNPLACED), Limits()
# The lead-in with which a client hands the model a summary of the history that it dropped.
_SUMMARY = re.compile(
    r"\s*(?:Another language model started to solve this problem"
    r"|The conversation history before this point was compacted)[^\n]*\n"
)
_COMPACTED = ("compaction", "context_compaction")
_REPLAYED_QUESTION = "What did we do so far?"  # OpenCode puts it before its summary.


class Said(NamedTuple):
    turn: NewTurn
    """It has no project, session or id yet."""
    print: int
    """The same in a reply and in each request that carries it."""

    @property
    def by_model(self) -> bool:
        return self.turn.role == "assistant" or self.turn.form == "call"


def read_entry(api: Api, entry: Json, agent: str) -> list[Said]:
    if entry.get("type") in _COMPACTED:
        return [_compacted(entry)]
    if api == "messages":
        turns = _message_turns(entry, agent)
    else:
        reader = CodexReader(_PATH, _LIMITS, _UNPLACED)
        items = _as_items(entry) if api == "chat" else [entry]
        turns = [turn for item in items for turn in reader.feed({"payload": item}, 1)]
    if agent == "opencode":
        turns = [turn for turn in turns if turn.text != _REPLAYED_QUESTION]
    return [said for turn in turns if (said := _said(_as_summary(turn), agent))]


def _compacted(item: Json) -> Said:
    """The provider's summary has no text to store. It shows that the prompts before it are old."""
    place = {"project": _UNPLACED, "session": _UNPLACED, "source_id": _UNPLACED}
    turn = NewTurn.model_validate(place | {"role": "assistant", "form": "summary", "text": ""})
    return Said(turn, digest(f"summary {string(item.get('encrypted_content'))}"))


def _message_turns(entry: Json, agent: str) -> list[NewTurn]:
    content = blocks(entry.get("content"))
    if agent != "claude-code":  # Its transcripts keep blocks apart. Other clients may join them.
        content = _join_texts(content, "\n" if entry.get("role") == "user" else "")
    record = {"type": entry.get("role"), "uuid": _UNPLACED, "message": {"content": content}}
    turns = ClaudeCodeReader(_PATH, _LIMITS, _UNPLACED).feed(record, 0)
    # A shell command that the user ran has no id here, so it is left to the transcript.
    return [
        t for t in turns if t.role != "tool" or not (t.call_id or _UNPLACED).startswith(_UNPLACED)
    ]


def _join_texts(content: list[Json], separator: str) -> list[Json]:
    joined: list[Json] = []
    for is_text, run in groupby(content, lambda block: block.get("type") == "text"):
        if is_text:
            text = separator.join(string(block.get("text")) for block in run)
            joined.append({"type": "text", "text": text})
        else:
            joined += run
    return joined


def _as_items(message: Json) -> list[Json]:
    """A Chat Completions message as Responses items."""
    if message.get("role") in ("tool", "function"):
        output = {"call_id": message.get("tool_call_id"), "output": prose(message.get("content"))}
        return [{"type": "function_call_output", **output}]
    items = [{"role": message.get("role"), "content": message.get("content")}]
    for call in mappings(message.get("tool_calls")):
        function = mapping(call.get("function") or call.get("custom"))
        items.append(function | {"type": "function_call", "call_id": call.get("id")})
    return items


def _as_summary(turn: NewTurn) -> NewTurn:
    if turn.role != "user" or not (lead_in := _SUMMARY.match(turn.text)):
        return turn
    text = turn.text[lead_in.end() :].strip().removeprefix("<summary>").removesuffix("</summary>")
    return turn.model_copy(update={"role": "assistant", "form": "summary", "text": text.strip()})


def _said(turn: NewTurn, agent: str) -> Said | None:
    if turn.call_id:  # Not its text: clients rewrite arguments and blank out old results.
        return Said(turn, digest(f"{turn.form} {turn.call_id}"))
    words = "".join(strip_harness(turn.text, turn.role, agent).split())
    return Said(turn, digest(f"{turn.role} {words}")) if words else None
