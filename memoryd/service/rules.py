"""Deciding what lasts: a person's verdict on a suggestion or a rule, and an agent's on an offer."""

from memoryd.notes.rules.remarks import Remark, parts_of
from memoryd.reading.typed import typed_sentences
from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.records import STANDING, ChangeAction, Memory, Session, Turn
from memoryd.schemas.replies import MemoryView
from memoryd.schemas.requests import Confirm, Decide
from memoryd.service import lookup
from memoryd.service.grants import Grant
from memoryd.service.memories import settle_now
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views
from memoryd.store.sql import digest
from memoryd.store.tables import Tables
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.store.tables.rules import Offer
from memoryd.workers import adoption

OFFER_SECONDS = 3600
PROMPTS_SEARCHED = 50


async def decide(runtime: Runtime, grant: Grant, request: Decide) -> MemoryView:
    """Accept or dismiss a suggestion, retire a rule or close open work. `accept` undoes those."""
    async with runtime.store.write() as tables:
        memory = await tables.memories.original(await lookup.get_memory(grant, tables, request.id))
        if memory.reflection_kind is None:
            raise InvalidInputError(f"m{memory.id} is not a rule, a suggestion or open work")
        if memory.superseded_by:
            raise InvalidInputError(f"m{memory.id} was since replaced, by m{memory.superseded_by}")
        now = runtime.clock()
        if request.verdict == "accept":
            if action := await _acceptance(tables, memory):
                await tables.changes.record(now, "person", action, memory)
            await adoption.adopt(tables, memory, now)
        elif adoption.is_suggestion(memory):
            await tables.memories.hide(memory.id)
            await tables.changes.record(now, "person", "dismiss", memory)
        elif memory.state in STANDING:
            await tables.memories.close(memory.id, now)
            await tables.changes.record(now, "person", "close", memory)
    return await _view(runtime, memory.id)


async def _acceptance(tables: Tables, memory: Memory) -> ChangeAction | None:
    """What accepting it amounts to. For one that is in force, that is nothing."""
    if adoption.is_suggestion(memory) or await tables.changes.is_dismissed(memory):
        return "accept"
    if memory.state == "hidden":
        return "unhide"
    if memory.closed_at is not None:
        return "reopen"
    return "trust" if memory.doubted else None


async def confirm(runtime: Runtime, grant: Grant, request: Confirm) -> MemoryView:
    """Take up an offer that a hook made in the last hour, to keep a rule or to retire one.

    It takes no text, so a rule is always a sentence that the person typed in this project.
    """
    project = await lookup.find_project(runtime, grant, request.project)
    async with runtime.store.write() as tables:
        offer = await tables.rules.offer(request.id.strip())
        fresh = offer and abs(runtime.clock() - offer.at) <= OFFER_SECONDS and project
        sessions = await tables.sessions.known_as(0, offer.agent, offer.session) if offer else []
        session = next((s for s in sessions if project and s.project_id == project.id), None)
        if not (offer and fresh and session and await tables.rules.take_offer(offer.id)):
            raise NotFoundError("no hook has offered that id in this project in the last hour")
        turn, sentence = await _offered_sentence(tables, session, offer)
        if offer.retires:
            rule = await lookup.get_memory(grant, tables, f"m{offer.retires}")
            if rule.pinned or rule.state not in adoption.IN_FORCE:
                raise InvalidInputError(f"m{rule.id} is pinned or already retired")
            await tables.memories.close(rule.id, runtime.clock())
            await tables.changes.record(runtime.clock(), "agent", "close", rule)
        else:
            confined = (
                not grant.covers(GLOBAL_ID) or (await tables.handoffs.progress(session.id)).confined
            )
            rule = await _keep(runtime, tables, adoption.Speaker(session, turn, confined), sentence)
    return await _view(runtime, rule.id)


async def _offered_sentence(tables: Tables, session: Session, offer: Offer) -> tuple[Turn, str]:
    """The transcript may since have shown that it was pasted, or withdrawn."""
    prompts = await tables.briefing.last_prompts(session.id, PROMPTS_SEARCHED, float("inf"))
    for turn in reversed(prompts):
        for sentence in typed_sentences(turn):
            for part in parts_of(sentence):
                if digest(part) == offer.sentence:
                    return turn, part
    raise NotFoundError("the sentence that was offered is not one that the user typed")


async def _keep(runtime: Runtime, tables: Tables, speaker: adoption.Speaker, text: str) -> Memory:
    remark, repeats = Remark("rule", text, 1), runtime.settings.reflection.repeat_sessions
    stored = await adoption.store_remark(tables, speaker, remark, adoption.Relatives(), repeats)
    found = await tables.memories.get([stored or 0])
    if not found or found[0].state in ("hidden", "superseded"):
        raise InvalidInputError("the user has dismissed that sentence")
    if found[0].duplicate_of:
        return await tables.memories.original(found[0])
    if found[0].state != "active":
        await tables.changes.record(runtime.clock(), "agent", "accept", found[0])
    await adoption.adopt(tables, found[0], runtime.clock())
    return found[0]


async def _view(runtime: Runtime, memory_id: int) -> MemoryView:
    await settle_now(runtime, [memory_id])
    tables = runtime.store.read
    [view] = await Views(tables).memories(await tables.memories.get([memory_id]))
    return view
