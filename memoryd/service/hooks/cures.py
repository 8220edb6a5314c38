"""The hint for a failed command: what cured the same failure before."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from memoryd.briefing.choosing import Said
from memoryd.briefing.memories import without_repeats
from memoryd.briefing.page import Briefing, Line, listing, memory_line
from memoryd.briefing.recurrence import Causes, causes_of, describes, recurs, speaks_of
from memoryd.briefing.sessions import proof_line
from memoryd.distill.proofs import cures
from memoryd.distill.quoting import LONGEST_QUOTE
from memoryd.reading.exchanges import clipped, read_session
from memoryd.reading.sentences import shorten
from memoryd.reading.statements import read_statements
from memoryd.schemas.records import Category, Memory, Proof, Quote, Turn
from memoryd.schemas.requests import HookEvent
from memoryd.service.grants import Grant
from memoryd.service.hooks.hints import as_lines, quotable, standing
from memoryd.service.hooks.readers import Reader, checkout_of
from memoryd.service.lookup import visible_from
from memoryd.service.runtime import Runtime
from memoryd.store.search import Probe
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import harvest_key

MOST_CURES = 2
TRAPS_READ = 10
FAILURES_READ = 12
FAILURES_FOLLOWED = 4
REMARK_STATEMENTS = 2
MOST_TERMS = 60
# Calls that were made together stand between a call and its result.
TURNS_BEFORE = 8
TURNS_AFTER = 30


def causes_in(event: HookEvent) -> Causes:
    """Claude Code reports a failure as such. Codex reports every command, with what it printed."""
    response = event.error or event.tool_response
    if isinstance(response, dict) and response.get("exit_code"):
        response = "\n".join(value for value in response.values() if isinstance(value, str))
    if event.is_interrupt or not isinstance(response, str):
        return frozenset()
    return causes_of(response, failed=response is not event.tool_response)


async def for_failure(runtime: Runtime, grant: Grant, reader: Reader, causes: Causes) -> Briefing:
    """A cure is given once. That the briefing had it does not count, as it was not heeded."""
    if not (projects := await visible_from(runtime, grant, reader.project)):
        return Briefing()
    with runtime.cpu.query():
        traps = without_repeats(await _traps(runtime, projects, causes))[:MOST_CURES]
        if traps:
            checkout = await checkout_of(runtime, grant, reader, projects)
            lines = [memory_line(trap) for trap in await checkout.memories(traps)]
        else:
            lines = await _from_turns(runtime, grant, reader, projects, causes)
    said = Said(line.text for line in reader.given if line.why == "failure")
    return listing("This error was met before:", [x for x in lines if said.repeats(x.text) < 1])


async def _found(
    runtime: Runtime, projects: tuple[int, ...], causes: Causes, category: Category
) -> list[int]:
    """The items that have most of the failure's words, and of equals the newest first."""
    terms = sorted(frozenset[str]().union(*causes))[:MOST_TERMS]
    pool = await runtime.store.search(Probe((*terms,), projects=projects, categories=(category,)))
    order = np.lexsort((-pool.item_ids, -pool.at, -(pool.matches @ pool.idf)))
    return list(dict.fromkeys(pool.item_ids[order].tolist()))


async def _traps(runtime: Runtime, projects: tuple[int, ...], causes: Causes) -> list[Memory]:
    """The traps that rest on this failure, or that give its words."""
    tables = runtime.store.read
    found = await standing(tables, await _found(runtime, projects, causes, Category.ERROR))
    if not (traps := found[:TRAPS_READ]):
        return []
    evidence = await tables.notes.evidence([trap.id for trap in traps])
    turns = await tables.turns.get(sorted({turn for ids in evidence.values() for turn in ids}))
    same = {turn.id for turn in await asyncio.to_thread(_recurring, turns, causes)}
    failures = {turn.id for turn in turns if turn.failed}

    def fits(trap: Memory) -> bool:
        own = failures.intersection(evidence.get(trap.id, ()))
        # memoryd quotes several lines of an error, and another error may share one of those.
        by_words = not (own and trap.writer == "memoryd") and describes(trap.text, causes)
        return by_words or bool(own & same)

    return list(filter(fits, traps))


async def _from_turns(
    runtime: Runtime, grant: Grant, reader: Reader, projects: tuple[int, ...], causes: Causes
) -> list[Line]:
    """A cure that is not yet a note, or else what the agent made of the failure at the time."""
    tables = runtime.store.read
    ids = (await _found(runtime, projects, causes, Category.FAILURE))[:FAILURES_READ]
    failures = await asyncio.to_thread(_recurring, await tables.turns.get(ids), causes)
    remarks = dict[int, tuple[Quote, ...]]()
    for failure in sorted(failures, key=lambda turn: -turn.id)[:FAILURES_FOLLOWED]:
        before = await tables.turns.before(failure.session_id, failure.id, TURNS_BEFORE)
        after = await tables.turns.after(failure.session_id, failure.id, TURNS_AFTER)
        if proof := await asyncio.to_thread(_cure_of, failure, [*before, failure, *after]):
            return [] if await _is_ruled_out(tables, projects, proof) else [proof_line(proof)]
        if remark := _remark_in(after, causes):
            remarks.setdefault(failure.session_id, remark)
    # A handoff seldom keeps what was said in mid-work, so the remarks stand in for its quotes.
    handoffs = await tables.handoffs.get(sorted(remarks)) if remarks else []
    handoffs = [replace(each, quotes=remarks[each.session_id]) for each in handoffs]
    quotes = await quotable(tables, projects, reader, handoffs)
    return await as_lines(runtime, grant, reader, projects, quotes[:1])


def _remark_in(after: Sequence[Turn], causes: Causes) -> tuple[Quote, ...]:
    """What the agent's next message says of the failure, and then what it does about it."""
    until = takewhile(lambda turn: turn.role != "user" and not turn.failed, after)
    if not (
        reply := next((t for t in until if t.role == "assistant" and t.form == "message"), None)
    ):
        return ()
    said = [shorten(each.text, LONGEST_QUOTE) for each in read_statements(clipped(reply).text)]
    first = next((n for n, text in enumerate(said) if speaks_of(text, causes)), len(said))
    places = tuple(range(first, len(said))[:REMARK_STATEMENTS])
    return tuple(Quote("agent", said[n], reply.id, reply.at, 1, n, places) for n in places)


def _recurring(turns: Sequence[Turn], causes: Causes) -> list[Turn]:
    return [turn for turn in turns if turn.failed and recurs(causes, turn.text)]


def _cure_of(failure: Turn, around: Sequence[Turn]) -> Proof | None:
    reading = read_session(sorted(map(clipped, around), key=lambda turn: turn.id))
    return next((proof for proof, _ in cures(reading) if failure.id in proof.turns), None)


async def _is_ruled_out(tables: Tables, projects: Sequence[int], proof: Proof) -> bool:
    """Whether it was marked as wrong, or did become a note, which no longer stands."""
    key, last = harvest_key(max(proof.turns), "error", proof.text), proof.turns[-1:]
    drawn = await tables.memories.get(await tables.memories.drawn_from(last))
    traps = [memory for memory in drawn if memory.kind == "trap"]
    if traps:
        return any(trap.state != "pending" for trap in traps)
    forgotten = await tables.briefing.settled_keys(projects, [key])
    return bool(forgotten or await tables.accesses.doubted_turns(last))
