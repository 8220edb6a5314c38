"""Finding what is to be forgotten, and clearing the places that quote it."""

import asyncio
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from memoryd.schemas.records import Kind, Memory, Ref, Session, Turn
from memoryd.store.sql import in_projects
from memoryd.store.tables.bans import Bans
from memoryd.store.tables.passages import Indexed, ItemTable
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.store.tables.tombstones import Tombstone, Tombstones
from memoryd.text.masking import Ban, fold, spellings
from memoryd.text.passages import cut_passages, turn_category
from memoryd.text.redaction import redact

PAGE = 100
_ASCII_RUN = re.compile("[!-~]{1,200}")


@dataclass
class Deletion:
    """The ids of all that one `forget` deletes."""

    sessions: list[Session] = field(default_factory=list)
    """The sessions that lose turns or distillations."""
    turns: list[int] = field(default_factory=list)
    memories: list[int] = field(default_factory=list)
    distillations: list[int] = field(default_factory=list)
    masked: list[int] = field(default_factory=list)
    """Turns that stay, without their secrets and the banned strings."""
    redacted: list[int] = field(default_factory=list)
    """Memories that stay, without their secrets."""
    elsewhere: bool = False
    """In a backup, also whatever the store's losses stand for. See `Sought.elsewhere`."""


@dataclass
class Losses:
    """What a store has forgotten or revoked, in the form in which it passes to another."""

    tombstones: list[Tombstone] = field(default_factory=list)
    bans: list[Ban] = field(default_factory=list)


@dataclass
class Sought:
    """What a `forget` deletes, by what a backup knows it by. Projects are an id and a name."""

    text: str | None = None
    secrets: bool = False
    elsewhere: bool = False
    """Another machine forgot it. Only its losses tell what it was, so any backup may hold it."""
    project: str | None = None
    sessions: list[tuple[int, str, str, str]] = field(default_factory=list)
    """The project, the agent and the name."""
    turns: list[tuple[str, str, float, str]] = field(default_factory=list)
    """The session, the source id, the time and the text."""
    memories: list[tuple[int, str, str]] = field(default_factory=list)
    """The project and the text."""
    distillations: list[tuple[str, str]] = field(default_factory=list)
    """The session and the text."""


def holds(string: str) -> Callable[[str], bool]:
    """A test for the string, in any case and spacing."""
    wanted = spellings(string)
    return lambda text: any(map(fold(text).__contains__, wanted))


def like_pattern(string: str) -> str:
    """A first sifting for the database to do. It knows the case only of ASCII letters."""
    run = max(_ASCII_RUN.findall(unicodedata.normalize("NFC", string)), key=len, default="")
    return "%" + re.sub("[!%_]", r"!\g<0>", run.lower()) + "%"


