"""Turns, each stored once whichever routes deliver it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from memoryd.schemas.records import Category, Cut, Ref, Session, Turn
from memoryd.store.sql import as_parameters, digest, take_ids
from memoryd.store.tables.bans import Bans
from memoryd.store.tables.passages import Indexed, ItemTable
from memoryd.text.passages import cut_passages

MAX_TURNS = 4096


@dataclass(frozen=True, slots=True)
class Arrival:
    """A turn that is ready to store. Its id and its session's are not yet set."""

    turn: Turn
    category: Category
    cuts: list[Cut]
    tokens: int
    route: str
    file: str | None
    branch: str | None = None
    folder: str | None = None
    former_text: str | None = None
    """The text as earlier rules of redaction left it. It is looked up, and never stored."""

    @property
    def fingerprint(self) -> int:
        """A hash that is the same whether a hook, a transcript or the gateway sent the turn."""
        turn = self.turn
        if turn.call_id:
            return digest(f"{turn.form} {turn.call_id}")
        return digest(f"{turn.role} {turn.text.strip()}")

    @property
    def former_fingerprint(self) -> int:
        if self.former_text is None:
            return self.fingerprint
        return digest(f"{self.turn.role} {self.former_text.strip()}")


class Turns(ItemTable):
    async def known_ids(self, sessions: Sequence[Session], source_ids: Sequence[str]) -> set[str]:
        scope = {"sessions": [session.id for session in sessions], "source_ids": source_ids}
        return set(await self._column("source_id", "turns.known_ids", **scope))

    async def add(self, sessions: Sequence[Session], arrivals: list[Arrival], now: float) -> int:
        """Store the new turns in the first of `sessions`, and return how many there were."""
        session = sessions[0]
        if not (new := await self._drop_repeats(sessions, arrivals)):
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
            branch=next((a.branch for a in reversed(new) if a.branch), None),
            folder=next((a.folder for a in new if a.folder), None),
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
        """Take forgotten strings out. It follows `_drop_repeats`, as it changes fingerprints."""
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

    async def _drop_repeats(
        self, sessions: Sequence[Session], arrivals: list[Arrival]
    ) -> list[Arrival]:
        """Record each delivery, and return the turns that no route has delivered before."""
        session_id = sessions[0].id
        known = await self.known_ids(sessions, [arrival.turn.source_id for arrival in arrivals])
        prints = [arrival.fingerprint for arrival in arrivals]
        former = [arrival.former_fingerprint for arrival in arrivals]
        seen: dict[int, Counter[str]] = defaultdict(Counter)
        for row in await self._db.run(
            "turns.deliveries", session_id=session_id, fingerprints=list({*prints, *former})
        ):
            seen[row["fingerprint"]][row["route"]] = row["count"]
        prints = [old if old in seen else now for now, old in zip(prints, former, strict=True)]
        keys, new = [], []
        for arrival, fingerprint in zip(arrivals, prints, strict=True):
            if (source_id := arrival.turn.source_id) in known:
                continue
            known.add(source_id)
            # A route's third "yes" is new only if no route has delivered three.
            routes = seen[fingerprint]
            if routes[arrival.route] >= max(routes.values(), default=0):
                new.append(arrival)
            routes[arrival.route] += 1
            key = {"source_id": source_id, "route": arrival.route, "fingerprint": fingerprint}
            keys.append({"session_id": session_id, **key})
        await self._db.run_many("turns.add_key", keys)
        return new

    async def get(self, ids: Sequence[int]) -> list[Turn]:
        return await self._records(Turn, "turns.get", ids=ids)

    async def results(self, session: Session, call_ids: Sequence[str]) -> dict[str, int]:
        """The id of the turn that holds each call's result."""
        rows = await self._db.run("turns.results", session_id=session.id, call_ids=call_ids)
        return {row["call_id"]: row["id"] for row in rows}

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

    async def remove(self, ids: Sequence[int]) -> None:
        await self._passages.remove("turn", ids)
        await self._db.run("turns.remove", ids=ids)
