"""Putting memories right: editing one, undoing a merge, and settling a conflict."""

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import Ref
from memoryd.schemas.replies import MemoryView, Remembered
from memoryd.schemas.requests import Edit, Remember, Resolve, Unmerge
from memoryd.service.curating import Curating
from memoryd.service.remembering import Remembering
from memoryd.workers.dedup.duplicates import build_dedup_context
from memoryd.workers.dedup.settling import revive


class Correcting(Remembering, Curating):
    async def edit(self, request: Edit) -> Remembered:
        """The new text is a new memory that replaces the old, which stays on record."""
        tables = self._store.read
        old = await self._original(tables, request.id)
        return await self.remember(
            Remember(
                text=request.text,
                project=(await tables.projects.get(old.project_id)).name,
                type=old.type,
                reflection_kind=old.reflection_kind,
                importance=old.importance,
                pinned=old.pinned,
                source=request.source,
                replaces=str(Ref("memory", old.id)),
            )
        )

    async def unmerge(self, request: Unmerge) -> MemoryView:
        """Make a duplicate a memory of its own. It skips the guard, which would merge it again."""
        async with self._store.write() as tables:
            memory = await self._memory(tables, request.id)
            if not memory.duplicate_of:
                raise InvalidInputError(f"m{memory.id} is not a duplicate")
            context = build_dedup_context(memory, self.settings.dedup)
            await revive(tables, memory)
            await tables.memories.activate(memory.id, context.normal, context.signature)
            await tables.accesses.take_back(
                Ref("memory", memory.duplicate_of), "restated", memory.at
            )
        self._supervisor.wake("encoding")
        return await self._view(memory.id)

    async def resolve(self, request: Resolve) -> MemoryView:
        """Of two memories that may conflict, one supersedes the other, or both stand."""
        async with self._store.write() as tables:
            kept = await self._original(tables, request.id)
            other = await self._original(tables, request.other)
            links = await tables.memories.conflicts([kept.id])
            if kept.state == "superseded" or other.id not in links.get(kept.id, []):
                raise InvalidInputError(f"m{kept.id} and m{other.id} are not in conflict")
            await tables.memories.unlink(kept.id, other.id)
            if not request.keep_both:
                await tables.memories.supersede(other.id, kept.id)
                await tables.accesses.add(Ref("memory", kept.id), "confirmed", self._with.clock())
                await tables.memories.mark(kept.id, pinned=kept.pinned, doubted=False)
                await self._review(tables, kept)
        return await self._view(kept.id)
