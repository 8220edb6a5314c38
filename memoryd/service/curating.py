"""What people say about what is stored: pins and feedback."""

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import Memory, Ref
from memoryd.schemas.replies import MemoryView, Shown
from memoryd.schemas.requests import Feedback, Pin
from memoryd.service.core import Core, parse_id
from memoryd.service.views import Views
from memoryd.store.tables import Tables
from memoryd.workers.dedup.settling import revive


class Curating(Core):
    async def pin(self, request: Pin) -> MemoryView:
        async with self._store.write() as tables:
            memory = await self._original(tables, request.id)
            if memory.state == "superseded":
                raise InvalidInputError(f"m{memory.id} is superseded: remember it again instead")
            doubted = memory.doubted and not request.pinned
            await tables.memories.mark(memory.id, pinned=request.pinned, doubted=doubted)
            await self._review(tables, memory)
        return await self._view(memory.id)

    async def feedback(self, request: Feedback) -> Shown:
        """`helpful` counts as use. A memory that is `wrong` is archived until it is confirmed."""
        ref, wrong = parse_id(request.id), request.verdict == "wrong"
        async with self._store.write() as tables:
            await self._item(tables, request.id)
            memory = None
            if wrong or ref.kind == "memory":
                memory = await self._original(tables, request.id)
                ref = Ref("memory", memory.id)
            if wrong:
                for replaced in await tables.memories.predecessors([ref.id]):
                    await revive(tables, replaced)
            else:
                await tables.accesses.add(ref, "confirmed", self._with.clock())
            if memory:
                await tables.memories.mark(memory.id, pinned=memory.pinned, doubted=wrong)
                await self._review(tables, memory)
        self._supervisor.wake("encoding")
        return await Views(self._store.read).shown(await self._item(self._store.read, str(ref)))

    async def _view(self, memory_id: int) -> MemoryView:
        tables = self._store.read
        [view] = await Views(tables).memories(await tables.memories.get([memory_id]))
        return view

    async def _original(self, tables: Tables, public_id: str) -> Memory:
        """What is said of a duplicate is meant of the memory that it was merged into."""
        memory = await self._memory(tables, public_id)
        if memory.duplicate_of:
            return await self._memory(tables, str(Ref("memory", memory.duplicate_of)))
        return memory
