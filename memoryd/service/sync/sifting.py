"""Forgetting across machines: taking losses into the store, and what is lost out of parcels."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from memoryd.schemas.events import ItemsForgotten
from memoryd.schemas.parcels import (
    Delivery,
    MemoryRecord,
    Parcel,
    ProjectRecord,
    SessionRef,
    Standing,
    Stretch,
    TurnRecord,
    Verdict,
    turns_of,
)
from memoryd.service.forget import scrub, scrub_backups
from memoryd.service.forget.carrying import carry_bans, carry_tombstones
from memoryd.service.runtime import Runtime
from memoryd.store.tables import Tables
from memoryd.store.tables.forgetting import Losses, Sought
from memoryd.store.tables.tombstones import Delivered, Tombstone
from memoryd.text.masking import FORGOTTEN, Ban, mask
from memoryd.text.redaction import redact


async def losses_in(tables: Tables, parcels: Sequence[Parcel]) -> Losses:
    """Their bans, and those of their tombstones that are news to this store."""
    bans = list({Ban(**ban.model_dump()) for parcel in parcels for ban in parcel.bans})
    theirs = dict(sorted((t.digest, t.at) for parcel in parcels for t in parcel.tombstones))
    ours = await tables.tombstones.times(list(theirs)) if theirs else {}
    new = [
        Tombstone(each, at) for each, at in theirs.items() if each not in ours or at > ours[each]
    ]
    return Losses(tombstones=new, bans=bans)


async def take_losses(runtime: Runtime, parcels: Sequence[Parcel]) -> int:
    """Forget in the store and its backups what another machine has forgotten.

    Returns how many of the store's turns and memories that deleted or masked.
    """
    store = runtime.store
    losses = await losses_in(store.read, parcels)
    bans, new = list(losses.bans), list(losses.tombstones)
    if not (bans or new):
        return 0
    is_news = any(each.at for each in new) or bool(set(bans) - set(await store.read.bans.listed()))
    deletions = await store.read.forgetting.deletions()
    async with store.forgetting(Sought(elsewhere=is_news), dry_run=False):
        forgotten = await carry_bans(store, bans) + await carry_tombstones(store, new)
    if await store.read.forgetting.deletions() > deletions:
        runtime.publish(ItemsForgotten(forgotten))
        await scrub(runtime)
    await scrub_backups(runtime)
    return forgotten


async def sift(tables: Tables, parcel: Parcel, *, secrets: bool = False) -> Parcel:
    """The parcel without what this store knows to be forgotten, and if asked, redacted again."""
    bans = await tables.bans.listed()
    sieve = _Sieve(bans, secrets, defaultdict(set), set())
    if await tables.tombstones.any():
        await sieve.find_buried(tables, parcel)
    elif not (bans or secrets):
        return parcel
    return await asyncio.to_thread(sieve.sift, parcel)


@dataclass
class _Sieve:
    bans: Sequence[Ban]
    secrets: bool
    turns: dict[SessionRef, set[str]]
    """The source ids of buried turns."""
    memories: set[int]
    """The identities of buried memories."""

    async def find_buried(self, tables: Tables, parcel: Parcel) -> None:
        names = {project.identities[0]: _names(project) for project in parcel.projects}
        named: dict[SessionRef, set[Delivery]] = defaultdict(set)
        for stretch in parcel.stretches:
            named[stretch.session].update(_deliveries(stretch))
        for turn in chain.from_iterable(map(turns_of, parcel.memories)):
            named[turn.session].add(turn.delivery)
        for session, deliveries in named.items():
            places = [""] if session.agent and not session.filed_by else names[session.project]
            arriving = [Delivered(d.source_id, d.fingerprint, d.at) for d in deliveries]
            self.turns[session] = await tables.tombstones.barred_in(
                session.agent, session.name, places, arriving
            )
        linked = [each for memory in parcel.memories for each in _links(memory) if each]
        self.memories.update(await tables.tombstones.times(linked))
        for memory in parcel.memories:
            if await tables.tombstones.stand_for(memory.as_memory(0), names[memory.project]):
                self.memories.update(memory.identities)

    def sift(self, parcel: Parcel) -> Parcel:
        for memory in filter(self._is_lost, parcel.memories):
            self.memories.update(memory.identities)
        memories = [m for m in parcel.memories if self.memories.isdisjoint(m.identities)]
        return parcel.model_copy(
            update={
                "stretches": tuple(filter(None, map(self._stretch, parcel.stretches))),
                "memories": tuple(map(self._memory, memories)),
            }
        )

    def _is_lost(self, memory: MemoryRecord) -> bool:
        cites_lost = any(t.delivery.source_id in self.turns[t.session] for t in memory.evidence)
        return cites_lost or self._masked(memory.text) != memory.text

    def _masked(self, text: str) -> str:
        """The mark is left alone, even if a part of it is banned."""
        return FORGOTTEN.join(mask(part, self.bans) for part in text.split(FORGOTTEN))

    def _redacted(self, text: str) -> str:
        return redact(text) if self.secrets else text

    def _turn(self, turn: TurnRecord) -> TurnRecord:
        text = self._masked(self._redacted(turn.text))
        speaker = turn.speaker and self._masked(turn.speaker)
        return turn.model_copy(update={"text": text, "speaker": speaker})

    def _stretch(self, stretch: Stretch) -> Stretch | None:
        buried = self.turns[stretch.session]

        def kept(delivery: Delivery | None) -> Delivery | None:
            return None if delivery is None or delivery.source_id in buried else delivery

        left = stretch.model_copy(
            update={
                "turns": tuple(self._turn(turn) for turn in stretch.turns if kept(turn.delivery)),
                "twins": tuple(filter(kept, stretch.twins)),
                "verdicts": tuple(each for each in stretch.verdicts if kept(each.delivery)),
                **{
                    mark: kept(getattr(stretch, mark)) for mark in ("after", "noted_to", "asked_to")
                },
            }
        )
        return left if _deliveries(left) else None

    def _memory(self, memory: MemoryRecord) -> MemoryRecord:
        """As in a store, one that was merged into or replaced by a forgotten one stands again."""

        def kept(identity: int | None) -> int | None:
            return None if identity in self.memories else identity

        standing = memory.standing
        if standing.target in self.memories:
            standing = Standing(revision=standing.revision, kind="live")
        return memory.model_copy(
            update={
                "text": self._redacted(memory.text),
                "paths": memory.paths if self._masked(memory.paths) == memory.paths else "",
                "standing": standing,
                "first_wording": kept(memory.first_wording),
                "apart": tuple(filter(kept, memory.apart)),
                "changes": tuple(c.model_copy(update={"old": kept(c.old)}) for c in memory.changes),
                "harvest_keys": tuple(
                    (turn, rest)
                    for turn, rest in memory.harvest_keys
                    if turn.delivery.source_id not in self.turns[turn.session]
                ),
            }
        )


def _names(project: ProjectRecord) -> list[str]:
    """What tombstones know the project by."""
    return [
        f"name:{project.name}",
        *(key for key in project.keys if key.startswith(("name:", "remote:"))),
        *(f"identity:{each}" for each in (*project.identities, *project.absorbed)),
    ]


def _deliveries(stretch: Stretch) -> list[Delivery]:
    marks = filter(None, (stretch.after, stretch.noted_to, stretch.asked_to))
    records: list[TurnRecord | Verdict] = [*stretch.turns, *stretch.verdicts]
    return [*marks, *stretch.twins, *(each.delivery for each in records)]


def _links(memory: MemoryRecord) -> Iterable[int | None]:
    olds = (change.old for change in memory.changes)
    return *memory.identities, memory.standing.target, memory.first_wording, *memory.apart, *olds
