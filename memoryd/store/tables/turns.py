"""The turns of sessions."""

from collections.abc import Sequence
from dataclasses import replace

from memoryd.schemas.records import TITLE_OPENING, TITLE_SPEAKER, Author, Ref, Session, Turn
from memoryd.store.sql import as_parameters, take_ids
from memoryd.store.tables.bans import Bans
from memoryd.store.tables.deliveries import Arrival
from memoryd.store.tables.passages import Indexed, ItemTable
from memoryd.text.passages import cut_passages

MAX_TURNS = 4096


class Turns(ItemTable):
    async def add(self, session: Session, new: list[Arrival], now: float) -> int:
        """Store turns that `Deliveries.record` found new, and return how many there were."""
        if not new:
            return 0
        new = await self._masked(new)
        times = [arrival.turn.at for arrival in new]
        passages = sum(len(arrival.cuts) for arrival in new)
        [row] = await self._db.run(
            "turns.extend_session",
            id=session.id,
            first_at=min(times),
            last_at=max(times),
            quiet_since=min(max(times), now),
            turns=len(new),
            passages=passages,
            tokens=sum(arrival.tokens for arrival in new),
        )
        position = row["passages"] - passages + 1
        rows, items = [], []
        for turn_id, a in zip(await self._db.reserve_ids("turns", len(new)), new, strict=True):
            placed = {"id": turn_id, "session_id": session.id, "tokens": a.tokens, "file": a.file}
            rows.append(as_parameters(a.turn) | placed)
            place = (session.project_id, session.id, a.turn.at, position, a.turn.speaker or "")
            items.append(Indexed(Ref("turn", turn_id), a.category, a.cuts, *place))
            position += len(a.cuts)
        await self._db.run_many("turns.add", rows)
        await self._passages.add(items)
        return len(new)

    async def _masked(self, arrivals: list[Arrival]) -> list[Arrival]:
        """Take forgotten strings out. Their deliveries are recorded by now, as they came."""
        given = [text for a in arrivals for text in (a.turn.text, a.turn.speaker or "")]
        if (texts := await Bans(self._db).masked(given)) == given:
            return arrivals
        masked = []
        for arrival, text, speaker in zip(arrivals, texts[::2], texts[1::2], strict=True):
            turn = replace(arrival.turn, text=text, speaker=speaker or None)
            same = text == arrival.turn.text
            cuts = arrival.cuts if same else cut_passages(text, arrival.category)
            masked.append(replace(arrival, turn=turn, cuts=cuts))
        return masked

    async def withdraw(self, ids: Sequence[int]) -> list[int]:
        """Returns those that were not withdrawn yet."""
        return await self._column("id", "turns.withdraw", ids=ids)

    async def tagged_prompts(self, session: Session) -> list[Turn]:
        """The turns that are stored as a person's and open with a tag."""
        return await self._records(Turn, "turns.tagged_prompts", session_id=session.id)

    async def disown(self, ids: Sequence[int], author: Author) -> list[int]:
        """Returns those that were a person's until now."""
        return await self._column("id", "turns.disown", ids=ids, author=author)

    async def get(self, ids: Sequence[int]) -> list[Turn]:
        return await self._records(Turn, "turns.get", ids=ids)

    async def results(self, session: Session, call_ids: Sequence[str]) -> dict[str, int]:
        """The id of the turn that holds each call's result."""
        rows = await self._db.run("turns.results", session_id=session.id, call_ids=call_ids)
        return {row["call_id"]: row["id"] for row in rows}

    async def last_calls(self, sessions: Sequence[int], pattern: str) -> list[Turn]:
        """The calls among the sessions' latest turns whose text is like the pattern."""
        return await self._records(Turn, "turns.last_calls", sessions=sessions, pattern=pattern)

    async def around(self, turn: Turn, limit: int) -> tuple[list[Turn], list[Turn]]:
        place = turn.session_id, turn.id, limit
        return await self.before(*place), await self.after(*place)

    async def before(self, session_id: int, turn_id: int, limit: int) -> list[Turn]:
        place = {"session_id": session_id, "id": turn_id, "limit": limit}
        return (await self._records(Turn, "turns.before", **place))[::-1]

    async def after(self, session_id: int, turn_id: int, limit: int) -> list[Turn]:
        return await self._records(
            Turn, "turns.after", session_id=session_id, id=turn_id, limit=limit
        )

    async def segment(self, session: Session, tokens: int) -> tuple[list[Turn], bool]:
        """The turns after the last full segment, up to `tokens`, and whether they fill one."""
        place = {"session_id": session.id, "id": session.sealed_to, "limit": MAX_TURNS}
        ids, filled = take_ids(await self._db.run("turns.sizes_after", **place), "tokens", tokens)
        return await self.get(ids), filled or len(ids) == MAX_TURNS

    async def newest(self, sessions: Sequence[int], tokens: int, until: float) -> list[Turn]:
        scope = {"sessions": sessions, "until": until, "limit": MAX_TURNS}
        ids, _ = take_ids(await self._db.run("turns.newest_sizes", **scope), "tokens", tokens)
        return await self.get(ids)

    async def openings(self, sessions: Sequence[int]) -> dict[int, str]:
        """The start of each session's first message."""
        rows = await self._db.run("turns.openings", sessions=sessions)
        return {row["id"]: row["text"] or "" for row in rows}

    async def last_file(self, session_id: int) -> str | None:
        """The transcript that a session was last read from."""
        rows = await self._db.run("turns.last_file", session_id=session_id)
        return rows[0]["file"] if rows else None

    async def titles(self, sessions: Sequence[int]) -> dict[int, str]:
        """The last name that the user gave each session, where they gave one."""
        rows = await self._db.run("turns.titles", sessions=sessions, speaker=TITLE_SPEAKER)
        return {row["session_id"]: row["text"].removeprefix(TITLE_OPENING) for row in rows}

    async def remove(self, ids: Sequence[int]) -> None:
        await self._passages.remove("turn", ids)
        await self._db.run("turns.remove", ids=ids)
