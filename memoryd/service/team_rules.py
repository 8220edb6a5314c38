"""Following the block of rules that teammates keep in a repository's file, such as AGENTS.md.

Three kinds of key tie a project's memories to blocks:

| Key | Says |
|---|---|
| `FROM_BLOCK` and a line | This rule was made from that line |
| `IN_BLOCK`, a file and a line | That file had the line when it was last read here |
| `LEFT_BLOCK`, a rule and a time | The rule ended then because its line went, and returns with it |
"""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from memoryd.agents import AGENTS
from memoryd.git.identity import own_root
from memoryd.schemas.records import Memory, default_importance
from memoryd.schemas.replies import RulesFollowed
from memoryd.schemas.requests import FollowRules, ProjectRef
from memoryd.service import lookup
from memoryd.service.documents import read_document
from memoryd.service.grants import Grant
from memoryd.service.memories import cleaned
from memoryd.service.runtime import Runtime
from memoryd.store.sql import digest
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import FROM_BLOCK, IN_BLOCK, LEFT_BLOCK
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text import rules_block
from memoryd.text.passages import cut_passages
from memoryd.workers.adoption import IN_FORCE, is_suggestion
from memoryd.workers.dedup.settling import revive, settle_at_once

MOST_RULES = 500
_FILES = sorted({n for a in AGENTS.values() for n in (*a.instructions, *a.more_instructions)})


async def follow_folder(runtime: Runtime, grant: Grant, project: ProjectRef, folder: str) -> None:
    """Follow the blocks in the instruction files at the top of a folder's repository."""
    blocks = await asyncio.to_thread(_blocks, folder)
    known = await lookup.find_project(runtime, grant, project)
    if any(blocks.values()) or (
        known and await runtime.store.read.memories.keys(known.id, IN_BLOCK)
    ):
        for file, lines in blocks.items():
            await follow_rules(runtime, grant, FollowRules(project=project, file=file, lines=lines))


async def follow_rules(runtime: Runtime, grant: Grant, request: FollowRules) -> RulesFollowed:
    """Make a rule of each new line of a block, and retire those whose lines have gone."""
    prefix, most = f"{IN_BLOCK}{digest(request.file):x}:", runtime.settings.limits.memory_bytes
    items = [n for n in request.lines if n.startswith("- ") and len(n.encode()) <= most]
    now = {f"{prefix}{digest(line):x}": line for line in items[:MOST_RULES]}
    known = await lookup.find_project(runtime, grant, request.project)
    before = await runtime.store.read.memories.keys(known.id, prefix) if known else {}
    # Another checkout, perhaps on another machine, lacked these lines.
    returning = await _left_among(runtime.store.read, before)
    if (now.keys() == before.keys() and not returning) or (known and known.id == GLOBAL_ID):
        return RulesFollowed()
    added = retired = 0
    async with runtime.store.write() as tables:
        project = await lookup.ensure_project(runtime, grant, tables, request.project)
        before = await tables.memories.keys(project.id, prefix)
        rules = [
            rule for rule in await tables.memories.rules(project.id) if not is_suggestion(rule)
        ]
        worded = {rules_block.as_item(rule.text): rule for rule in rules}
        for key in (key for key in now if key not in before or key in returning):
            rule, is_new = await _take_up(runtime, tables, project.id, now[key], worded)
            await tables.forgetting.bar(rule, [key])
            added += is_new
        dropped = {key: before[key] for key in before if key not in now}
        await tables.memories.drop_keys(project.id, list(dropped))
        for rule in await tables.memories.get(list(dropped.values())):
            retired += await _let_go(tables, await tables.memories.original(rule), runtime.clock())
    runtime.supervisor.wake("encoding")
    return RulesFollowed(added=added, retired=retired)


async def _take_up(
    runtime: Runtime, tables: Tables, project_id: int, line: str, worded: dict[str, Memory]
) -> tuple[Memory, bool]:
    """The line's rule, and whether it came into force. What the user has ended stays so."""
    text = cleaned(rules_block.as_rule(line))
    importance = default_importance("reflection", "import")
    draft = Memory(
        0, project_id, text, "reflection", "import", "pending", importance, runtime.clock()
    )
    draft = replace(draft, reflection_kind="inherit")
    key = f"{FROM_BLOCK}{digest(line):x}"
    made = await tables.memories.known_as(project_id, key)
    if rule := next(iter(await tables.memories.get([made or 0])), worded.get(line)):
        original = await tables.memories.original(rule)
        if not await left_with_its_line(tables, original):
            return rule, False
        await tables.memories.unshelve(original.id)
        await revive(tables, original)
        await tables.changes.record(runtime.clock(), "memoryd", "reopen", original)
        await settle_at_once(runtime, tables, original)
        return rule, True
    tombstones = tables.tombstones
    if (
        made
        or not text
        or await tombstones.was_rule(project_id, text)
        or await tombstones.bars(draft)
    ):
        return draft, False
    rule = await tables.memories.add(draft, cut_passages(text, draft.category), source_id=key)
    await tables.changes.record(rule.at, "memoryd", "add", rule)
    return rule, not await settle_at_once(runtime, tables, rule)


async def _let_go(tables: Tables, rule: Memory, now: float) -> bool:
    """Retire a rule, unless the user has said or pinned it too, or another block has it."""
    wordings = {rule.id, *(each.id for each in await tables.memories.duplicates([rule.id]))}
    from_blocks = set((await tables.memories.keys(rule.project_id, FROM_BLOCK)).values())
    in_blocks = set((await tables.memories.keys(rule.project_id, IN_BLOCK)).values())
    if rule.pinned or rule.state not in IN_FORCE or wordings - from_blocks or wordings & in_blocks:
        return False
    await tables.memories.close(rule.id, now)
    await tables.changes.record(now, "memoryd", "close", rule)
    await tables.forgetting.bar(rule, [_left_key(replace(rule, closed_at=now))])
    return True


async def left_with_its_line(tables: Tables, rule: Memory) -> bool:
    """Whether a rule has ended only because its line went, and not by anyone's decision."""
    is_closed = rule.state == "superseded" and not rule.superseded_by
    return is_closed and bool(await tables.memories.known_as(rule.project_id, _left_key(rule)))


def _left_key(rule: Memory) -> str:
    """It is the same on every machine, and a later retirement does not match it."""
    return f"{LEFT_BLOCK}{digest(f'{rule.text} {rule.closed_at or 0:f}'):x}"


async def _left_among(tables: Tables, keys: dict[str, int]) -> set[str]:
    rules = await tables.memories.get(list(keys.values()))
    originals = {rule.id: await tables.memories.original(rule) for rule in rules}
    left = {n for n, original in originals.items() if await left_with_its_line(tables, original)}
    return {key for key, rule_id in keys.items() if rule_id in left}


def _blocks(folder: str) -> dict[str, list[str]]:
    """The lines of each file's block. A file that cannot be read, or is cut short, is left out."""
    top, blocks = Path(own_root(folder) or folder), {}
    for name in _FILES if top.is_dir() else ():
        text = read_document(top / name) if os.path.lexists(top / name) else ""
        if text is not None and not rules_block.is_cut_short(text):
            blocks[name] = rules_block.lines_in(text)
    return blocks
