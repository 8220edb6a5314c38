"""The numbers by which projects and memories are known in every store.

One is made when an item is first sent, from what the item is then, and stays through renames,
merges and redaction. Two stores that made different ones for an item both keep both.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from memoryd.schemas.records import Memory, Project
from memoryd.store.sql import Table
from memoryd.store.tables.tombstones import digest_of


class Known(NamedTuple):
    identities: tuple[int, ...]
    twin: int


class Identities(Table):
    async def of_project(self, project_id: int) -> dict[int, bool]:
        """Each identity, with whether it came with a project that was merged into this one."""
        rows = await self._db.run("identities.of_project", id=project_id)
        return {row["identity"]: bool(row["absorbed"]) for row in rows}

    async def projects(self, identities: Sequence[int]) -> list[int]:
        found = await self._column("project_id", "identities.projects", identities=identities)
        return list(dict.fromkeys(found))

    async def add_to_project(
        self, project_id: int, identities: Sequence[int], *, absorbed: bool = False
    ) -> None:
        rows = [{"identity": each, "id": project_id, "absorbed": absorbed} for each in identities]
        await self._db.run_many("identities.add_to_project", rows)

    async def identify_project(self, project: Project, keys: Sequence[str]) -> None:
        identity = digest_of("project", project.name, sorted(keys))
        while await self.projects([identity]):
            identity = digest_of(identity)
        await self.add_to_project(project.id, [identity])

    async def of_memories(self, ids: Sequence[int]) -> dict[int, Known]:
        rows = defaultdict(list)
        for row in await self._db.run("identities.of_memories", ids=ids):
            rows[row["memory_id"]].append(row)
        return {
            memory_id: Known(tuple(row["identity"] for row in its), its[0]["twin"])
            for memory_id, its in rows.items()
        }

    async def memory(self, identities: Sequence[int]) -> int | None:
        found = await self._column("memory_id", "identities.memories", identities=identities)
        return next(iter(found), None)

    async def add_to_memory(self, memory_id: int, known: Known) -> None:
        rows = [{"identity": n, "id": memory_id, "twin": known.twin} for n in known.identities]
        await self._db.run_many("identities.add_to_memory", rows)

    async def identify_twins(self, memory: Memory) -> dict[int, int]:
        """Identify each stored memory that equals this one. Returns their ids by twin."""
        content = {
            "at": memory.at,
            "text": memory.text,
            "type": memory.type,
            "source": memory.source,
            "kind": memory.reflection_kind or memory.note_kind or "",
        }
        rows = await self._db.run("identities.twins", project_id=memory.project_id, **content)
        twins = {row["twin"]: row["id"] for row in rows if row["twin"] is not None}
        for row in (row for row in rows if row["twin"] is None):
            [name] = await self._column("name", "projects.get", id=memory.project_id)
            twin = next(number for number in count() if number not in twins)
            identity = digest_of("memory", name, content, twin)
            while await self.memory([identity]):
                identity = digest_of(identity)
            await self.add_to_memory(row["id"], Known((identity,), twin))
            twins[twin] = row["id"]
        return twins
