"""Keeping in step with files: the rules files that are read, and the block that is written."""

from collections.abc import Iterable

from memoryd.schemas.records import STANDING, Memory
from memoryd.schemas.replies import Retired, RulesBlock
from memoryd.schemas.requests import FileHolds, MergeRules
from memoryd.service import lookup
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.service.team_rules import left_with_its_line
from memoryd.store.sql import digest
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import FROM_BLOCK, IN_FILE
from memoryd.text.rules_block import as_item, as_rule
from memoryd.workers.dedup.settling import revive


async def file_holds(runtime: Runtime, grant: Grant, request: FileHolds) -> Retired:
    """Retire the memories that a file no longer holds, and bring back those that it holds again."""
    prefix = f"{IN_FILE}{digest(request.file):x}:"
    # A briefing looks at the file again, and none is ever read on a named token's word.
    path = "" if grant.limited else lookup.redact_key(request.file)
    async with runtime.store.write() as tables:
        project = await lookup.ensure_project(runtime, grant, tables, request.project)
        before = await tables.memories.keys(project.id, prefix)
        now = {f"{prefix}{digest(each):x} {path}": each for each in request.source_ids}
        for key in now.keys() - before.keys():
            known = await tables.memories.known_as(project.id, now[key])
            for memory in await tables.memories.get([known or 0]):
                await tables.memories.add_key(memory, key)
            await _bring_back(tables, await _originals(tables, [known or 0]), runtime.clock())
        dropped = {key: before[key] for key in before.keys() - now.keys()}
        await tables.memories.drop_keys(project.id, list(dropped))
        held = set((await tables.memories.keys(project.id, IN_FILE)).values())
        retired = 0
        for memory in await _originals(tables, dropped.values()):
            wordings = [memory, *await tables.memories.duplicates([memory.id])]
            elsewhere = any(each.id in held or each.source != "import" for each in wordings)
            if memory.state in STANDING and not (elsewhere or memory.pinned):
                await tables.memories.close(memory.id, runtime.clock())
                await tables.changes.record(runtime.clock(), "memoryd", "close", memory)
                retired += 1
    runtime.supervisor.wake("encoding")
    return Retired(retired=retired)


async def merge_rules(runtime: Runtime, grant: Grant, request: MergeRules) -> RulesBlock:
    """The lines for a project's block of rules, given those that it has now.

    A line goes only if this store has retired, replaced or forgotten that rule. Any other may be
    a teammate's. Global rules are one person's, so a project's block does not get them.
    """
    tables = runtime.store.read
    if (project := await lookup.find_project(runtime, grant, request.project)) is None:
        return RulesBlock(lines=request.lines, added=0, removed=0)
    rules = await tables.memories.rules(project.id)
    # What only a block said comes and goes with that block, as on another branch.
    theirs = set((await tables.memories.keys(project.id, FROM_BLOCK)).values())
    theirs -= {rule.duplicate_of for rule in rules if rule.id not in theirs}
    left = {rule.id for rule in rules if await left_with_its_line(tables, rule)}
    own = [as_item(rule.text) for rule in rules if _is_in_force(rule) and rule.id not in theirs]
    ended = {as_item(rule.text) for rule in rules if _has_ended(rule) and rule.id not in left}
    kept = [
        line
        for line in dict.fromkeys(request.lines)
        if line in own
        or not (line in ended or await tables.tombstones.was_rule(project.id, as_rule(line)))
    ]
    new = [line for line in dict.fromkeys(own) if line not in kept]
    removed = len(set(request.lines)) - len(kept)
    return RulesBlock(lines=[*kept, *new], added=len(new), removed=removed)


def _is_in_force(rule: Memory) -> bool:
    return rule.state in STANDING and rule.closed_at is None and not rule.doubted


def _has_ended(rule: Memory) -> bool:
    return rule.state in ("superseded", "hidden") or rule.doubted


async def _originals(tables: Tables, ids: Iterable[int]) -> list[Memory]:
    memories = await tables.memories.get(list(ids))
    return await tables.memories.get([memory.duplicate_of or memory.id for memory in memories])


async def _bring_back(tables: Tables, memories: Iterable[Memory], now: float) -> None:
    """Only `file_holds` closes a memory that is no reflection, so no person's choice is undone."""
    for memory in memories:
        closed = memory.state == "superseded" and not memory.superseded_by
        if closed and memory.source == "import" and not memory.reflection_kind:
            await tables.memories.unshelve(memory.id)
            await revive(tables, memory)
            await tables.changes.record(now, "memoryd", "reopen", memory)
