"""The hints for a prompt, and for a file about to be edited. `cures` has those for a failure."""

import asyncio
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from memoryd.briefing.choosing import REPEATS, Said
from memoryd.briefing.hints import (
    Candidate,
    for_path,
    for_subject,
    is_about_file,
    is_end_of,
    is_in_latin_script,
    quoted,
)
from memoryd.briefing.memories import entries, rivals_of, without_repeats
from memoryd.briefing.page import Briefing, Line, listing
from memoryd.briefing.recent import without_ruled_out
from memoryd.briefing.repository import Checkout
from memoryd.briefing.sessions import quotation_line
from memoryd.capture.formats.values import call_text
from memoryd.distill.handoff import quotations
from memoryd.reading.calls import edited_paths
from memoryd.reading.paths import file_name
from memoryd.recall.corrections import find_corrections
from memoryd.recall.history import is_same_file
from memoryd.recall.query import Query
from memoryd.recall.questions import is_routine
from memoryd.recall.ranking import is_clearly_relevant
from memoryd.recall.signals import Evidence
from memoryd.schemas.errors import ModelUnavailableError
from memoryd.schemas.records import Category, Handoff, Memory, Ref
from memoryd.schemas.repository import Repository
from memoryd.schemas.requests import HookEvent
from memoryd.service.grants import Grant
from memoryd.service.hooks.readers import Reader, checkout_of, last_seen
from memoryd.service.lookup import visible_from
from memoryd.service.runtime import Runtime
from memoryd.store.search import Flags, Probe
from memoryd.store.tables import Tables
from memoryd.text.harness import strip_harness
from memoryd.text.terms import query_terms
from memoryd.workers.adoption import embedding

MOST_LINES = 3
MOST_QUOTES = 2
MOST_FILES = 5
POOL = 100
MEMORIES_READ = 20
SESSIONS_READ = 8
LONGEST_QUERY = 2000
# The hook gives up after 0.7 s.
MODEL_WAIT_SECONDS = 0.1

# Messages and memories. Tools' calls and results would crowd them out, and are never quoted.
_SAID = (Category.USER, Category.ASSISTANT, *(c for c in Category if c.kind == "memory"))
# Links to one site have most of their words in common, whatever they lead to.
_LINK = re.compile(r"https?://[!-~]+")


async def for_prompt(runtime: Runtime, grant: Grant, reader: Reader, prompt: str) -> Briefing:
    """What earlier sessions settled about its subject. For most prompts that is nothing."""
    query = _as_query(runtime, strip_harness(prompt, "user"))
    if is_routine(query) or not (projects := await visible_from(runtime, grant, reader.project)):
        return Briefing()
    tables = runtime.store.read
    with runtime.cpu.query():
        evidence = await _search(runtime, projects, query)
        if not len(pool := evidence.pool):
            return Briefing()
        seen_from = await _seen_from(tables, reader)
        own = reader.session.id if reader.session else -1
        unseen = (pool.sessions != own) | (pool.at < seen_from)
        found = _best(evidence, unseen & ~evidence.in_turn, pool.item_ids)
        memories = await standing(tables, found[:MEMORIES_READ])
        sessions = _best(evidence, unseen & evidence.in_turn, pool.sessions)[:SESSIONS_READ]
        handoffs = await tables.handoffs.get(sessions) if sessions else []
        candidates = [Candidate(memory, memory.text) for memory in memories]
        candidates += await quotable(tables, projects, reader, handoffs)
        chosen = await asyncio.to_thread(_bearing_on, runtime, evidence, candidates)
        # What someone chose to remember is short and may be in other words, so likeness will do.
        clear = is_clearly_relevant(evidence, runtime.settings.recall.strict_floor)
        alike = _best(evidence, clear & ~evidence.in_turn, pool.item_ids)
        saved = [m for m in memories if m.id in alike and m.source != "distillation"]
        chosen = [*(Candidate(m, m.text) for m in saved if not m.written_by), *chosen]
        lines = await as_lines(runtime, grant, reader, projects, chosen)
    return listing("From earlier sessions, on this subject:", lines)


