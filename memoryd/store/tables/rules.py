"""What learning reads and writes: prompts, rules and suggestions, and the offers of hooks."""

from collections.abc import Sequence
from dataclasses import dataclass

from memoryd.schemas.records import DAY, Memory, Session, Turn, Writer
from memoryd.store.sql import Connection, Table, as_parameters, as_record, in_projects
from memoryd.store.tables.passages import Passages

MOST_COMPARED = 600
OFFERS_KEPT_FOR = 7 * DAY


@dataclass(frozen=True, slots=True)
class Offer:
    """A typed sentence that the agent may keep as a rule or, with `retires`, use to retire one."""

    id: str
    agent: str
    session: str
    sentence: int  # Its digest.
    retires: int | None
    at: float
    taken: bool = False


class Rules(Table):
    def __init__(self, connection: Connection, passages: Passages) -> None:
        super().__init__(connection)
        self._passages = passages

    async def unlearnt(self, limit: int, lane: int = 0, lanes: int = 1) -> list[int]:
        """The sessions with turns still to learn from, newest first."""
        return await self._column("id", "rules.unlearnt", limit=limit, lane=lane, lanes=lanes)

    async def advance(self, session: Session, before: int, learnt_to: int) -> bool:
        """Record progress, unless turns were removed or another node has got there first."""
        seen = {"id": session.id, "revision": session.revision, "before": before}
        return bool(await self._db.run("rules.advance", learnt_to=learnt_to, **seen))

    async def prompts(self, session_id: int, after: int, until: int, limit: int) -> list[Turn]:
        """A session's prompts between two turns."""
        span = {"session_id": session_id, "after": after, "until": until, "limit": limit}
        return await self._records(Turn, "rules.prompts", **span)

    async def of_projects(self, projects: Sequence[int]) -> list[Memory]:
        """The newest rules and suggestions, in any state but `duplicate`."""
        scope = {"projects": projects, "limit": MOST_COMPARED}
        return await self._records(Memory, "rules.of_projects", **scope)

    async def elsewhere(self, projects: Sequence[int]) -> list[Memory]:
        """Rules learnt in other projects, from tokens that may write to `global`."""
        scope = {"projects": projects, "limit": MOST_COMPARED}
        return await self._records(Memory, "rules.elsewhere", **scope)

    async def sessions_of(self, ids: Sequence[int]) -> int:
        """In how many sessions any of these was said."""
        return await self._count("rules.sessions_of", ids=ids)

    async def affirmed_at(self, ids: Sequence[int]) -> dict[int, float]:
        """When each was last said or confirmed."""
        rows = await self._db.run("rules.affirmed_at", ids=ids)
        return {row["id"]: max(row["at"], row["affirmed_at"]) for row in rows}

    async def said_in(
        self, sessions: Sequence[int], least: float, until: float, limit: int
    ) -> list[Memory]:
        """The likeliest suggestions of these sessions, lapsed or not."""
        scope = {"sessions": sessions, "least": least, "until": until, "limit": limit}
        return await self._records(Memory, "rules.said_in", **scope)

    async def second(self, suggestion_id: int, writer: Writer, likelihood: float) -> None:
        """Record that a writer, too, thinks that a suggestion may last."""
        await self._db.run("rules.second", id=suggestion_id, writer=writer, likelihood=likelihood)

    async def to_recheck(self, limit: int) -> list[int]:
        """The learnt rules that have not been held against the present classifier."""
        return await self._column("id", "rules.to_recheck", limit=limit)

    async def note_rechecked(self, memory_id: int) -> None:
        await self._db.run("rules.note_rechecked", id=memory_id)

    async def demote(self, memory_id: int, importance: float, now: float) -> bool:
        """Turn a rule into a suggestion, unless more than its wording stands behind it."""
        if not await self._db.run("rules.demote", id=memory_id, importance=importance, now=now):
            return False
        await self._db.run("memories.drop_links", id=memory_id)
        await self._passages.remove("memory", [memory_id])
        return True

    async def demoted(self, projects: Sequence[int] | None, *, told_too: bool) -> list[Memory]:
        """The former rules that wait for review, in some projects or in all."""
        scope = in_projects(projects)
        return await self._records(Memory, "rules.demoted", told_too=told_too, **scope)

    async def note_announced(self, ids: Sequence[int]) -> None:
        await self._db.run("rules.note_announced", ids=ids)

    async def note_retraction(self, turn_id: int) -> None:
        await self._db.run("rules.note_retraction", turn_id=turn_id)

    async def retractions(self, project_id: int, since: float) -> list[tuple[Turn, bool]]:
        """Prompts that may take a rule back, newest first, each with whether it is confined."""
        scope = {"project_id": project_id, "since": since, "limit": MOST_COMPARED}
        rows = await self._db.run("rules.retractions", **scope)
        return [(as_record(Turn, row), bool(row["confined"])) for row in rows]

    async def offers_to(self, agent: str, session: str) -> list[Offer]:
        return await self._records(Offer, "rules.offers_to", agent=agent, session=session)

    async def offer(self, offer_id: str) -> Offer | None:
        return next(iter(await self._records(Offer, "rules.offer", id=offer_id)), None)

    async def add_offer(self, offer: Offer) -> None:
        await self._db.run("rules.expire_offers", before=offer.at - OFFERS_KEPT_FOR)
        await self._db.run("rules.add_offer", **as_parameters(offer))

    async def take_offer(self, offer_id: str) -> bool:
        """False if it was taken before."""
        return bool(await self._db.run("rules.take_offer", id=offer_id))
