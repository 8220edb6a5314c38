"""One round with a folder: read what is new there, write what is new here, and tidy up.

The store remembers which files it has seen, and the facts that they hold. If one goes missing, or
the folder or the settings are others, it starts over: it reads all, and writes what is lacking.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.parcels import Bundle, Parcel
from memoryd.schemas.settings import KIB, SyncSettings
from memoryd.service.runtime import Runtime
from memoryd.service.sync import facts
from memoryd.service.sync.folder import (
    LOSSES,
    PLAIN,
    Folder,
    KeyMismatchError,
    UnreadableError,
    in_order,
    owner,
)
from memoryd.service.sync.merging import merge_parcel
from memoryd.service.sync.packing import Packed, Packer
from memoryd.service.sync.sifting import sift, take_losses
from memoryd.store.tables.sync import Machine, SeenFile

PARCELS_IN_A_FILE = 8
SMALL_BYTES = 64 * KIB
MOST_SMALL_FILES = 64
_WAITING = "needs something from a file that has not come yet"


@dataclass
class Tally:
    turns: int = 0
    memories: int = 0


@dataclass
class Round:
    runtime: Runtime
    folder: Folder
    settings: SyncSettings
    name: str
    """This machine's."""
    received: Tally = field(default_factory=Tally)
    sent: Tally = field(default_factory=Tally)
    forgotten: int = 0
    rewritten: int = 0
    left: dict[str, str] = field(default_factory=dict)
    """Why each file is left for later."""
    _heard: dict[str, str] = field(default_factory=dict)
    """The names of the machines that wrote something new, by their ids."""
    _mismatched: list[str] = field(default_factory=list)

    async def run(self) -> None:
        tables = self.runtime.store.read
        if await tables.sync.loading():
            raise InvalidInputError("an export is half imported: finish that before you sync")
        listing = await asyncio.to_thread(self.folder.listing)
        await asyncio.to_thread(self.folder.drop_draft)
        before = await tables.sync.files()
        if not await tables.sync.known([self._terms]):
            await self._start_over()
        elif _is_all_read(listing, before) and not await tables.sync.outbox():
            await self._note_machines(listing)
            return
        await self._read(listing, before)
        seen = await tables.sync.files()
        self._check_key(readable=any(name in listing and name not in self.left for name in seen))
        lost = [f for f in seen.values() if not _is_same(f, listing.get(f.name))]
        if any(not file.replaced for file in lost):
            await self._start_over()
            await self._read(listing, seen)
        elif lost:
            async with self.runtime.store.write() as writing:
                await writing.sync.drop_files([file.name for file in lost])
        await self._note_machines(listing)
        await self._write()
        # Its own files that are damaged, or from before it had this key, are now written again.
        spoilt = {file.name for file in lost} | (before.keys() & self._mismatched)
        for name in (each for each in spoilt if owner(each) == self.folder.machine):
            if self.left.pop(name, None):
                await asyncio.to_thread(self.folder.remove, name)
        await self._compact()

    async def make_folder(self) -> None:
        """One that was used before is not made again, since its disk may just not be mounted."""
        if await asyncio.to_thread(os.path.lexists, self.folder.path):
            return
        if await self.runtime.store.read.sync.known([self._place]):
            raise InvalidInputError(
                f"cannot sync through {self.folder.path}: it is no longer there. Mount its disk, or"
                " make the folder yourself to begin anew"
            )
        await asyncio.to_thread(self.folder.path.mkdir, mode=0o700)

    @property
    def _place(self) -> int:
        return facts.fact("folder", str(self.folder.path))

    @property
    def _terms(self) -> int:
        """Stands for all that decides what is read and written."""
        has_chat_model = self.runtime.observer.enabled
        chosen = sorted(self.settings.keep_local), self.settings.tool_output, has_chat_model
        exclude = self.runtime.settings.capture.exclude
        return facts.fact(str(self.folder.path), self.folder.seal, chosen, exclude)

    async def _start_over(self) -> None:
        async with self.runtime.store.write() as tables:
            await tables.sync.start_over()
            await tables.sync.add_facts([self._terms, self._place])

    def _check_key(self, *, readable: bool) -> None:
        """Nothing is written in the clear to an encrypted folder, or under the wrong key."""
        if self._mismatched and (self.folder.seal == PLAIN or not readable):
            name = self._mismatched[0]
            raise InvalidInputError(
                f"{self.folder.path / name} {self.left[name]}. Nothing was written"
            )

    async def _open(self, name: str) -> Bundle | None:
        try:
            return await asyncio.to_thread(self.folder.read, name)
        except UnreadableError as error:
            self.left[name] = str(error)
            if isinstance(error, KeyMismatchError):
                self._mismatched.append(name)
            return None

    async def _read(self, listing: dict[str, SeenFile], before: dict[str, SeenFile]) -> None:
        seen = await self.runtime.store.read.sync.files()
        due = [n for n, f in listing.items() if not _is_same(f, seen.get(n)) or seen[n].waiting]
        due.sort(key=in_order)
        # Losses are taken together, since the store is searched for them.
        losses = {n: b for n in due if n.endswith(LOSSES) and (b := await self._open(n))}
        parcels = [parcel for bundle in losses.values() for parcel in bundle.parcels]
        self.forgotten += await take_losses(self.runtime, parcels)
        replaced: list[str] = []
        while due:
            waiting, received = [], replace(self.received)
            for name in due:
                if bundle := losses.get(name) or await self._open(name):
                    if name not in before:
                        self._heard[owner(name)] = bundle.machine
                    replaced += bundle.replaces
                    waiting += [name] if await self._merge(listing[name], bundle) else []
            self.left = {n: why for n, why in self.left.items() if why != _WAITING}
            self.left |= dict.fromkeys(waiting, _WAITING)
            due = waiting if len(waiting) < len(due) or received != self.received else []
        if replaced:
            async with self.runtime.store.write() as tables:
                await tables.sync.mark_replaced(replaced)

    async def _merge(self, file: SeenFile, bundle: Bundle) -> bool:
        """Returns whether some of it has to wait."""
        said, waiting, held_losses = list[int](), False, False
        for parcel in bundle.parcels:
            said += facts.of_losses(parcel)
            if owner(file.name) == self.folder.machine:  # The store was restored, or lost.
                parcel = _unclaimed(parcel)
            outcome = await merge_parcel(self.runtime, parcel, self.name)
            self.received.turns += outcome.turns
            self.received.memories += outcome.memories
            said += outcome.facts
            waiting |= outcome.waiting
            held_losses |= outcome.held_losses
        async with self.runtime.store.write() as tables:
            await tables.sync.add_facts(said)
            await tables.sync.save_file(replace(file, waiting=waiting))
            if held_losses:
                await tables.sync.notice("losses")
        return waiting

    async def _note_machines(self, listing: dict[str, SeenFile]) -> None:
        now = self.runtime.clock()
        known = {each.id: each for each in await self.runtime.store.read.sync.machines()}
        problems = {owner(name): f"{name} {why}" for name, why in sorted(self.left.items())[::-1]}
        present = set(map(owner, listing)) - {self.folder.machine}
        if gone := list(known.keys() - present):
            async with self.runtime.store.write() as tables:
                await tables.sync.drop_machines(gone)
        for each in present:
            machine = replace(
                known.get(each) or Machine(each, each, now), problem=problems.get(each)
            )
            if each in self._heard:
                machine = replace(machine, name=self._heard[each], heard_at=now)
            if machine != known.get(each):
                async with self.runtime.store.write() as tables:
                    await tables.sync.save_machine(machine)

    async def _write(self) -> None:
        store = self.runtime.store
        notices = await store.read.sync.outbox()
        kinds = {notice.kind for notice in notices}
        packer = Packer(store, self.settings, self.name, self.runtime.observer.enabled)
        if "losses" in kinds:
            await self._send(packer.losses(), losses=True)
        if "secrets" in kinds or ("losses" in kinds and await store.read.forgetting.any_losses()):
            await self._sift_files(secrets="secrets" in kinds)
        await self._send(packer.parcels(notices))
        if not any(owner(name) == self.folder.machine for name in await store.read.sync.files()):
            await self._save([])  # So that the others hear of this machine.
        if notices:
            async with store.write() as tables:
                await tables.sync.clear(notices)

    async def _send(self, parcels: AsyncIterator[Packed], *, losses: bool = False) -> None:
        ready: list[Parcel] = []
        said: list[int] = []
        async for packed in parcels:
            ready.append(parcel := await sift(self.runtime.store.read, packed.parcel))
            said += packed.facts + list(map(facts.of_record, parcel.projects))
            self.sent.turns += sum(len(stretch.turns) for stretch in parcel.stretches)
            self.sent.memories += len(parcel.memories)
            if len(ready) == PARCELS_IN_A_FILE:
                await self._save(ready, said, losses=losses)
                ready, said = [], []
        if ready:
            await self._save(ready, said, losses=losses)

    async def _save(
        self,
        parcels: Sequence[Parcel],
        said: Sequence[int] = (),
        *,
        losses: bool = False,
        replaces: Sequence[str] = (),
        waiting: bool = False,
    ) -> None:
        bundle = Bundle(machine=self.name, replaces=tuple(replaces), parcels=tuple(parcels))
        file = await asyncio.to_thread(self.folder.write, bundle, losses=losses)
        async with self.runtime.store.write() as tables:
            await tables.sync.add_facts(said)
            await tables.sync.save_file(replace(file, waiting=waiting))
            await tables.sync.mark_replaced(replaces)

    async def _remove(self, name: str) -> None:
        await asyncio.to_thread(self.folder.remove, name)
        async with self.runtime.store.write() as tables:
            await tables.sync.drop_files([name])

    async def _sift_files(self, *, secrets: bool) -> None:
        """Delete each file that holds something forgotten, after writing the rest of it anew.

        That goes for another machine's files too, since it may never come back to do so.
        """
        tables = self.runtime.store.read
        for name, file in sorted((await tables.sync.files()).items()):
            if name.endswith(LOSSES) or not (bundle := await self._open(name)):
                continue
            sifted = tuple([await sift(tables, each, secrets=secrets) for each in bundle.parcels])
            if sifted != bundle.parcels:
                if not file.replaced:
                    replaces = [name, *bundle.replaces]
                    await self._save(sifted, replaces=replaces, waiting=file.waiting)
                await self._remove(name)
                self.rewritten += 1

    async def _compact(self) -> None:
        """Join this machine's small files, so that a folder stays quick to list.

        They are deleted only the next time, when the others are sure to have the joined one.
        """
        files = (await self.runtime.store.read.sync.files()).values()
        own = [f for f in files if owner(f.name) == self.folder.machine and LOSSES not in f.name]
        small = sorted(
            f.name for f in own if f.size < SMALL_BYTES and not (f.replaced or f.waiting)
        )
        if len(small) < MOST_SMALL_FILES:
            return
        with suppress(UnreadableError):  # The next round finds the damage.
            names = small[:MOST_SMALL_FILES]
            bundles = [await asyncio.to_thread(self.folder.read, name) for name in names]
            await self._save([p for bundle in bundles for p in bundle.parcels], replaces=names)
            for file in own:
                if file.replaced:
                    await self._remove(file.name)


def _is_same(file: SeenFile, other: SeenFile | None) -> bool:
    return other is not None and (file.size, file.modified) == (other.size, other.modified)


def _is_all_read(listing: dict[str, SeenFile], seen: dict[str, SeenFile]) -> bool:
    return listing.keys() == seen.keys() and all(
        _is_same(file, listing[name]) and not file.waiting for name, file in seen.items()
    )


def _unclaimed(parcel: Parcel) -> Parcel:
    stretches = tuple(each.model_copy(update={"claimed": False}) for each in parcel.stretches)
    return parcel.model_copy(update={"stretches": stretches})
