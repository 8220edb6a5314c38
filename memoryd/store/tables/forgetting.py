"""Finding what is to be forgotten, and clearing the places that quote it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from memoryd.schemas.records import Memory, Session
from memoryd.store.tables.passages import ItemTable
from memoryd.store.tables.projects import GLOBAL_ID


@dataclass
class Deletion:
    """The ids of all that one `forget` deletes."""

    sessions: list[Session] = field(default_factory=list)
    """The sessions that lose turns or distillations."""
    turns: list[int] = field(default_factory=list)
    memories: list[int] = field(default_factory=list)
    distillations: list[int] = field(default_factory=list)


class Forgetting(ItemTable):
    async def files(self) -> list[tuple[str, int]]:
        """Each transcript, with each session that has turns from it."""
        return [(row["file"], row["session_id"]) for row in await self._db.run("forgetting.files")]

    async def sessions_in(self, project_id: int) -> list[Session]:
        return await self._records(Session, "forgetting.sessions_in", project_id=project_id)

    async def turns_of(self, sessions: Sequence[int]) -> list[int]:
        return await self._column("id", "forgetting.turns_of", sessions=sessions)

    async def memories_of(self, sessions: Sequence[int], project_id: int = 0) -> list[int]:
        """The ids of the sessions' memories, and of all the project's."""
        scope = {"sessions": sessions, "project_id": project_id}
        return await self._column("id", "forgetting.memories_of", **scope)

    async def note_rewording(self, memory_id: int, earlier_id: int) -> None:
        """An edited memory has the sources of its earlier wording, and goes when they do."""
        await self._db.run("forgetting.add_rewording", id=memory_id, earlier=earlier_id)
        await self._db.run("forgetting.copy_sources", id=memory_id, earlier=earlier_id)

    async def successors(self, memories: Sequence[int]) -> dict[int, int | None]:
        rows = await self._db.run("forgetting.places", ids=memories)
        return {row["id"]: row["superseded_by"] for row in rows}

    async def projects_of(self, deletion: Deletion) -> set[int]:
        projects = await self._column("project_id", "forgetting.places", ids=deletion.memories)
        return {*projects, *(session.project_id for session in deletion.sessions)}

    async def bar(self, memory: Memory, source_ids: Iterable[str]) -> None:
        """Mark these source ids as already seen, so that no memory is stored under them again."""
        key = {"project_id": memory.project_id, "id": memory.id}
        await self._db.run_many("forgetting.bar", [key | {"source_id": s} for s in source_ids])

    async def clear_traces(self, deletion: Deletion, projects: Collection[int]) -> None:
        """Delete edits and errors that may quote the items, and invalidate work in progress."""
        sessions = [session.id for session in deletion.sessions]
        await self._db.run("forgetting.interrupt", sessions=sessions)
        await self._db.run(
            "forgetting.drop_edits", everywhere=GLOBAL_ID in projects, projects=list(projects)
        )
        await self._db.run(
            "forgetting.drop_failures", memories=deletion.memories, sessions=sessions
        )
        await self._db.run("forgetting.drop_last_errors")

    async def old_outputs(self, before: float, note: str, after: int, limit: int) -> list[int]:
        """Distilled tool results from before a time, that are not yet replaced by `note`."""
        page = {"before": before, "note": note, "after": after, "limit": limit}
        return await self._column("id", "forgetting.old_outputs", **page)

    async def drop_outputs(self, ids: Sequence[int], note: str, tokens: int) -> None:
        """Replace tool results with `note`. The rows stay, since other items refer to them."""
        await self._passages.remove("turn", ids)
        await self._db.run("forgetting.blank_outputs", ids=ids, note=note, tokens=tokens)
        # A short last segment would be redone with later turns, and now without its outputs.
        await self._db.run("forgetting.seal", ids=ids)
