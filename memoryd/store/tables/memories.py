"""Memories, the turns that they came from, and the links between them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from memoryd.schemas.records import DAY, STANDING, Cut, Memory, Ref, State
from memoryd.schemas.requests import MemoryFilter
from memoryd.schemas.settings import DecaySettings
from memoryd.store.sql import as_parameters, as_record, digest, in_projects
from memoryd.store.tables.bans import Bans
from memoryd.store.tables.passages import Indexed, ItemTable
from memoryd.store.tables.tombstones import Tombstones
from memoryd.text.masking import FORGOTTEN
from memoryd.text.passages import cut_passages

LARGEST_ID = 2**63 - 1
# A memory's key that begins like this says that a file holds it. It ends in a space and the path.
IN_FILE = "in-file:"
# These tie rules to the block in a repository's file. See `service/team_rules.py`.
FROM_BLOCK, IN_BLOCK, LEFT_BLOCK = "from-block:", "in-block:", "left-block:"
# Keys that say how this machine's files were last found, and so are not sent to another.
LOCAL_KEYS = (IN_FILE, IN_BLOCK)
SUGGESTIONS_LAPSE_AFTER = 30 * DAY


def hashes(normal: str, signature: str) -> dict[str, int]:
    return {"normal_hash": digest(normal), "signature_hash": digest(signature)}


def harvest_key(turn_id: int, kind: str, text: str) -> str:
    """With this, a session that is read again neither repeats a memory nor revives one."""
    return f"t{turn_id}:{kind}:{digest(text):x}"


@dataclass(frozen=True)
class Written:
    """A memory, and a file that said it."""

    id: int
    text: str
    file: str


class Memories(ItemTable):
    async def add(
        self,
        memory: Memory,
        cuts: Sequence[Cut],
        turns: Sequence[int] = (),
        source_id: str | None = None,
    ) -> Memory:
        """Store a memory under a new id, without any string that was forgotten.

        Turns that are imported again after a restore may yield one that was forgotten whole. Only
        a hidden blank is stored for that, since its writer needs an id.
        """
        if await Tombstones(self._db).bars(memory):
            memory, cuts = replace(memory, text=FORGOTTEN, state="hidden"), []
        [text] = await Bans(self._db).masked([memory.text])
        if text != memory.text:
            memory, cuts = replace(memory, text=text), cut_passages(text, memory.category)
        [stored] = await self._records(Memory, "memories.add", **as_parameters(memory))
        if turns:
            await self._db.run("memories.add_source", id=stored.id, turns=turns)
        if source_id:
            await self.add_key(stored, source_id)
        await self._index(stored, cuts)
        return stored

    async def written(self, projects: Sequence[int]) -> list[Written]:
        """Those that came from files, except what a person has pinned."""
        rows = await self._db.run("memories.written", projects=projects, pattern=f"{IN_FILE}%")
        return [Written(row["id"], row["text"], row["source_id"].partition(" ")[2]) for row in rows]

    async def known_as(self, project_id: int, source_id: str) -> int | None:
        """The id that a memory with this `source_id` was given. It may since be forgotten."""
        key = {"project_id": project_id, "source_id": source_id}
        return next(iter(await self._column("memory_id", "memories.known_as", **key)), None)

    async def keys(self, project_id: int, prefix: str) -> dict[str, int]:
        """The id of the memory under each `source_id` that begins with the prefix."""
        rows = await self._db.run("memories.keys", project_id=project_id, pattern=f"{prefix}%")
        return {row["source_id"]: row["memory_id"] for row in rows}

    async def original(self, memory: Memory) -> Memory:
        """The memory that this one is a duplicate of, or else itself."""
        return (await self.get([memory.duplicate_of]))[0] if memory.duplicate_of else memory

    async def add_key(self, memory: Memory, source_id: str) -> None:
        key = {"project_id": memory.project_id, "source_id": source_id}
        await self._db.run("memories.add_key", id=memory.id, **key)

    async def drop_keys(self, project_id: int, source_ids: Sequence[str]) -> None:
        await self._db.run("memories.drop_keys", project_id=project_id, source_ids=source_ids)

    async def rules(self, project_id: int) -> list[Memory]:
        """The project's rules and suggestions in every state, oldest first."""
        return await self._records(Memory, "memories.rules", project_id=project_id)

    async def add_source(self, memory: Memory, turn_id: int, source_id: str) -> None:
        """Record that another turn said the very same."""
        await self._db.run("memories.add_source", id=memory.id, turns=[turn_id])
        await self.add_key(memory, source_id)

    async def harvested(self, session_id: int, after: int) -> list[tuple[Memory, int]]:
        """What was drawn from a session's turns after `after`, each with the last of its turns.

        Any that a person has pinned, edited, restated or confirmed is left out.
        """
        rows = await self._db.run("memories.harvested", session_id=session_id, after=after)
        return [(as_record(Memory, row), row["last_turn"]) for row in rows]

    async def shelve(self, memory_id: int, at: float) -> None:
        """Archive a memory, whatever its age, until a person pins or confirms it."""
        await self._db.run("memories.shelve", id=memory_id, at=at)

    async def unshelve(self, memory_id: int) -> None:
        await self._db.run("memories.unshelve", id=memory_id)

    async def open_work(self, project_id: int, until: float, limit: int) -> list[Memory]:
        """The newest derive reflections that are not closed."""
        scope = {"project_id": project_id, "until": until, "limit": limit}
        return await self._records(Memory, "memories.open_work", **scope)

    async def mark(self, memory_id: int, *, pinned: bool, doubted: bool) -> None:
        await self._db.run("memories.mark", id=memory_id, pinned=pinned, doubted=doubted)

    async def index(self, memory: Memory, cuts: Sequence[Cut]) -> None:
        """Give a stored memory these passages, in place of any that it has."""
        await self._passages.remove("memory", [memory.id])
        await self._index(memory, cuts)

    async def _index(self, memory: Memory, cuts: Sequence[Cut]) -> None:
        place = (memory.project_id, memory.session_id or 0, memory.at)
        ref = Ref("memory", memory.id)
        await self._passages.add([Indexed(ref, memory.category, cuts, *place)])

    async def get(self, ids: Sequence[int]) -> list[Memory]:
        return await self._records(Memory, "memories.get", ids=ids) if ids else []

    async def pending(self) -> list[int]:
        return await self._column("id", "memories.pending")

    async def alike(self, memory: Memory, normal: str, signature: str) -> list[Memory]:
        """Deduplicated memories of its project and type, with the same normal form or signature."""
        kind = {"type": memory.type, "reflection_kind": memory.reflection_kind or ""}
        key = {"project_id": memory.project_id, **kind, **hashes(normal, signature)}
        return await self._records(Memory, "memories.alike", **key)

    async def activate(self, memory_id: int, normal: str, signature: str) -> None:
        await self._db.run("memories.activate", id=memory_id, **hashes(normal, signature))

    async def merge(self, memory_id: int, original: int, similarity: float) -> None:
        await self._db.run("memories.merge", id=memory_id, original=original, similarity=similarity)
        await self._db.run("memories.repoint_duplicates", id=memory_id, original=original)
        await self._db.run("memories.drop_links", id=memory_id)
        await self._passages.remove("memory", [memory_id])

    async def reopen(self, ids: Sequence[int]) -> None:
        """Send memories through the dedup guard again."""
        await self._db.run("memories.reopen", ids=ids)

    async def predecessors(self, ids: Sequence[int]) -> list[Memory]:
        return await self._records(Memory, "memories.predecessors", ids=ids)

    async def supersede(self, memory_id: int, by: int) -> None:
        await self._db.run("memories.supersede", id=memory_id, by=by)
        await self._leave_search(memory_id)

    async def close(self, memory_id: int, at: float) -> None:
        await self._db.run("memories.close", id=memory_id, at=at)
        await self._leave_search(memory_id)

    async def keep_findable(self, note: Memory) -> None:
        """Call this before a note is closed or replaced, so that recall still finds it."""
        await self._db.run("memories.set_writer", id=note.id, writer=note.writer)

    async def _leave_search(self, memory_id: int) -> None:
        if not any(note.written_by for note in await self.get([memory_id])):
            await self._passages.remove("memory", [memory_id])

    async def hide(self, memory_id: int) -> None:
        await self._db.run("memories.hide", id=memory_id)
        await self._db.run("memories.drop_links", id=memory_id)
        await self._passages.remove("memory", [memory_id])

    async def suggest(self, memory_id: int) -> None:
        """Make a rule, or a dismissed suggestion, a suggestion again."""
        await self._db.run("memories.suggest", id=memory_id)
        await self._db.run("memories.drop_links", id=memory_id)
        await self._passages.remove("memory", [memory_id])

    async def set_states(self, states: dict[int, State]) -> None:
        """Move memories between active, fading and archived."""
        rows = [{"id": memory_id, "state": state} for memory_id, state in states.items()]
        await self._db.run_many("memories.set_state", rows)

    async def duplicates(self, ids: Sequence[int]) -> list[Memory]:
        return await self._records(Memory, "memories.duplicates", ids=ids)

    async def sources(self, ids: Sequence[int]) -> list[int]:
        return await self._column("turn_id", "memories.sources", ids=ids)

    async def drawn_from(self, turns: Sequence[int]) -> list[int]:
        return await self._column("memory_id", "memories.drawn_from", turns=turns)

    async def conflicts(self, ids: Sequence[int]) -> dict[int, list[int]]:
        links = defaultdict(list)
        for row in await self._db.run("memories.conflicts", ids=ids):
            links[row["memory_id"]].append(row["other_id"])
        return links

    async def link(self, memory_id: int, other: int) -> None:
        await self._db.run("memories.link", id=memory_id, other=other)

    async def unlink(self, memory_id: int, other: int) -> None:
        await self._db.run("memories.unlink", id=memory_id, other=other)

    async def keep_apart(self, memory_id: int, others: Sequence[int]) -> None:
        """Record that the memory and each of the others are both true, and drop their link."""
        pairs = [{"id": memory_id, "other": other} for other in others if other != memory_id]
        await self._db.run_many("memories.keep_apart", pairs)
        await self._db.run_many("memories.unlink", pairs)

    async def stop_keeping_apart(self, memory_id: int, other: int) -> None:
        await self._db.run("memories.stop_keeping_apart", id=memory_id, other=other)

    async def kept_apart(self, memory_id: int) -> list[int]:
        """The memories that this one is never merged with or linked to."""
        return await self._column("id", "memories.kept_apart", id=memory_id)

    async def stated_at(self, ids: Sequence[int], until: float = math.inf) -> dict[int, float]:
        """When each was last said, counting restatements: going back to an old value renews it."""
        rows = await self._db.run("memories.stated_at", ids=ids, until=until)
        return {row["id"]: max(row["at"], row["restated_at"]) for row in rows}

    async def standing(self, projects: Sequence[int], until: float) -> list[Memory]:
        """Memories that passed deduplication, and were not merged or superseded by `until`."""
        return await self._records(Memory, "memories.standing", projects=projects, until=until)

    async def decayed(
        self, settings: DecaySettings, now: float, ids: Sequence[int] | None = None
    ) -> dict[int, State]:
        """The state due at `now` to each memory that is in another, or to each of `ids`."""
        rows = await self._db.run(
            "memories.decayed",
            now=now,
            fading_after=settings.fading_days * DAY,
            archived_after=settings.archived_days * DAY,
            lapses_after=SUGGESTIONS_LAPSE_AFTER,
            every=ids is None,
            ids=ids or [],
            first=min(ids or [0]),
            last=max(ids or [LARGEST_ID]),
        )
        return {row["id"]: row["due"] for row in rows}

    async def review(self, memory_id: int, settings: DecaySettings, now: float) -> None:
        """Update one memory's state now, rather than at the next run of decay."""
        await self.set_states(await self.decayed(settings, now, [memory_id]))

    async def listed(
        self,
        projects: Sequence[int] | None,
        view: MemoryFilter,
        before: int | None,
        limit: int,
        types: Sequence[str] | None = None,
    ) -> list[Memory]:
        states = {
            "duplicates": ["duplicate"],
            "hidden": ["hidden"],
            "suggestions": ["suggested"],
            "ended": ["superseded"],
        }
        return await self._records(
            Memory,
            "memories.listed",
            before=before or LARGEST_ID,
            **in_projects(projects),
            states=states.get(view, list(STANDING)),
            any_type=not types,
            types=types or [],
            rules=view == "rules",
            conflicts=view == "conflicts",
            limit=limit,
        )

    async def remove(self, ids: Sequence[int]) -> None:
        """Those that other stores know leave their identities as tombstones."""
        await self._db.run("identities.bury", ids=ids)
        await self._passages.remove("memory", ids)
        await self._db.run("memories.remove", ids=ids)
