"""Having a chat model judge suggestions. It sees a prompt and its reply, and no tool's output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from memoryd.distill.checks import support, without_thinking
from memoryd.distill.verdicts import Suggested, Verdict, about_suggestions
from memoryd.reading.typed import typed_sentences
from memoryd.schemas.events import MemoryStored
from memoryd.schemas.records import Memory, Ref, Turn
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import harvest_key
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.workers import adoption
from memoryd.workers.worker import Resources

# A wording that has this share of the sentence's words stands for it.
_SAME_POINT = 0.5


@dataclass(frozen=True)
class _Case:
    suggestion: Memory
    turns: list[Turn]
    """The prompt, and the reply if there is one."""
    shown: Suggested


async def judge_suggestions(resources: Resources, ids: Sequence[int]) -> None:
    """Judge as many of these as fit in one question. They are of one project."""
    memories = {m.id: m for m in await resources.store.read.memories.get(ids)}
    cases = []
    for memory in (memories[n] for n in ids if n in memories):
        if case := await _read_case(resources.store.read, memory):
            cases.append(case)
        else:
            async with resources.store.write() as tables:
                await tables.judging.note_suggestion(memory.id)
    if not cases:
        return
    observer = resources.observer
    question, asked = about_suggestions([case.shown for case in cases], observer.prompt_size)
    verdicts = await observer.judge(question, ("rule", "once", "unsure"))
    for place, case in enumerate(cases[:asked]):
        await _apply(resources, case, verdicts.get(place, Verdict("unsure")))


async def _read_case(tables: Tables, suggestion: Memory) -> _Case | None:
    """None unless a person typed it, as they may not have for what an earlier release learnt."""
    prompt, reply = await tables.judging.exchange(suggestion.id)
    typed = " ".join(typed_sentences(prompt)) if prompt else ""
    if not prompt or " ".join(suggestion.text.split()) not in typed:
        return None
    shown = Suggested(suggestion.text, typed, without_thinking(reply.text) if reply else "")
    return _Case(suggestion, [prompt, reply] if reply else [prompt], shown)


async def _apply(resources: Resources, case: _Case, verdict: Verdict) -> None:
    suggestion, text = case.suggestion, verdict.wording or case.suggestion.text
    lasts = verdict.word == "rule" and (text == suggestion.text or case.shown.bears_out(text))
    relatives = await _relatives(resources, suggestion, text) if lasts else adoption.Relatives()
    rule = None
    async with resources.store.write() as tables:
        await tables.judging.note_suggestion(suggestion.id)
        # A person may have decided, or forgotten something, while the model was answering.
        now = await tables.memories.get([suggestion.id])
        if now != [suggestion] or await tables.turns.get([t.id for t in case.turns]) != case.turns:
            return
        if verdict.word == "once":
            await _lapse(tables, suggestion, resources.clock())
        elif lasts and not relatives.refused:
            rule = await _adopt(tables, case, text, relatives, resources.clock())
    if rule:
        resources.publish(MemoryStored(str(Ref("memory", rule.id))))


async def _relatives(resources: Resources, suggestion: Memory, text: str) -> adoption.Relatives:
    known = await resources.store.read.rules.of_projects([suggestion.project_id, GLOBAL_ID])
    others, embed = [m for m in known if m.id != suggestion.id], adoption.embedding(resources)
    return await resources.cpu.run(lambda: adoption.find_relatives(text, others, embed))


async def _adopt(
    tables: Tables, case: _Case, text: str, relatives: adoption.Relatives, now: float
) -> Memory | None:
    """Make the rule, unless there is one that says the same. Returns it if it is new."""
    suggestion, same = case.suggestion, relatives.same
    if same in relatives.rules and same and same.project_id == suggestion.project_id:
        await adoption.join(tables, suggestion, same)
        return None
    rule = suggestion if text == suggestion.text else await _add_worded(tables, case, text)
    if rule is None:
        return None
    await adoption.adopt(tables, rule, rule.at)
    if rule is not suggestion:
        if support(suggestion.text, text) >= _SAME_POINT:
            await adoption.join(tables, suggestion, rule)
        else:
            await _lapse(tables, suggestion, now)
    await adoption.apply_retractions(tables, rule.project_id, rule.at)
    return rule


async def _add_worded(tables: Tables, case: _Case, text: str) -> Memory | None:
    project_id, prompt = case.suggestion.project_id, case.turns[0]
    key = harvest_key(prompt.id, "inherit", text)
    if await tables.judging.is_refused(project_id, prompt.id):
        return None
    if known := await tables.memories.known_as(project_id, key):  # Another of its sentences.
        return next(filter(adoption.is_suggestion, await tables.memories.get([known])), None)
    worded = replace(case.suggestion, text=text, state="suggested", closed_at=None)
    return await tables.memories.add(worded, [], [turn.id for turn in case.turns], key)


async def _lapse(tables: Tables, suggestion: Memory, now: float) -> None:
    """Only a person dismisses: one that has lapsed can still be accepted, or recur."""
    if suggestion.state == "suggested" and not suggestion.pinned:
        await tables.memories.shelve(suggestion.id, now)
