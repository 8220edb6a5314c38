"""Hiding: taking a memory out of use in a way that can be undone."""

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.replies import MemoryView
from memoryd.schemas.requests import Hide
from memoryd.service.curating import Curating
from memoryd.service.remembering import Remembering
from memoryd.service.views import Views
from memoryd.workers.dedup.settling import revive


class Hiding(Remembering, Curating):
    async def hide(self, request: Hide) -> MemoryView:
        """A hidden memory is out of recall, context, counts and the duplicate check."""
        async with self._store.write() as tables:
            memory = await self._original(tables, request.id)
            if memory.state == "superseded":
                raise InvalidInputError(f"m{memory.id} is superseded, and so already out of use")
            if request.hidden:
                await tables.memories.hide(memory.id)
            elif memory.state == "hidden":
                await revive(tables, memory)
            [memory] = await tables.memories.get([memory.id])
        if memory.state == "pending":
            self._supervisor.wake("encoding")
            memory = await self._settled(memory)
        [view] = await Views(self._store.read).memories([memory])
        return view
