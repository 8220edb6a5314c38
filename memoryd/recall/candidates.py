"""Fetching the candidate passages for a query from the store, within the request's filters."""

from dataclasses import replace
from typing import Any

import numpy as np

from memoryd.recall.query import read_bounds
from memoryd.schemas.records import DAY, Category, Passage
from memoryd.schemas.requests import Recall
from memoryd.schemas.settings import RecallSettings
from memoryd.store.protocol import Store
from memoryd.store.search import Pool, Probe
from memoryd.text.periods import Period
from memoryd.text.terms import query_terms


def scope_of(
    request: Recall,
    projects: tuple[int, ...] | None,
    sessions: tuple[int, ...] | None,
    now: float = 0,
) -> Probe:
    """Turn a request's filters into a `Probe`, the store's search request."""
    categories = tuple(
        category
        for category in Category
        if (not request.kinds or category.kind in request.kinds)
        and (not request.types or category.name.lower() in request.types)
    )
    since, until = read_bounds(request, now)
    return Probe(
        projects=projects,
        sessions=sessions,
        categories=categories if len(categories) < len(Category) else None,
        since=since,
        until=until,
        required_terms=query_terms(_path(request.file)) if request.file else (),
    )


def names_file(passage: Passage, file: str | None) -> bool:
    """Whether the passage contains the path. The index only knows that it has each word of it."""
    return file is None or _path(file) in passage.text.replace("\\", "/")


def _path(file: str) -> str:
    return file.replace("\\", "/").removeprefix("./")


REACH = 2
_SIZE = 50
_SECOND_SIZE = 15
_COLUMNS = ("ids", "item_ids", "categories", "sessions", "positions", "at", "lengths")


def first_probe(probe: Probe, limit: int, weights: RecallSettings) -> Probe:
    """Set how many matches the main search returns, and how many neighbours of each."""
    reach = REACH if weights.neighbours or weights.window else 0
    return replace(probe, size=max(_SIZE, 2 * limit), reach=reach, with_vectors=not weights.plain)


async def find_candidates(
    store: Store, probe: Probe, period: Period | None, limit: int, weights: RecallSettings
) -> Pool:
    """Search the store, and again if one category crowds the results or a period is named."""
    probe = first_probe(probe, limit, weights)
    pool = await store.search(probe)
    if weights.plain:
        return pool
    second = replace(probe, size=_SECOND_SIZE)
    if (crowd := _crowding_category(pool, probe.size)) is not None:
        others = tuple(c for c in probe.categories or Category if c != crowd)
        if others:
            pool = _merged(pool, await store.search(replace(second, categories=others)))
    if period:
        # People tell of a thing in the days after it.
        since = max(period.since - DAY, probe.since or -np.inf)
        until = min(period.until + 7 * DAY, probe.until or np.inf)
        if since <= until:
            pool = _merged(pool, await store.search(replace(second, since=since, until=until)))
    return pool


def _crowding_category(pool: Pool, size: int) -> int | None:
    """Return the category of a group of look-alike passages that fills half the results."""
    matched = pool.matches.sum(axis=1)
    shapes = ((matched << 24) + (pool.lengths << 8) + pool.categories)[matched > 0]
    found, counts = np.unique(shapes, return_counts=True)
    return int(found[counts.argmax()]) & 0xFF if counts.max(initial=0) >= size // 2 else None


def _merged(first: Pool, second: Pool) -> Pool:
    new = ~np.isin(second.ids, first.ids)
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(first, name), getattr(second, name)[new]])
        for name in (*_COLUMNS, "similarity", "matches")
    }
    vectors = None  # The model's first vectors may have come between the two searches.
    if first.vectors is not None and second.vectors is not None:
        vectors = np.concatenate([first.vectors, second.vectors[new]])
    return replace(
        first,
        vectors=vectors,
        **columns,
        speakers=np.concatenate([first.speakers, second.speakers[new] + len(first.speaker_names)]),
        speaker_names=first.speaker_names + second.speaker_names,
    )