async def for_file(runtime: Runtime, grant: Grant, reader: Reader, event: HookEvent) -> Briefing:
    """The decisions and traps of the files that a call is about to edit."""
    paths = edited_paths(event.tool_name or "", call_text(event.tool_input))[:MOST_FILES]
    if not paths or not (projects := await visible_from(runtime, grant, reader.project)):
        return Briefing()
    tables, own = runtime.store.read, reader.session.id if reader.session else 0
    with runtime.cpu.query():
        seen_from, chosen = await _seen_from(tables, reader), list[Candidate]()
        git = last_seen(runtime, grant, reader)
        for path in _with_former_names(paths, git):
            naming = await tables.briefing.naming(projects, file_name(path), MEMORIES_READ)
            unseen = (m for m in naming if m.session_id != own or m.at < seen_from)
            notes = without_repeats([memory for memory in unseen if is_about_file(memory, path)])
            chosen += [Candidate(note, note.text) for note in notes]
        for path in _with_former_names(await _not_yet_edited(tables, reader, paths), git):
            handoffs = await tables.handoffs.naming(projects[0], file_name(path), SESSIONS_READ)
            if quotes := await quotable(tables, projects, reader, handoffs):
                chosen += await asyncio.to_thread(for_path, path, quotes)
        lines = await as_lines(runtime, grant, reader, projects, chosen)
    return listing(f"From earlier work on {'these files' if paths[1:] else 'this file'}:", lines)


async def standing(tables: Tables, ids: Sequence[int]) -> list[Memory]:
    """Those of the memories that may be volunteered, in the same order."""
    memories = await tables.memories.get(ids) if ids else []
    live = [m for m in memories if m.state in ("active", "fading") and m.closed_at is None]
    return sorted((m for m in live if not m.doubted), key=lambda memory: ids.index(memory.id))


async def _search(runtime: Runtime, projects: tuple[int, ...], text: str) -> Evidence:
    """By keywords alone while the model loads, since the hook would not wait for it."""
    query = Query(text, query_terms(text), None, (), runtime.clock(), 0)
    probe = Probe(query.terms, size=POOL, projects=projects, categories=_SAID)
    model = await runtime.embedder.get(MODEL_WAIT_SECONDS if runtime.mode == "daemon" else None)
    # To the default model, any two texts in another script are much alike.
    if model and (is_in_latin_script(text) or not embedding(runtime)):
        try:
            [vector] = await asyncio.to_thread(model.embed, [text], query=True)
            probe = replace(probe, vector=vector, model=runtime.embedder.tag)
        except ModelUnavailableError as error:
            runtime.embedder.lose(error)
    return Evidence(await runtime.store.search(probe), query)


def _best(evidence: Evidence, among: Flags, ids: Iterable[int]) -> list[int]:
    """The items or the sessions of some passages, the most relevant first."""
    order = np.argsort(-evidence.relevance, kind="stable")
    return list(dict.fromkeys(np.asarray(ids)[order[among[order]]].tolist()))


def _bearing_on(
    runtime: Runtime, evidence: Evidence, candidates: Sequence[Candidate]
) -> list[Candidate]:
    embed, vector = embedding(runtime), evidence.pool.vector
    cosine = None if embed is None or vector is None else lambda text: float(vector @ embed(text))
    return for_subject(evidence.query.text, candidates, cosine)


