"""Learning: keeps the rules and facts that a person typed, and suggests likely rules."""

from memoryd.distill.classifier import FITTED_ON
from memoryd.notes.rules.cues import setting_cues
from memoryd.notes.rules.likeness import restates
from memoryd.notes.rules.remarks import Remark, lasting, read_remarks
from memoryd.reading.typed import typed_sentences
from memoryd.schemas.events import HandoffWritten, MemoryStored
from memoryd.schemas.records import Item, Memory, Ref, Session, Turn, default_importance
from memoryd.store.tables import Tables
from memoryd.store.tables.memories import harvest_key
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.passages import cut_passages
from memoryd.workers import adoption, noting
from memoryd.workers.worker import Lane, Worker

BATCH = 20
MOST_COUNTED = 100_000
# A cached model loads within this. Learning does not wait for a download.
MODEL_WAIT_SECONDS = 10


class LearningWorker(Worker):
    """It has one lane, since what it does with a sentence depends on all the others."""

    name = "learning"
    wakes_on = (HandoffWritten,)

    async def backlog(self) -> int:
        rules = self._resources.store.read.rules
        return len(await rules.to_recheck(MOST_COUNTED)) + len(await rules.unlearnt(MOST_COUNTED))

    async def take(self, lane: Lane) -> list[Item]:
        rules = self._resources.store.read.rules
        if ids := await rules.to_recheck(BATCH):
            return [Item("memory", n) for n in ids]
        return [Item("session", n) for n in await rules.unlearnt(1)]

    async def work(self, items: list[Item]) -> None:
        tables, ids = self._resources.store.read, [item.id for item in items]
        if items[0].kind == "memory":
            for rule in await tables.memories.get(ids):
                await self._recheck(rule)
            return
        if self._resources.settings.embedding.model == FITTED_ON:
            await self._resources.embedder.get(MODEL_WAIT_SECONDS)
        for session in await tables.sessions.get(ids):
            await self._learn(session)

    async def _learn(self, session: Session) -> None:
        """Storing a remark twice is harmless, so progress is recorded after the whole batch."""
        store = self._resources.store
        progress = await store.read.handoffs.progress(session.id)
        after, until = progress.learnt_to, progress.handed_to
        prompts = await store.read.rules.prompts(session.id, after, until, BATCH)
        for turn in prompts:
            await self._learn_from(adoption.Speaker(session, turn, progress.confined))
        async with store.write() as tables:
            reached = prompts[-1].id if len(prompts) == BATCH else until
            await tables.rules.advance(session, after, reached)

    async def _learn_from(self, speaker: adoption.Speaker) -> None:
        resources, turn = self._resources, speaker.turn
        embed = adoption.embedding(resources)
        remarks = await resources.cpu.run(lambda: read_remarks(typed_sentences(turn), embed))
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
            if known or not await noting.is_unchanged(tables, session):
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
            if not await noting.is_unchanged(tables, speaker.session):
                return
            if remark.kind != "suggestion":
                await tables.rules.note_retraction(speaker.turn.id)
            if remark.kind != "retraction":
                repeats = resources.settings.reflection.repeat_sessions
                stored = await adoption.store_remark(tables, speaker, remark, relatives, repeats)
                new = [m for m in await tables.memories.get([stored or 0]) if m.state == "pending"]
                rule = next(iter(new), None)
            if rule:
                await _record_adoption(tables, rule, resources.clock())
            if rule or remark.kind != "suggestion":
                since = (rule or speaker.turn).at
                await adoption.apply_retractions(tables, project_id, since, resources.clock())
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

    async def _recheck(self, rule: Memory) -> None:
        """Demote a rule that an earlier release took from wording, if this one would not."""
        resources, read = self._resources, self._resources.store.read
        said = [rule, *await read.memories.duplicates([rule.id])]
        turns = await read.turns.get(await read.memories.sources([m.id for m in said]))
        stands = await resources.cpu.run(lambda: _would_adopt([m.text for m in said], turns))
        async with resources.store.write() as tables:
            await tables.rules.note_rechecked(rule.id)
            if not stands:
                score = round(lasting(rule.text, setting_cues(rule.text, 1), None), 2)
                if await tables.rules.demote(rule.id, score, resources.clock()):
                    await tables.changes.record(resources.clock(), "memoryd", "demote", rule)


async def _record_adoption(tables: Tables, rule: Memory, now: float) -> None:
    """A rule that is still pending may have been written by someone, or met before."""
    changes = await tables.changes.of_memories([rule.id])
    if rule.source == "distillation" and not any(c.action in ("add", "accept") for c in changes):
        await tables.changes.record(now, "memoryd", "accept", rule)


def _would_adopt(wordings: list[str], turns: list[Turn]) -> bool:
    """Whether any of a rule's wordings is unmistakable in its prompt, or alone if that is gone."""
    wordings = [" ".join(text.split()) for text in wordings]
    prompts = list(map(typed_sentences, turns)) or [[text] for text in wordings]
    remarks = (remark for sentences in prompts for remark in read_remarks(sentences, None))
    orders = [remark.text for remark in remarks if remark.kind == "rule"]
    return any(order in text or text in order for order in orders for text in wordings)
