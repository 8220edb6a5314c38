"""Learning: keeps the rules and facts that a person typed, and suggests likely rules."""

from memoryd.distill.classifier import FITTED_ON
from memoryd.notes.rules.likeness import restates
from memoryd.notes.rules.remarks import (
    NOTICED,
    Allowance,
    Remark,
    is_explicit,
    lasting,
    read_remarks,
)
from memoryd.reading.typed import typed_sentences
from memoryd.schemas.events import HandoffWritten, MemoryStored
from memoryd.schemas.records import Item, Memory, Ref, Session, default_importance
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import harvest_key
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.passages import cut_passages
from memoryd.workers import adoption
from memoryd.workers.worker import Lane, Resources, Worker

BATCH = 20
MOST_COUNTED = 100_000
# A cached model loads within this. Learning does not wait for a download.
MODEL_WAIT_SECONDS = 10


class LearningWorker(Worker):
    """It has one lane, since what it does with a sentence depends on all the others."""

    name = "learning"
    wakes_on = (HandoffWritten,)

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._allowance = Allowance()

    async def backlog(self) -> int:
        return len(await self._resources.store.read.rules.unlearnt(MOST_COUNTED))

    async def take(self, lane: Lane) -> list[Item]:
        return [Item("session", n) for n in await self._resources.store.read.rules.unlearnt(1)]

    async def work(self, items: list[Item]) -> None:
        if self._resources.settings.embedding.model == FITTED_ON:
            await self._resources.embedder.get(MODEL_WAIT_SECONDS)
        for session in await self._resources.store.read.sessions.get([i.id for i in items]):
            await self._learn(session)

    async def _learn(self, session: Session) -> None:
        """Storing a remark twice is harmless, so progress is recorded after the whole batch."""
        store = self._resources.store
        progress = await store.read.handoffs.progress(session.id)
        if not progress.learnt_to:
            await self._reconsider(session)
        after, until = progress.learnt_to, progress.handed_to
        prompts = await store.read.rules.prompts(session.id, after, until, BATCH)
        for turn, reply in prompts:
            await self._learn_from(adoption.Speaker(session, turn, progress.confined), reply)
        async with store.write() as tables:
            reached = prompts[-1][0].id if len(prompts) == BATCH else until
            await tables.rules.advance(session, after, reached)

    async def _learn_from(self, speaker: adoption.Speaker, reply: str) -> None:
        resources, turn = self._resources, speaker.turn
        embed, bar = adoption.embedding(resources), self._allowance.bar
        remarks = await resources.cpu.run(
            lambda: read_remarks(typed_sentences(turn), reply, embed, bar)
        )
        self._allowance.count(remarks)
        for remark in remarks:
            if remark.kind == "fact":
                await self._keep(speaker, remark)
            else:
                await self._adopt(speaker, remark)

    async def _keep(self, speaker: adoption.Speaker, remark: Remark) -> None:
        session, turn = speaker.session, speaker.turn
        key = harvest_key(turn.id, "said", remark.text)
        fact = Memory(
            id=0,
            project_id=session.project_id,
            text=remark.text,
            type="fact",
            source="distillation",
            state="pending",
            importance=default_importance("fact", "distillation"),
            at=turn.at,
            session_id=session.id,
        )
        async with self._resources.store.write() as tables:
            known = await tables.memories.known_as(session.project_id, key)
            if known or not await _unchanged(tables, session):
                return
            cuts = cut_passages(fact.text, fact.category)
            fact = await tables.memories.add(fact, cuts, [turn.id], key)
        self._resources.publish(MemoryStored(str(Ref("memory", fact.id))))

    async def _adopt(self, speaker: adoption.Speaker, remark: Remark) -> None:
        resources, project_id = self._resources, speaker.session.project_id
        relatives, embed = adoption.Relatives(), adoption.embedding(resources)
        if remark.kind != "retraction":
            known = await resources.store.read.rules.of_projects([project_id, GLOBAL_ID])
            relatives = await resources.cpu.run(
                lambda: adoption.find_relatives(remark.text, known, embed)
            )
        rule = None
        async with resources.store.write() as tables:
            if await _unchanged(tables, speaker.session) is None:
                return
            if remark.kind != "suggestion":
                await tables.rules.note_retraction(speaker.turn.id)
            if remark.kind != "retraction":
                repeats = resources.settings.reflection.repeat_sessions
                stored = await adoption.store_remark(tables, speaker, remark, relatives, repeats)
                new = [m for m in await tables.memories.get([stored or 0]) if m.state == "pending"]
                rule = next(iter(new), None)
            if rule or remark.kind != "suggestion":
                await adoption.apply_retractions(tables, project_id, (rule or speaker.turn).at)
        if rule:
            resources.publish(MemoryStored(str(Ref("memory", rule.id))))
            if rule.project_id != GLOBAL_ID and not speaker.confined:
                await self._compare_projects(rule)

    async def _compare_projects(self, rule: Memory) -> None:
        resources, embed = self._resources, adoption.embedding(self._resources)
        others = await resources.store.read.rules.elsewhere([rule.project_id, GLOBAL_ID])
        shared = await resources.store.read.rules.of_projects([GLOBAL_ID]) if others else []

        def alike(memories: list[Memory]) -> list[Memory]:
            return [m for m in memories if restates(rule.text, m.text, embed)]

        if twins := await resources.cpu.run(lambda: [] if alike(shared) else alike(others)):
            async with resources.store.write() as tables:
                if await tables.memories.get([rule.id]):
                    await adoption.suggest_everywhere(tables, rule, twins[0])

    async def _reconsider(self, session: Session) -> None:
        """Turn the rules that an earlier release was too quick to adopt into suggestions."""
        store, repeats = self._resources.store, self._resources.settings.reflection.repeat_sessions
        for rule, last_turn in await store.read.memories.harvested(session.id, 0):
            if rule.reflection_kind != "inherit" or rule.state != "active":
                continue
            said = [s for t in await store.read.turns.get([last_turn]) for s in typed_sentences(t)]
            typed = " ".join(rule.text.split()) in " ".join(said)
            recurred = await store.read.rules.sessions_of([rule.id]) >= repeats
            likely = recurred and lasting(rule.text, ["prompt"], None) >= NOTICED
            if not (typed and (is_explicit(rule.text) or likely)):
                async with store.write() as tables:
                    await tables.rules.suggest(rule.id)


async def _unchanged(tables: Tables, session: Session) -> Session | None:
    """The session, unless turns were removed from it or it was moved since it was read."""
    found = await tables.sessions.get([session.id])
    same = [
        s for s in found if (s.revision, s.project_id) == (session.revision, session.project_id)
    ]
    return next(iter(same), None)
