"""Having a chat model judge possible conflicts. It may find both true, and never supersedes."""

from collections.abc import Sequence

from memoryd.distill.verdicts import about_conflicts
from memoryd.schemas.records import Change
from memoryd.workers.worker import Resources


async def judge_conflicts(resources: Resources, ids: Sequence[int]) -> None:
    """Judge the links of these memories to earlier ones, as many as fit in one question."""
    tables, observer = resources.store.read, resources.observer
    pairs = await tables.judging.pairs(ids)
    texts = {m.id: m.text for m in await tables.memories.get([n for pair in pairs for n in pair])}
    if not (pairs := [pair for pair in pairs if set(pair) <= texts.keys()]):
        return
    cases = [(texts[earlier], texts[later]) for later, earlier in pairs]
    question, asked = about_conflicts(cases, observer.prompt_size)
    verdicts = await observer.judge(question, ("both", "differ"))
    async with resources.store.write() as tables:
        for place, (later, earlier) in enumerate(pairs[:asked]):
            linked = await tables.judging.note_conflict(later, earlier)
            if linked and verdicts.get(place) == "both":
                await tables.memories.keep_apart(later, [earlier])
                change = Change(0, resources.clock(), "chat model", "keep_both", later, earlier)
                await tables.changes.add(change)