class Forgetting(ItemTable):
    async def holding(
        self, kind: Kind, string: str, projects: Sequence[int] | None = None, most: int = 2**62
    ) -> list[int]:
        """The ids of the items that hold a string, oldest first."""
        return await self.matching(kind, holds(string), like_pattern(string), projects, most)

    async def matching(
        self,
        kind: Kind,
        test: Callable[[str], bool],
        pattern: str = "%",
        projects: Sequence[int] | None = None,
        most: int = 2**62,
    ) -> list[int]:
        """The ids of the items whose text is like `pattern` and passes the test, oldest first."""
        found, after = list[int](), 0
        scope = {"pattern": pattern, "limit": PAGE, **in_projects(projects)}
        while len(found) < most and (
            rows := await self._db.run(f"forgetting.{kind}_texts", after=after, **scope)
        ):
            verdicts = await asyncio.to_thread(list, (test(row["text"]) for row in rows))
            found += [row["id"] for row, held in zip(rows, verdicts, strict=True) if held]
            after = rows[-1]["id"]
        return found

    async def losses(self) -> Losses:
        return Losses(await Tombstones(self._db).listed(), await Bans(self._db).listed())

    async def any_losses(self) -> bool:
        return await Tombstones(self._db).any() or bool(await Bans(self._db).listed())

    async def labels_holding(self, string: str) -> list[str]:
        """The kinds of name that hold a string."""
        test = holds(string)
        rows = await self._db.run("forgetting.labels", pattern=like_pattern(string))
        return sorted({row["kind"] for row in rows if test(row["label"])})

    async def mask(self, turns: Sequence[Turn]) -> None:
        """Take secrets and banned strings out. The new passages follow their session's others."""
        texts = await asyncio.to_thread(list, (redact(turn.text) for turn in turns))
        pairs = zip(texts, (turn.speaker or "" for turn in turns), strict=True)
        given = [text for pair in pairs for text in pair]
        masked = await Bans(self._db).masked(given)
        await self._passages.remove("turn", [turn.id for turn in turns])
        await self._db.run("notes.drop_paths", turns=[turn.id for turn in turns])
        items = []
        for turn, text, speaker in zip(turns, masked[::2], masked[1::2], strict=True):
            await self._db.run("forgetting.mask", id=turn.id, text=text, speaker=speaker or None)
            category = turn_category(turn.role, turn.form, turn.failed)
            cuts = await asyncio.to_thread(cut_passages, text, category)
            [session] = await self._db.run(
                "transfer.add_passages", id=turn.session_id, passages=len(cuts)
            )
            position = session["passages"] - len(cuts) + 1
            place = (session["project_id"], turn.session_id, turn.at, position, speaker)
            items.append(Indexed(Ref("turn", turn.id), category, cuts, *place))
        await self._passages.add(items)

    async def deletions(self) -> int:
        """A number that rises with each deletion. What was read before then may be forgotten."""
        return int((await self._db.run("forgetting.deletions"))[0]["committed"])

    async def unscrubbed(self) -> bool:
        """Whether the store's files may still hold something that was deleted."""
        [row] = await self._db.run("forgetting.deletions")
        return bool(row["committed"] > row["scrubbed"])

    async def note_scrubbed(self, deletions: int) -> None:
        await self._db.run("forgetting.note_scrubbed", deletions=deletions)

    async def wordings(self, memories: Sequence[int], *, later: bool = False) -> list[int]:
        """The memories and the wordings that they replaced, or with `later` all their wordings."""
        return await self._column("id", "forgetting.wordings", ids=memories, later=later)

    async def extracted_after(self, turn: Turn) -> list[Memory]:
        """The memories that were extracted from later turns of its session."""
        place = {"session_id": turn.session_id, "id": turn.id}
        return await self._records(Memory, "forgetting.extracted_after", **place)

    async def sessions_of(self, distillations: Sequence[int]) -> list[int]:
        return await self._column("session_id", "forgetting.sessions_of", ids=distillations)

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

    async def projects_of(self, sessions: Sequence[int], memories: Sequence[int]) -> list[int]:
        scope = {"sessions": sessions, "memories": memories}
        return await self._column("project_id", "forgetting.projects_of", **scope)

    async def bar(self, memory: Memory, source_ids: Iterable[str]) -> None:
        """Mark these source ids as already seen, so that no memory is stored under them again."""
        key = {"project_id": memory.project_id, "id": memory.id}
        await self._db.run_many("forgetting.bar", [key | {"source_id": s} for s in source_ids])

    async def clear_traces(
        self, sessions: Sequence[int], memories: Sequence[int], projects: Collection[int]
    ) -> None:
        """Delete edits and errors that may quote the items, and invalidate work in progress."""
        await self._db.run("forgetting.count_deletion")
        await self._db.run("forgetting.interrupt", sessions=sessions)
        await self._db.run(
            "forgetting.drop_edits", everywhere=GLOBAL_ID in projects, projects=list(projects)
        )
        await self._db.run("forgetting.drop_failures", memories=memories, sessions=sessions)
        await self._db.run("forgetting.drop_last_errors")
        await self._db.run("notes.drop_held", sessions=sessions)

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
        await self._db.run("forgetting.count_deletion")
