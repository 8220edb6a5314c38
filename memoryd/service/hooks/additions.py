"""What is added during the work: for a prompt, a file about to be edited, or a failed command."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from memoryd.distill.extractors.findings import describes, errors_of, names_file
from memoryd.distill.worklog.tools import edited_paths
from memoryd.recall.briefing.memories import entries, rivals_of, without_repeats
from memoryd.recall.briefing.page import Cited, line
from memoryd.recall.briefing.quotes import best_quote
from memoryd.recall.corrections import find_corrections
from memoryd.schemas.records import Memory, Ref, Session, Turn
from memoryd.schemas.replies import Hit
from memoryd.schemas.requests import HookEvent, ProjectRef, Recall
from memoryd.service.grants import Grant
from memoryd.service.lookup import parse_id, visible_from
from memoryd.service.recall import recall
from memoryd.service.runtime import Runtime
from memoryd.text.harness import strip_harness
from memoryd.text.quoting import defuse, wrap
from memoryd.workers.adoption import embedding

MOST_FOR_A_PROMPT = 3
MOST_QUOTES = 2
MOST_FOR_A_FILE = 3
MOST_FIXES = 2
CANDIDATES = 20
TURNS_READ = 6
LONGEST_QUERY = 2000
# How near a quoted sentence must be to the prompt, by the default model.
LEAST_COSINE = 0.42

_PATH_ARGUMENTS = ("file_path", "filePath", "path", "notebook_path")


@dataclass(frozen=True)
class Reader:
    """The session that is being answered."""

    project: ProjectRef
    session: Session | None
    """None until it has a turn."""
    known: Sequence[Cited]
    """What it has been given and can still see."""

    def has(self, ref: Ref) -> bool:
        return any(cited.ref == ref for cited in self.known)


async def for_prompt(runtime: Runtime, grant: Grant, reader: Reader, prompt: str) -> str:
    """What earlier sessions said about it. For most prompts that is nothing."""
    query = _as_query(runtime, strip_harness(prompt, "user"))
    asked = Recall(
        query=query, project=reader.project, kinds=["memory", "turn"], limit=CANDIDATES, strict=True
    )
    if not (hits := (await recall(runtime, grant, asked)).hits):
        return ""
    tables, own = runtime.store.read, reader.session
    visible_since = await tables.briefing.compacted_at(own.id) if own else 0
    hits = [
        h for h in hits if not (own and h.session == own.name and h.at.timestamp() >= visible_since)
    ]
    # The best few are chosen first, or asking again would bring ever weaker ones.
    memories = (await _trusted(runtime, hits))[:MOST_FOR_A_PROMPT]
    lines = await _memory_lines(runtime, reader, memories)
    if room := min(MOST_FOR_A_PROMPT - len(memories), MOST_QUOTES):
        lines += await _quote_lines(runtime, grant, reader, query, hits, room)
    return _listing("From earlier sessions, on this subject:", lines)


async def for_file(runtime: Runtime, grant: Grant, reader: Reader, event: HookEvent) -> str:
    """The decisions and traps of the files that a call is about to edit."""
    paths = _paths_of(event)[:MOST_FOR_A_FILE]
    projects = await visible_from(runtime, grant, reader.project) if paths else None
    found = []
    for path in paths if projects else ():
        name = path.replace("\\", "/").rpartition("/")[2]
        naming = await runtime.store.read.briefing.naming(projects or (), name, CANDIDATES)
        own = reader.session.id if reader.session else 0
        found += [m for m in naming if names_file(m.text, path) and m.session_id != own]
    lines = await _memory_lines(runtime, reader, without_repeats(found)[:MOST_FOR_A_FILE])
    return _listing("From earlier work on this file:", lines)


async def for_failure(runtime: Runtime, grant: Grant, reader: Reader, event: HookEvent) -> str:
    """A fix is given each time that its error appears, since it was evidently not heeded."""
    errors = await runtime.cpu.run(lambda: errors_of(_command_output(event)))
    query = _as_query(runtime, "\n".join(errors))
    asked = Recall(query=query, project=reader.project, types=["error"], limit=CANDIDATES)
    hits = (await recall(runtime, grant, asked)).hits
    solved = [m for m in await _trusted(runtime, hits) if describes(m.text, errors)]
    return _listing("This error was met before:", entries(solved[:MOST_FIXES], {}))


async def _trusted(runtime: Runtime, hits: list[Hit]) -> list[Memory]:
    ids = [parse_id(hit.id).id for hit in hits if hit.kind == "memory" and not hit.doubted]
    memories = await runtime.store.read.memories.get(ids) if ids else []
    live = [m for m in memories if m.state in ("active", "fading") and m.closed_at is None]
    return sorted(live, key=lambda memory: ids.index(memory.id))


async def _memory_lines(runtime: Runtime, reader: Reader, memories: list[Memory]) -> list[str]:
    new = [memory for memory in memories if not reader.has(Ref("memory", memory.id))]
    return entries(new, await rivals_of(runtime.store.read, new))


async def _quote_lines(
    runtime: Runtime, grant: Grant, reader: Reader, prompt: str, hits: list[Hit], room: int
) -> list[str]:
    turns = await _quotable(runtime, reader, hits)
    embed = embedding(runtime)

    def choose() -> list[tuple[Turn, str]]:
        quotes = [(turn, quote) for turn in turns if (quote := best_quote(turn, prompt))]
        near = [
            (turn, quote)
            for turn, quote in quotes
            if embed is None or float(embed(prompt) @ embed(quote.text)) >= LEAST_COSINE
        ]
        near.sort(key=lambda pair: (-round(pair[1].share, 1), -pair[0].at))
        return [(turn, quote.text) for turn, quote in near[:room]]

    chosen = await asyncio.to_thread(choose) if turns else []
    if not (chosen := [(t, text) for t, text in chosen if not reader.has(Ref("turn", t.id))]):
        return []
    projects = await visible_from(runtime, grant, reader.project) or ()
    corrections = await find_corrections(runtime.store.read, projects, float("inf"))
    return [corrections.mark(line(text, Ref("turn", t.id), t.at)) for t, text in chosen]


async def _quotable(runtime: Runtime, reader: Reader, hits: list[Hit]) -> list[Turn]:
    """Messages of top-level sessions. One that a memory was made from is left to that memory."""
    tables = runtime.store.read
    ids = [parse_id(hit.id).id for hit in hits if hit.kind == "turn"]
    doubted = await tables.accesses.doubted_turns(ids)
    ids = [turn_id for turn_id in ids if turn_id not in doubted]
    turns = [t for t in await tables.turns.get(ids) if t.role != "tool" and not t.withdrawn]
    sessions = await tables.sessions.get([turn.session_id for turn in turns])
    top_level = {session.id for session in sessions if not session.parent}
    turns = sorted((t for t in turns if t.session_id in top_level), key=lambda t: ids.index(t.id))
    spoken_for = await tables.briefing.spoken_for([turn.id for turn in turns[:TURNS_READ]])
    return [turn for turn in turns[:TURNS_READ] if turn.id not in spoken_for]


def _as_query(runtime: Runtime, text: str) -> str:
    fitting = text[:LONGEST_QUERY].encode(errors="replace")
    return fitting[: runtime.settings.limits.query_bytes].decode(errors="ignore")


def _listing(heading: str, lines: list[str]) -> str:
    return wrap(defuse("\n".join([heading, *lines]))) if lines else ""


def _paths_of(event: HookEvent) -> list[str]:
    given = event.tool_input
    if isinstance(given, dict):
        strings = {key: value for key, value in given.items() if isinstance(value, str)}
        given = "\n".join(
            [*(strings[k] for k in _PATH_ARGUMENTS if k in strings), *strings.values()]
        )
    return edited_paths(event.tool_name, given) if isinstance(given, str) else []


def _command_output(event: HookEvent) -> str:
    """Claude Code reports a failure as such. Codex reports every command, with what it printed."""
    if event.is_interrupt:
        return ""
    response = event.error or event.tool_response
    if isinstance(response, dict) and response.get("exit_code"):
        return "\n".join(value for value in response.values() if isinstance(value, str))
    return response if isinstance(response, str) else ""
