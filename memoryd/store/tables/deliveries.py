"""The record of every turn that was ever delivered, by which none is stored twice.

It outlives `forget`, so what was forgotten does not come back either.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memoryd.schemas.records import OTHER_SENDERS, Category, Cut, Session, Turn
from memoryd.store.sql import Row, Table, digest
from memoryd.store.tables.tombstones import Delivered, Tombstones
from memoryd.text.authorship import without_command

_UUID_LENGTH = 32
_RETOLD = "specstory"  # The route of a copy that gives calls no ids, and times to the second.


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
    former_texts: Callable[[], tuple[str, str]] | None = None
    """The text as formats 1 and 2 knew it. That redacts again, so ask only where it can match."""
    # These are as in `NewTurn`.
    former_id: str | None = None
    portable_id: bool = False
    copied_from: str | None = None

    @property
    def fingerprint(self) -> int:
        """A hash that is the same whether a hook, a transcript or the gateway sent the turn."""
        return self._fingerprint(self.turn.text.strip())

    @property
    def former_fingerprints(self) -> tuple[int, ...]:
        if self.former_texts is None:
            return ()
        first, second = self.former_texts()
        return digest(f"{self.turn.role} {first.strip()}"), self._fingerprint(second.strip())

    def _fingerprint(self, text: str) -> int:
        turn = self.turn
        if turn.call_id:
            return digest(f"{turn.form} {turn.call_id}")
        # Not every route can tell who sent a prompt, and some leave out its slash command.
        if turn.role == "user" or turn.author in OTHER_SENDERS:
            return digest(f"user {without_command(text) or text}")
        return digest(f"{turn.role} {text}")


class Mention(NamedTuple):
    """Names a turn that was delivered before."""

    source_id: str
    former_id: str | None
    at: float


class Deliveries(Table):
    async def known_ids(self, sessions: Sequence[Session], source_ids: Sequence[str]) -> set[str]:
        scope = {"sessions": [session.id for session in sessions], "source_ids": source_ids}
        return set(await self._column("source_id", "turns.known_ids", **scope))

    async def record(self, sessions: Sequence[Session], arrivals: list[Arrival]) -> list[Arrival]:
        """Record each delivery, and return the turns that nothing has delivered before."""
        session = sessions[0]
        known = await self.known_ids(sessions, [arrival.turn.source_id for arrival in arrivals])
        known |= await self._known_formerly(sessions, arrivals)
        copies = await self._copies(session, arrivals) | await self._retold(session, arrivals)
        prints = [arrival.fingerprint for arrival in arrivals]
        former = [a.former_fingerprints if session.former_keys else () for a in arrivals]
        seen: dict[int, Counter[str]] = defaultdict(Counter)
        for row in await self._db.run(
            "turns.deliveries", session_id=session.id, fingerprints=list(set(prints).union(*former))
        ):
            seen[row["fingerprint"]][row["route"]] = row["count"]
        prints = [
            next((old for old in olds if old in seen), now)
            for now, olds in zip(prints, former, strict=True)
        ]
        keys, new = [], []
        for arrival, fingerprint in zip(arrivals, prints, strict=True):
            if (source_id := arrival.turn.source_id) in known:
                continue
            known.add(source_id)
            # A route's third "yes" is new only if no route has delivered three.
            routes = seen[fingerprint]
            first = routes[arrival.route] >= max(routes.values(), default=0)
            if first and source_id not in copies and not _was_forgotten_whole(session, arrival):
                new.append(arrival)
            routes[arrival.route] += 1
            key = {"source_id": source_id, "route": arrival.route, "fingerprint": fingerprint}
            keys.append({"session_id": session.id, **key})
        await self._db.run_many("turns.add_key", keys)
        return await self._not_buried(session, new)

    async def _not_buried(self, session: Session, new: list[Arrival]) -> list[Arrival]:
        """After a restore, the store has no key of a turn that came and was forgotten later."""
        tombstones = Tombstones(self._db)
        if not (new and await tombstones.any()):
            return new
        arriving = [Delivered(a.turn.source_id, a.fingerprint, a.turn.at) for a in new]
        barred = await tombstones.barred_turns(session, arriving)
        return [arrival for arrival in new if arrival.turn.source_id not in barred]

    async def stored_as(self, session: Session, mentions: Sequence[Mention]) -> list[int]:
        """The ids of the turns that hold these deliveries, though another route came first."""
        wanted = [name for m in mentions for name in (m.source_id, m.former_id) if name]
        keys = {row["source_id"]: row for row in await self._keys([session], wanted)}
        prints = [key["fingerprint"] for key in keys.values() if key["turn_id"] is None]
        twins = defaultdict(list)
        for row in await self._db.run("turns.twins", session_id=session.id, fingerprints=prints):
            twins[row["fingerprint"]].append(row)
        ids = []
        for source_id, former_id, at in mentions:
            key = keys.get(source_id) or keys.get(former_id)
            if key and key["turn_id"] is None:
                others = [row for row in twins[key["fingerprint"]] if row["route"] != key["route"]]
                key = _nearest(others, at)
            if key and (key["source_id"] != former_id or key["at"] == at):
                ids.append(key["turn_id"])
        return ids

    async def _keys(self, sessions: Sequence[Session], source_ids: Sequence[str]) -> Sequence[Row]:
        """The deliveries with these ids, each with its turn's id and time if that is stored."""
        if not (found := source_ids and await self.known_ids(sessions, source_ids)):
            return []
        scope = {"sessions": [session.id for session in sessions], "source_ids": list(found)}
        return await self._db.run("turns.keys", **scope)

    async def _known_formerly(
        self, sessions: Sequence[Session], arrivals: list[Arrival]
    ) -> set[str]:
        """A former id may be a line's position, where another turn can stand today."""
        former = [arrival.former_id for arrival in arrivals if arrival.former_id]
        keys = {row["source_id"]: row for row in await self._keys(sessions, former)}
        last_at = max(session.last_at for session in sessions)
        return {
            a.turn.source_id
            for a in arrivals
            if (key := keys.get(a.former_id))
            and (
                _has_print(key, a)
                or key["at"] == a.turn.at
                # With its turn gone there is no telling, and nothing forgotten may return.
                or (key["at"] is None and a.turn.at <= last_at)
            )
        }

    async def _retold(self, session: Session, arrivals: list[Arrival]) -> set[str]:
        """The calls and results that came already, in an agent's own record or in a copy of it.

        Nothing in them matches. So each stretch of time keeps those of the route that came first.
        """
        traffic = [arrival for arrival in arrivals if arrival.turn.role == "tool"]
        if not (traffic and session.turns):
            return set()
        routes = set(await self._column("route", "turns.routes", session_id=session.id))
        routes |= {arrival.route for arrival in traffic}
        if _RETOLD not in routes or routes <= {_RETOLD, "hook"}:  # Hooks bring no calls.
            return set()
        rows = await self._db.run("turns.spans_of_routes", session_id=session.id)
        of_copy = _seconds([row for row in rows if row["route"] == _RETOLD])
        of_original = _seconds([row for row in rows if row["route"] != _RETOLD])
        return {
            a.turn.source_id
            for a in traffic
            if int(a.turn.at) in (of_original if a.route == _RETOLD else of_copy)
        }

    async def _copies(self, session: Session, arrivals: list[Arrival]) -> set[str]:
        """The turns that another session of the project has delivered, as a fork's parent has."""
        portable = [arrival for arrival in arrivals if arrival.portable_id]
        if not portable:
            return set()
        names = [name for a in portable for name in (a.turn.source_id, a.former_id) if name]
        others = await self._records(
            Session,
            "turns.sessions_sharing",
            source_ids=names,
            id=session.id,
            agent=session.agent,
            project_id=session.project_id,
        )
        keys = defaultdict(list)
        for row in await self._keys(others, names) if others else []:
            keys[row["source_id"]].append(row)
        return {
            a.turn.source_id
            for a in portable
            if _is_copy(a, [*keys[a.turn.source_id], *keys[a.former_id]])
        }


