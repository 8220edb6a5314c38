"""Merging two machines' verdicts on where a memory stands, the same way on both and with no clock.

A verdict is ordered by its revision, which rises whenever one is taken back, and then by its kind.
So a decision prevails over its absence, and undoing prevails over what was undone.
"""

from typing import get_args

from memoryd.schemas.parcels import Standing, StandingKind
from memoryd.schemas.records import Memory, Ref
from memoryd.store.tables import Tables
from memoryd.text.guard import normalise, signature
from memoryd.text.passages import cut_passages

_KINDS: tuple[StandingKind, ...] = get_args(StandingKind)
_Age = tuple[float, str, int]


def standing_of(memory: Memory) -> StandingKind:
    """Decay and the wait for the duplicate check are each machine's own, and do not show here."""
    if memory.state == "hidden":
        return "hidden"
    if memory.state == "superseded":
        return "replaced" if memory.superseded_by else "closed"
    if memory.state == "duplicate":
        return "duplicate"
    if memory.state == "suggested":
        return "suggested"
    if memory.closed_at is not None:
        return "suggested" if memory.reflection_kind == "inherit" else "shelved"
    return "live"


async def merge_standing(
    tables: Tables, memory: Memory, theirs: Standing, target: Memory | None
) -> None:
    """`target` is the stored memory that `theirs` names."""
    counters = await tables.parcels.counters(memory.id)
    chain = await _chain(tables, target, memory)
    if theirs.kind == "duplicate":  # A duplicate always points at an original.
        target = next((each for each in chain if each.state != "duplicate"), target)
    kind, linked = standing_of(memory), await _next(tables, memory)
    ours = counters.revision, _KINDS.index(kind), await _age(tables, linked, memory.closed_at)
    order = theirs.revision, _KINDS.index(theirs.kind), await _age(tables, target, theirs.closed_at)
    if order <= ours:
        return
    revision = theirs.revision
    is_circle = bool(chain) and chain[-1].id == memory.id
    stands = await _break_circle(tables, chain, theirs.kind) if is_circle else None
    if (stands and stands.id == memory.id) or await _outlives(tables, memory, theirs, target):
        revision += 1  # The other machine is overruled, and so follows.
        if counters.revision < 0:
            await _apply(tables, memory, Standing(kind="live"), None)
    elif stands:
        await _apply(tables, stands, Standing(kind="live"), None)
        if theirs.kind == "duplicate":
            chain = await _chain(tables, (await tables.memories.get([chain[0].id]))[0], memory)
            target = next(each for each in chain if each.state != "duplicate")
        await _apply(tables, memory, theirs, target)
    elif order[1:] != ours[1:] or counters.revision < 0:
        await _apply(tables, memory, theirs, target)
    await tables.parcels.set_counters(memory.id, counters._replace(revision=revision))


async def _next(tables: Tables, memory: Memory) -> Memory | None:
    links = {"duplicate": memory.duplicate_of, "superseded": memory.superseded_by}
    linked = links.get(memory.state)
    return next(iter(await tables.memories.get([linked])), None) if linked else None


async def _chain(tables: Tables, first: Memory | None, end: Memory) -> list[Memory]:
    """A memory, what it was merged into or replaced by, and so on, but no further than `end`."""
    chain: dict[int, Memory] = {}
    while first and first.id not in chain and end.id not in chain:
        chain[first.id] = first
        first = await _next(tables, first)
    return list(chain.values())


async def _age(tables: Tables, memory: Memory | None, closed_at: float | None = None) -> _Age:
    """A sort key that is the same on every machine."""
    if memory is None:
        return closed_at or 0, "", 0
    known = (await tables.identities.of_memories([memory.id])).get(memory.id)
    return memory.at, memory.text, known.identities[0] if known else 0


async def _break_circle(tables: Tables, circle: list[Memory], last_link: StandingKind) -> Memory:
    """Which stands, when machines have made memories give way to each other: the oldest.

    A replacement was someone's decision and a merge was not, so a merge is undone by preference.
    """
    links = [*map(standing_of, circle[:-1]), last_link]
    merged = [each for each, link in zip(circle, links, strict=True) if link == "duplicate"]
    ages = {each.id: await _age(tables, each) for each in circle}
    return min(merged or circle, key=lambda each: ages[each.id])


async def _outlives(
    tables: Tables, memory: Memory, theirs: Standing, target: Memory | None
) -> bool:
    """Whether a standing memory was merged elsewhere into one that is known here to have ended."""
    if not (target and theirs.kind == "duplicate" and standing_of(memory) == "live"):
        return False
    has_ended = standing_of(target) in ("hidden", "closed", "replaced")
    return has_ended and (await tables.parcels.counters(target.id)).revision >= 0


async def _apply(tables: Tables, memory: Memory, to: Standing, target: Memory | None) -> None:
    memories, closed_at = tables.memories, memory.at if to.closed_at is None else to.closed_at
    await tables.passages.remove("memory", [memory.id])
    await memories.unshelve(memory.id)
    await memories.reopen([memory.id])
    if to.kind in ("live", "shelved"):
        await memories.index(memory, cut_passages(memory.text, memory.category))
    match to.kind:
        case "suggested":
            await memories.suggest(memory.id)
        case "duplicate" if target:
            await memories.merge(memory.id, target.id, to.similarity or 0.0)
            if memory.duplicate_of != target.id:
                await tables.accesses.add(Ref("memory", target.id), "restated", memory.at)
        case "shelved":
            await memories.activate(memory.id, normalise(memory.text), signature(memory.text))
            await memories.shelve(memory.id, closed_at)
        case "hidden":
            await memories.hide(memory.id)
        case "closed":
            await memories.close(memory.id, closed_at)
        case "replaced" if target:
            await memories.supersede(memory.id, target.id)
