"""Hints during the work: for a prompt, a file about to be edited, or a failed command."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from memoryd.briefing.choosing import Said
from memoryd.briefing.hints import Topic, bearing_on, describes, errors_of, is_about_file
from memoryd.briefing.memories import entries, rivals_of, without_repeats
from memoryd.briefing.page import Briefing, Line, listing, memory_line
from memoryd.briefing.recent import without_ruled_out
from memoryd.briefing.sessions import quotation_line
from memoryd.capture.formats.values import call_text
from memoryd.reading.calls import read_call
from memoryd.reading.paths import file_name
from memoryd.recall.corrections import find_corrections
from memoryd.recall.query import Query
from memoryd.recall.questions import is_routine
from memoryd.recall.ranking import is_clearly_relevant, relevance
from memoryd.recall.signals import Evidence
from memoryd.schemas.errors import ModelUnavailableError
from memoryd.schemas.records import Category, Memory, Ref, Session, Turn
from memoryd.schemas.requests import HookEvent, ProjectRef
from memoryd.service.grants import Grant
from memoryd.service.lookup import visible_from
from memoryd.service.runtime import Runtime
from memoryd.store.search import Flags, Probe
from memoryd.text.harness import strip_harness
from memoryd.text.terms import query_terms
from memoryd.workers.adoption import embedding

MOST_FOR_A_PROMPT = 3
MOST_UNASKED = 1
MOST_FOR_A_FILE = 3
MOST_FIXES = 2
POOL = 80
CANDIDATES = 20
LONGEST_QUERY = 2000
LEAST_RELEVANCE = 0.25
# The hook gives up after 0.7 s.
MODEL_WAIT_SECONDS = 0.1

# Messages and memories. Tools' calls and results would crowd them out, and are never quoted.
_SAID = (Category.USER, Category.ASSISTANT, *(c for c in Category if c.kind == "memory"))


@dataclass(frozen=True)
class Reader:
    """The session that is being answered."""

    project: ProjectRef
    session: Session | None
    """None until it has a turn."""
    known: frozenset[Ref] = frozenset()
    """The sources of what it has been given and can still see."""


async def for_prompt(runtime: Runtime, grant: Grant, reader: Reader, prompt: str) -> Briefing:
    """What earlier sessions said about it. For most prompts that is nothing."""
    query = _as_query(runtime, strip_harness(prompt, "user"))
    if is_routine(query) or not (projects := await visible_from(runtime, grant, reader.project)):
        return Briefing()
    tables, own = runtime.store.read, reader.session
    with runtime.cpu.query():
        evidence = await _search(runtime, projects, query, _SAID)
        if not len(pool := evidence.pool):
            return Briefing()
        unseen = np.ones(len(pool), bool)
        if own:
            unseen = (pool.sessions != own.id) | (
                pool.at < await tables.briefing.compacted_at(own.id)
            )
        clear = is_clearly_relevant(evidence, runtime.settings.recall.strict_floor)
        found = await _trusted(runtime, _best(evidence, unseen & clear & ~evidence.in_turn))
        # The best few are chosen first, or asking again would bring ever weaker ones.
        memories = without_repeats(found)[:MOST_FOR_A_PROMPT]
        lines = await _memory_lines(runtime, reader, memories)
        most = MOST_FOR_A_PROMPT if query.rstrip().endswith(("?", "？")) else MOST_UNASKED
        if (room := most - len(memories)) > 0:
            turns = _best(evidence, unseen & evidence.in_turn)
            said = Said(memory.text for memory in memories)
            quoted = await _quotations(runtime, projects, evidence, turns)
            best = [each for each in quoted if said.is_news(each.text)][:room]
            lines += [each for each in best if each.ref not in reader.known]
    return listing("From earlier sessions, on this subject:", lines)


async def for_file(runtime: Runtime, grant: Grant, reader: Reader, event: HookEvent) -> Briefing:
    """The decisions and traps of the files that a call is about to edit."""
    paths = _paths_of(event)[:MOST_FOR_A_FILE]
    projects = await visible_from(runtime, grant, reader.project) if paths else None
    found = []
    for path in paths if projects else ():
        name = file_name(path)
        naming = await runtime.store.read.briefing.naming(projects or (), name, CANDIDATES)
        own = reader.session.id if reader.session else 0
        found += [m for m in naming if is_about_file(m, path) and m.session_id != own]
    lines = await _memory_lines(runtime, reader, without_repeats(found)[:MOST_FOR_A_FILE])
    return listing("From earlier work on this file:", lines)


async def for_failure(runtime: Runtime, grant: Grant, reader: Reader, event: HookEvent) -> Briefing:
    """A fix is given each time that its error appears, since it was evidently not heeded."""
    errors = await runtime.cpu.run(lambda: errors_of(_command_output(event)))
    if not errors or not (projects := await visible_from(runtime, grant, reader.project)):
        return Briefing()
    # A fix is matched by the error's words, so no model is needed to find it.
    terms = query_terms(_as_query(runtime, "\n".join(errors)))
    pool = await runtime.store.search(
        Probe(terms, size=CANDIDATES, projects=projects, categories=(Category.ERROR,))
    )
    ids = pool.item_ids[np.lexsort((-pool.at, -(pool.matches @ pool.idf)))].tolist()
    solved = [m for m in await _trusted(runtime, ids) if describes(m.text, errors)]
    return listing("This error was met before:", [memory_line(m) for m in solved[:MOST_FIXES]])


async def _search(
    runtime: Runtime, projects: tuple[int, ...], text: str, categories: tuple[Category, ...]
) -> Evidence:
    """By keywords alone while the model loads, since the hook would not wait for it."""
    query = Query(text, query_terms(text), None, (), runtime.clock(), 0)
    probe = Probe(query.terms, size=POOL, projects=projects, categories=categories)
    wait = MODEL_WAIT_SECONDS if runtime.mode == "daemon" else None
    if model := await runtime.embedder.get(wait):
        try:
            [vector] = await asyncio.to_thread(model.embed, [text], query=True)
            probe = replace(probe, vector=vector, model=runtime.embedder.tag)
        except ModelUnavailableError as error:
            runtime.embedder.lose(error)
    return Evidence(await runtime.store.search(probe), query)


def _best(evidence: Evidence, among: Flags) -> dict[int, float]:
    """The ids of the most relevant items, in order, each with its relevance."""
    scores, best = relevance(evidence), dict[int, float]()
    for row in np.argsort(-scores, kind="stable"):
        if among[row] and len(best) < CANDIDATES:
            best.setdefault(int(evidence.pool.item_ids[row]), float(scores[row]))
    return best


async def _trusted(runtime: Runtime, found: Iterable[int]) -> list[Memory]:
    ids = list(found)
    memories = await runtime.store.read.memories.get(ids) if ids else []
    live = [m for m in memories if m.state in ("active", "fading") and m.closed_at is None]
    return sorted((m for m in live if not m.doubted), key=lambda memory: ids.index(memory.id))


async def _memory_lines(runtime: Runtime, reader: Reader, memories: list[Memory]) -> list[Line]:
    new = [memory for memory in memories if Ref("memory", memory.id) not in reader.known]
    found = entries(new, await rivals_of(runtime.store.read, new))
    return list(dict.fromkeys(line for entry in found for line in entry))


async def _quotations(
    runtime: Runtime, projects: tuple[int, ...], evidence: Evidence, found: dict[int, float]
) -> list[Line]:
    tables, query, pool = runtime.store.read, evidence.query, evidence.pool
    turns = {turn: score for turn, score in found.items() if score >= LEAST_RELEVANCE}
    sessions = await tables.sessions.of_turns(list(turns)) if turns else []
    handoffs = await tables.handoffs.get([session.id for session in sessions])
    handoffs = await without_ruled_out(tables, projects, handoffs)
    if not (quotes := [q for handoff in handoffs for q in handoff.quotes if q.turn in turns]):
        return []
    embed, vector = embedding(runtime), pool.vector
    topic = Topic(
        query.text,
        dict(zip(query.terms, pool.idf.tolist(), strict=True)),
        None if embed is None or vector is None else lambda text: float(vector @ embed(text)),
    )
    lines = map(quotation_line, await asyncio.to_thread(bearing_on, topic, quotes, turns))
    corrections = await find_corrections(tables, projects, math.inf)
    return [line._replace(text=corrections.mark(line.text)) for line in lines]


def _as_query(runtime: Runtime, text: str) -> str:
    fitting = text[:LONGEST_QUERY].encode(errors="replace")
    return fitting[: runtime.settings.limits.query_bytes].decode(errors="ignore")


def _paths_of(event: HookEvent) -> tuple[str, ...]:
    text = call_text(event.tool_input)
    return read_call(Turn(0, 0, "", "tool", "call", text, 0, tool=event.tool_name)).paths


def _command_output(event: HookEvent) -> str:
    """Claude Code reports a failure as such. Codex reports every command, with what it printed."""
    if event.is_interrupt:
        return ""
    response = event.error or event.tool_response
    if isinstance(response, dict) and response.get("exit_code"):
        return "\n".join(value for value in response.values() if isinstance(value, str))
    return response if isinstance(response, str) else ""