def _seconds(spans: Sequence[Row]) -> range:
    """The whole seconds from the first span's start to the last one's end."""
    times = [int(span[end]) for span in spans for end in ("first_at", "last_at")]
    return range(min(times), max(times) + 1) if times else range(0)


def _has_print(key: Row, arrival: Arrival) -> bool:
    if key["fingerprint"] == arrival.fingerprint:
        return True
    return bool(key["former_keys"] and key["fingerprint"] in arrival.former_fingerprints)


def _is_copy(arrival: Arrival, keys: Sequence[Row]) -> bool:
    """Short ids recur by chance, so the time and the text must agree where they are known."""
    if stored := [key for key in keys if key["at"] is not None]:
        return any(
            key["at"] == arrival.turn.at
            and (_has_print(key, arrival) or key["source_id"] == arrival.former_id)
            for key in stored
        )
    return any(_has_print(key, arrival) or len(key["source_id"]) >= _UUID_LENGTH for key in keys)


def _was_forgotten_whole(session: Session, arrival: Arrival) -> bool:
    """A newer reader may find more in the transcript of a session that the user forgot."""
    from_transcript = bool(session.agent and arrival.file)
    return from_transcript and not session.turns and arrival.turn.at <= session.last_at != 0


def _nearest(rows: Sequence[Row], at: float) -> Row | None:
    return min(rows, key=lambda row: abs(row["at"] - at), default=None)
