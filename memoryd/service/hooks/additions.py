"""What is added during the work: for a prompt, a file about to be edited, or a failed command."""

import asyncio
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from memoryd.agents import tool_named
from memoryd.distill.extractors.findings import describes, errors_of, names_file
from memoryd.distill.worklog.tools import edited_paths
from memoryd.recall.briefing.memories import entries, rivals_of, without_repeats
from memoryd.recall.briefing.page import Cited, line
from memoryd.recall.briefing.quotes import (
    Intent,
    Quote,
    Topic,
    best_quotes,
    intent_of,
    is_news,
    wants_their_words,
)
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
from memoryd.store.tables import Tables
from memoryd.text.harness import strip_harness
from memoryd.text.quoting import defuse, wrap
from memoryd.text.terms import query_terms
from memoryd.workers.adoption import embedding

MOST_FOR_A_PROMPT = 3
MOST_UNASKED = 1
MOST_FOR_A_FILE = 3
MOST_FIXES = 2
POOL = 80
CANDIDATES = 20
TURNS_READ = 10
REPLIES_TRACED = 3
HANDOFFS_READ = 16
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
    known: Sequence[Cited]
    """What it has been given and can still see."""

    def has(self, ref: Ref) -> bool:
        return any(cited.ref == ref for cited in self.known)


async def for_prompt(runtime: Runtime, grant: Grant, reader: Reader, prompt: str) -> str:
    """What earlier sessions said about it. For most prompts that is nothing."""
    query = _as_query(runtime, strip_harness(prompt, "user"))
    if is_routine(query) or not (projects := await visible_from(runtime, grant, reader.project)):
        return ""
    tables, own = runtime.store.read, reader.session
    with runtime.cpu.query():
        evidence = await _search(runtime, projects, query, _SAID)
        if not len(pool := evidence.pool):
            return ""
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
        most = MOST_FOR_A_PROMPT if intent_of(query) is Intent.PAST else MOST_UNASKED
        if (room := most - len(memories)) > 0:
            turns = _best(evidence, unseen & evidence.in_turn)
            quotes = await _quotes(runtime, reader, projects, evidence, turns)
            lines += await _quote_lines(runtime, reader, projects, quotes, memories, room)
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
    if not errors or not (projects := await visible_from(runtime, grant, reader.project)):
        return ""
    # A fix is matched by the error's words, so no model is needed to find it.
    terms = query_terms(_as_query(runtime, "\n".join(errors)))
    pool = await runtime.store.search(
        Probe(terms, size=CANDIDATES, projects=projects, categories=(Category.ERROR,))
    )
    ids = pool.item_ids[np.lexsort((-pool.at, -(pool.matches @ pool.idf)))].tolist()
    solved = [m for m in await _trusted(runtime, ids) if describes(m.text, errors)]
    return _listing("This error was met before:", entries(solved[:MOST_FIXES], {}))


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


async def _memory_lines(runtime: Runtime, reader: Reader, memories: list[Memory]) -> list[str]:
    new = [memory for memory in memories if not reader.has(Ref("memory", memory.id))]
    return entries(new, await rivals_of(runtime.store.read, new))


async def _quotes(
    runtime: Runtime,
    reader: Reader,
    projects: tuple[int, ...],
    evidence: Evidence,
    found: dict[int, float],
) -> list[Quote]:
    tables, query, pool = runtime.store.read, evidence.query, evidence.pool
    turns = await _quotable(tables, [n for n in found if found[n] >= LEAST_RELEVANCE])
    handoffs = []
    if intent_of(query.text) is not Intent.WORK:
        own = reader.session.id if reader.session else 0
        newest = await tables.handoffs.newest(projects[0], HANDOFFS_READ)
        handoffs = [handoff for handoff in newest if handoff.session_id != own]
    embed, vector = embedding(runtime), pool.vector
    topic = Topic(
        query.text,
        dict(zip(query.terms, pool.idf.tolist(), strict=True)),
        None if embed is None or vector is None else lambda text: float(vector @ embed(text)),
    )
    messages = [(turn, found[turn.id]) for turn in turns]
    if wants_their_words(query.text):  # A reply often names what its prompt only pointed at.
        for reply in [turn for turn in turns if turn.role != "user"][:REPLIES_TRACED]:
            prompts = await tables.briefing.last_prompts(reply.session_id, 1, reply.at)
            messages += [(prompt, found[reply.id]) for prompt in prompts]
    quotes = await asyncio.to_thread(best_quotes, topic, messages, handoffs)
    if not (ids := [quote.turn_id for quote in quotes]):
        return []
    barred = {*await tables.accesses.doubted_turns(ids), *await tables.briefing.spoken_for(ids)}
    return [quote for quote in quotes if quote.turn_id not in barred]


async def _quotable(tables: Tables, ids: list[int]) -> list[Turn]:
    """The first few that are messages of top-level sessions."""
    if not ids:
        return []
    turns = [turn for turn in await tables.turns.get(ids) if not turn.withdrawn]
    sessions = await tables.sessions.get([turn.session_id for turn in turns])
    top_level = {session.id for session in sessions if not session.parent}
    turns = sorted((t for t in turns if t.session_id in top_level), key=lambda t: ids.index(t.id))
    return turns[:TURNS_READ]


async def _quote_lines(
    runtime: Runtime,
    reader: Reader,
    projects: tuple[int, ...],
    quotes: list[Quote],
    memories: list[Memory],
    room: int,
) -> list[str]:
    """A turn that the reader has one line of may still have another to give."""
    chosen: list[Quote] = []
    for quote in quotes:
        if is_news(quote.text, [*(m.text for m in memories), *(q.text for q in chosen)]):
            chosen.append(quote)
    known = [cited.text for cited in reader.known]
    if not (chosen := [quote for quote in chosen[:room] if is_news(quote.text, known)]):
        return []
    corrections = await find_corrections(runtime.store.read, projects, math.inf)
    return [corrections.mark(line(q.text, Ref("turn", q.turn_id), q.at)) for q in chosen]


def _as_query(runtime: Runtime, text: str) -> str:
    fitting = text[:LONGEST_QUERY].encode(errors="replace")
    return fitting[: runtime.settings.limits.query_bytes].decode(errors="ignore")


def _listing(heading: str, lines: list[str]) -> str:
    return wrap(defuse("\n".join([heading, *lines]))) if lines else ""


def _paths_of(event: HookEvent) -> list[str]:
    given = event.tool_input
    if isinstance(given, dict):
        tool = tool_named(event.tool_name)
        values = [tool.value("path", given) if tool else None, *given.values()]
        given = "\n".join(value for value in values if isinstance(value, str))
    return edited_paths(event.tool_name, given) if isinstance(given, str) else []


def _command_output(event: HookEvent) -> str:
    """Claude Code reports a failure as such. Codex reports every command, with what it printed."""
    if event.is_interrupt:
        return ""
    response = event.error or event.tool_response
    if isinstance(response, dict) and response.get("exit_code"):
        return "\n".join(value for value in response.values() if isinstance(value, str))
    return response if isinstance(response, str) else ""