async def quotable(
    tables: Tables, projects: Sequence[int], reader: Reader, handoffs: Sequence[Handoff]
) -> list[Candidate]:
    """What may be quoted of them. Once a session's note has ended, its words may be as stale."""
    if not handoffs:
        return []
    overtaken = await tables.briefing.overtaken([handoff.session_id for handoff in handoffs])
    kept = [handoff for handoff in handoffs if handoff.session_id not in overtaken]
    own, seen_from = reader.session.id if reader.session else 0, await _seen_from(tables, reader)
    kept = [
        replace(h, quotes=tuple(q for q in h.quotes if h.session_id != own or q.at < seen_from))
        for h in await without_ruled_out(tables, projects, kept)
    ]
    return await asyncio.to_thread(lambda: list(quoted(kept)))


async def as_lines(
    runtime: Runtime,
    grant: Grant,
    reader: Reader,
    projects: tuple[int, ...],
    chosen: Sequence[Candidate],
) -> list[Line]:
    """The best few are taken before the known are left out, or each asking would bring weaker."""
    if all(_is_known(reader, each) for each in chosen[:MOST_LINES]):
        return []
    tables, checkout = runtime.store.read, await checkout_of(runtime, grant, reader, projects)
    best = (await _held(tables, checkout, list(dict.fromkeys(chosen))))[:MOST_LINES]
    best = [each for each in best if not _is_known(reader, each)]
    memories = [each.source for each in best if isinstance(each.source, Memory)]
    rivals = await rivals_of(tables, memories)
    rivals = {memory_id: await checkout.memories(group) for memory_id, group in rivals.items()}
    lines = [line for entry in entries(memories, rivals) for line in entry]
    said = Said(memory.text for memory in memories)
    quotes = [each for each in best if each.parts and said.is_news(each.text)][:MOST_QUOTES]
    if parts := [quote for each in quotes for quote in each.parts]:
        corrections = await find_corrections(tables, projects, math.inf)
        told = map(quotation_line, quotations(parts))
        lines += [line._replace(text=corrections.mark(line.text)) for line in told]
    return list(dict.fromkeys(lines))


def _is_known(reader: Reader, candidate: Candidate) -> bool:
    if isinstance(source := candidate.source, Memory):
        return Ref("memory", source.id) in reader.known
    if not reader.given:  # It is not known which of the turn's statements were given.
        return Ref("turn", source.turn) in reader.known
    return Said(line.text for line in reader.given).repeats(candidate.text) >= REPEATS


async def _held(tables: Tables, checkout: Checkout, chosen: Sequence[Candidate]) -> list[Candidate]:
    """Those that apply in the reader's checkout, in the same order."""
    notes = [each.source for each in chosen if isinstance(each.source, Memory)]
    held = {memory.id: memory for memory in await checkout.memories(notes)}
    ids = sorted({each.session_id for each in chosen})
    sessions = {session.id: session for session in await tables.sessions.get(ids)}
    kept = []
    for each in chosen:
        if isinstance(each.source, Memory):
            kept += [replace(each, source=held[each.source.id])] if each.source.id in held else []
        elif (session := sessions.get(each.session_id)) and checkout.may_quote(each.text, session):
            kept.append(each)
    return kept


def _with_former_names(paths: Sequence[str], git: Repository | None) -> list[str]:
    moved = git.moved.items() if git else ()
    return [*paths, *(old for old, new in moved if new and any(is_end_of(p, new) for p in paths))]


async def _seen_from(tables: Tables, reader: Reader) -> float:
    """The time from which the reader can still see its own turns."""
    return await tables.briefing.compacted_at(reader.session.id) if reader.session else -math.inf


async def _not_yet_edited(tables: Tables, reader: Reader, paths: Sequence[str]) -> list[str]:
    own = await tables.handoffs.get([reader.session.id]) if reader.session else []
    edited = [file for handoff in own for file in handoff.files]
    return [path for path in paths if not any(is_same_file(file, path, None) for file in edited)]


def _as_query(runtime: Runtime, text: str) -> str:
    fitting = _LINK.sub("", text[:LONGEST_QUERY]).encode(errors="replace")
    return fitting[: runtime.settings.limits.query_bytes].decode(errors="ignore")
