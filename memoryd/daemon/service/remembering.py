"""Taking in a memory, and telling its sender what became of it."""

import time

from memoryd.daemon.service.core import Core
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.events import MemoryStored
from memoryd.schemas.records import Category, Memory, MemoryType, Ref, default_importance
from memoryd.schemas.replies import Remembered
from memoryd.schemas.requests import Remember
from memoryd.store.tables import Tables
from memoryd.text.harness import strip_harness
from memoryd.text.passages import cut_passages
from memoryd.text.redaction import redact
from memoryd.workers.encoding import Encoding


class Remembering(Core):
    async def remember(self, request: Remember) -> Remembered:
        self._check_size("the memory", request.text, "memory_bytes")
        memory_type = _type_of(request)
        text = await self._with.cpu.run(lambda: redact(strip_harness(request.text, "tool")).strip())
        if not text:
            raise InvalidInputError("the memory is empty, or holds only private or recalled text")
        cuts = await self._with.cpu.run(lambda: cut_passages(text, Category[memory_type.upper()]))
        importance = request.importance
        if importance is None:
            importance = default_importance(memory_type, request.source)
        async with self._store.write() as tables:
            project = await self._ensure_project(tables, request.project)
            draft = Memory(
                id=0,
                project_id=project.id,
                text=text,
                type=memory_type,
                source=request.source,
                state="pending",
                importance=importance,
                at=request.at.timestamp() if request.at else self._with.clock(),
                reflection_kind=request.reflection_kind,
                replaces=await self._replaced(tables, request.replaces, project.id),
            )
            memory = await tables.memories.add(draft, cuts)
        self._with.publish(MemoryStored(str(Ref("memory", memory.id))))
        return await self._verdict(await self._settled(memory))

    async def _replaced(self, tables: Tables, public_id: str | None, project_id: int) -> int | None:
        if public_id is None:
            return None
        old = await self._memory(tables, public_id)
        if old.project_id != project_id:
            project = await tables.projects.get(old.project_id)
            raise InvalidInputError(f"m{old.id} belongs to another project, {project.name}")
        if old.duplicate_of:
            old = await self._memory(tables, str(Ref("memory", old.duplicate_of)))
        if old.superseded_by:
            raise InvalidInputError(f"m{old.id} was already replaced, by m{old.superseded_by}")
        return old.id

    async def _settled(self, memory: Memory) -> Memory:
        """The memory after the encoding worker's verdict, or as it is if none comes soon."""
        tables = self._store.read
        if (await tables.workers.states())["encoding"].paused:
            return memory
        deadline = time.monotonic()
        if self._mode == "daemon":
            deadline += self._with.settings.dedup.verdict_seconds
        else:
            await Encoding(self._with).finish(memory.id)
        while True:
            progress = self._supervisor.next_progress()
            [memory] = await tables.memories.get([memory.id]) or [memory]
            if memory.state != "pending" or self._stopping or time.monotonic() >= deadline:
                return memory
            await progress.wait(deadline - time.monotonic())

    async def _verdict(self, memory: Memory) -> Remembered:
        public_id = str(Ref("memory", memory.id))
        if memory.state == "pending":
            return Remembered(id=public_id, outcome="queued")
        kept = memory.duplicate_of or memory.id
        rivals = (await self._store.read.memories.conflicts([kept])).get(kept, [])
        return Remembered(
            id=public_id,
            outcome="duplicate" if memory.duplicate_of else "stored",
            duplicate_of=str(Ref("memory", kept)) if memory.duplicate_of else None,
            similarity=memory.similarity,
            conflicts_with=[str(Ref("memory", rival)) for rival in rivals],
        )


def _type_of(request: Remember) -> MemoryType:
    memory_type = request.type or ("reflection" if request.reflection_kind else "fact")
    if (memory_type == "reflection") != bool(request.reflection_kind):
        raise InvalidInputError(
            "a reflection, and no other type, needs a reflection kind: inherit or derive"
        )
    return memory_type
