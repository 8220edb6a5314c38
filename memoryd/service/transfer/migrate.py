"""Copying a home's store into another. The rows are an export's, but they go in unaltered."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from memoryd.config.home import Home
from memoryd.config.lock import Holder, try_lock
from memoryd.schemas.errors import InvalidInputError, MemorydError, StoreError
from memoryd.schemas.requests import Export, ExportKind
from memoryd.schemas.settings import MIB, Settings, StoreSettings
from memoryd.schemas.transfer import SHAPES
from memoryd.service.transfer.load import load_rows, with_passages
from memoryd.store.opening import database_file, is_outdated, open_store
from memoryd.store.protocol import Store
from memoryd.store.tables.transfer import LOCAL_KINDS, Incoming, LocalKind, past

BATCH_ROWS = 500
BATCH_CHARACTERS = 2 * MIB
_STEP = 100  # Rows read at once.

OnProgress = Callable[[int, int], None]
# Describes the daemons that are using the database at a URL.
LiveNodes = Callable[[str], Awaitable[list[str]]]


@dataclass
class Tally:
    """By kind of row. Checksums are sums, since two stores may sort text differently."""

    counts: Counter[str] = field(default_factory=Counter)
    checksums: Counter[str] = field(default_factory=Counter)

    def differences(self, other: "Tally") -> list[str]:
        return sorted(
            kind
            for kind in self.counts | other.counts
            if self.counts[kind] != other.counts[kind]
            or self.checksums[kind] != other.checksums[kind]
        )


async def migrate_store(
    home: Home,
    settings: Settings,
    url: str,
    live_nodes: LiveNodes,
    on_progress: OnProgress = lambda *_: None,
) -> tuple[str, Counter[str]]:
    """Returns what the target is, and the checked count of each kind of row.

    `on_progress` is given the number of rows copied, and the number in all.
    """
    if not url:
        raise InvalidInputError("the target's URL is empty")
    lock = try_lock(home, "command")
    if isinstance(lock, Holder):
        raise MemorydError(
            f"the memoryd {lock.role} with pid {lock.pid} is using the store; stop it first"
        )
    afterwards = settings.model_copy(update={"store": StoreSettings(url=url)})
    with lock:
        upgrades = await is_outdated(home, settings)
        async with open_store(home, settings, time.time, writes=upgrades) as source:
            await _refuse_live_nodes(home, settings, source, live_nodes)
            if await _is_empty(source):
                raise InvalidInputError("the store in `store.url` is empty: nothing to move")
            async with open_store(home, afterwards, time.time, writes=True) as target:
                await _refuse_live_nodes(home, afterwards, target, live_nodes)
                return target.description, await _move(source, target, on_progress)


async def _refuse_live_nodes(
    home: Home, settings: Settings, store: Store, live_nodes: LiveNodes
) -> None:
    """The home's lock does not keep out the daemons of other machines."""
    if database_file(home, settings):
        return
    if nodes := await live_nodes(settings.store.url or ""):
        named = ", ".join(nodes)
        raise MemorydError(f"memoryd is using {store.description}; stop it first: {named}")


async def _move(source: Store, target: Store, on_progress: OnProgress) -> Counter[str]:
    expected = await _tally(source)
    digest = f"{_checksum(expected.checksums):x}"
    progress = await target.read.transfer.progress(digest)
    if progress is None and not await _is_empty(target):
        raise InvalidInputError(
            f"{target.description} holds other data, or a copy from before this store last"
            " changed. Migrate into an empty database or a new file"
        )
    done = progress.lines if progress else 0
    async for batch in _batches(source, done):
        async with target.write() as tables:
            done, _ = await load_rows(tables, digest, done, batch)
        on_progress(done, expected.counts.total())
    found = await _tally(target)
    if expected.differences(await _tally(source)):
        raise StoreError(
            "the store changed while it was being copied. Stop every daemon that uses it,"
            " and migrate into an empty database or a new file"
        )
    if kinds := expected.differences(found):
        raise StoreError(
            f"{target.description} differs from the source in rows of these kinds:"
            f" {', '.join(kinds)}. The source was not changed"
        )
    return expected.counts


async def _is_empty(store: Store) -> bool:
    transfer = store.read.transfer
    return not (
        await transfer.occupied() or await transfer.read_local("token", LOCAL_KINDS["token"], 1)
    )


async def _tally(store: Store) -> Tally:
    tally = Tally()
    async for kind, values in _rows(store):
        tally.counts[kind] += 1
        if kind != "header":  # On PostgreSQL, even a rolled-back write uses up ids.
            tally.checksums[kind] += _checksum(values)
    return tally


def _checksum(values: object) -> int:
    text = json.dumps(values, sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest())


async def _batches(store: Store, skip: int) -> AsyncIterator[list[Incoming]]:
    batch: list[Incoming] = []
    size = 0
    async for kind, values in _rows(store):
        if (skip := skip - 1) >= 0:
            continue
        batch.append(with_passages(kind, values))
        size += len(str(values))
        if len(batch) >= BATCH_ROWS or size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


async def _rows(store: Store) -> AsyncIterator[tuple[ExportKind | LocalKind, dict[str, Any]]]:
    transfer = store.read.transfer
    header, *kinds, end = SHAPES
    yield header, {"last_ids": dict(await transfer.last_ids())}
    for kind in kinds:
        place, shape = Export(kind=kind), SHAPES[kind]
        while rows := await transfer.read(place, _STEP):
            place = past(place, rows[-1])
            for row in rows:
                yield kind, dict(shape(**{column: row[column] for column in shape.model_fields}))
    yield end, {}
    for local, after in LOCAL_KINDS.items():
        last = after
        while page := await transfer.read_local(local, last, _STEP):
            last = page[-1]
            for values in page:
                yield local, values
