"""Loading an export into an empty store, a batch of lines at a time."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, get_args

from memoryd.distill.worklog import as_text
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.records import Category, Distillation, Line, WorkerName
from memoryd.schemas.replies import Loaded
from memoryd.schemas.requests import LastIds, Load
from memoryd.schemas.transfer import RetiredKind, parse_line
from memoryd.service import retention
from memoryd.service.batches import batches
from memoryd.service.grants import Grant
from memoryd.service.lookup import check_size, redact_key
from memoryd.service.runtime import Runtime
from memoryd.service.turns import fit_turn
from memoryd.store.tables import Tables
from memoryd.store.tables.transfer import Incoming, RowKind
from memoryd.text.harness import strip_harness
from memoryd.text.passages import cut_passages, turn_category
from memoryd.text.redaction import redact
from memoryd.workers.dedup.settling import revive

_UNSEARCHED = ("duplicate", "hidden", "suggested")
_NOT_LABELS = {"text", "role", "form", "type", "source", "state", "kind", "reflection_kind"}


async def load(runtime: Runtime, grant: Grant, request: Load) -> Loaded:
    """With no lines, this only says how far the store has come with that export."""
    transfer = runtime.store.read.transfer
    if not (request.lines or await transfer.progress(request.digest)) and await transfer.occupied():
        return Loaded(lines=0, in_use=True)
    numbered = list(enumerate(request.lines, request.after + 1))
    rows = await runtime.cpu.map(lambda pair: _incoming(runtime, *pair), numbered)
    after = request.after
    for batch in list(batches(rows, lambda row: len(row.values.get("text") or ""))) or [[]]:
        async with runtime.store.write() as tables:
            lines, released = await load_rows(tables, request.digest, after, batch)
        after += len(batch)
        for worker in released:
            runtime.supervisor.wake(worker)
    return Loaded(lines=lines)


def _incoming(runtime: Runtime, number: int, line: Mapping[str, Any]) -> Incoming:
    kind, values = parse_line(line, number)
    redact_labels(values)
    if kind == "turn":
        values["text"] = fit_turn(clean(values["text"]), runtime.settings.limits.turn_bytes)
    elif kind == "memory":
        check_size(runtime, f"the memory on line {number}", values["text"], "memory_bytes")
        values["text"] = clean(values["text"])
    elif kind == "distillation":
        values["lines"] = [(k, clean(text), *rest) for k, text, *rest in values["lines"]]
        values["ledger"] = {redact(name): weight for name, weight in values["ledger"].items()}
    return with_passages(kind, values)


def redact_labels(values: dict[str, Any]) -> None:
    for name, value in values.items():
        if isinstance(value, str) and name not in _NOT_LABELS:
            values[name] = redact_key(value)


def with_passages(kind: RowKind, values: dict[str, Any]) -> Incoming:
    if kind == "turn" and values["text"] != retention.NOTE:
        category = turn_category(values["role"], values["form"], values["failed"])
    elif kind == "memory" and _is_searched(values):
        category = Category[values["type"].upper()]
    elif kind == "distillation":
        lines = tuple(Line(*line) for line in values["lines"])
        category = Category.META if values["generation"] else Category.SEGMENT
        cuts = cut_passages(as_text(lines), category)
        return Incoming(kind, values | {"lines": lines}, category, cuts)
    else:
        return Incoming(kind, values)
    return Incoming(kind, values, category, cut_passages(values["text"], category))


def _is_searched(memory: Mapping[str, Any]) -> bool:
    if memory["state"] == "superseded":
        return bool(memory.get("written_by"))
    has_lapsed = memory["reflection_kind"] == "inherit" and memory["closed_at"] is not None
    return memory["state"] not in _UNSEARCHED and not has_lapsed


async def load_rows(
    tables: Tables, digest: str, after: int, rows: Sequence[Incoming]
) -> tuple[int, list[WorkerName]]:
    """Returns how many lines are now loaded, and the workers that may go on."""
    progress = await tables.transfer.progress(digest)
    if progress is None and await tables.transfer.occupied():
        raise InvalidInputError(
            "this store holds other data: `memoryd import` merges an export into such a one"
        )
    done = progress.lines if progress else 0
    if after > done:
        raise InvalidInputError(f"the next line of this export is {done + 1}")
    rows = rows[done - after :]
    released: list[WorkerName] = []
    for kind, alike in groupby(rows, lambda row: row.kind):
        if kind == "header":
            await _begin(tables, digest, LastIds(**next(alike).values["last_ids"]))
        elif kind == "end":
            released = await _finish(tables, digest)
        elif kind not in get_args(RetiredKind):
            await _write(tables, list(alike))
    await tables.transfer.advance(digest, done + len(rows))
    return done + len(rows), released


def clean(text: str) -> str:
    """Text that has been through a door before comes out as it went in."""
    stripped = strip_harness(text, "tool")
    return redact(text if stripped.strip() == text.strip() else stripped)


async def _begin(tables: Tables, digest: str, last_ids: LastIds) -> None:
    """The workers wait, or they would distil and merge what is only half there."""
    running = [name for name, state in (await tables.workers.states()).items() if not state.paused]
    for worker in running:
        await tables.workers.set_paused(worker, True)
    await tables.transfer.begin(digest, last_ids, running)


async def _write(tables: Tables, rows: Sequence[Incoming]) -> None:
    await tables.transfer.check_parents(rows)
    if rows[0].kind != "distillation":
        await tables.transfer.write(rows[0].kind, rows)
        return
    for row in rows:
        distillation = Distillation(**row.values)
        await tables.distillations.save(distillation, as_text(distillation.lines), row.cuts)


async def _finish(tables: Tables, digest: str) -> list[WorkerName]:
    """Mend what changed while the export was being taken, and let the workers go on."""
    if (progress := await tables.transfer.progress(digest)) is None:
        return []
    for session in await tables.transfer.sessions_out_of_step(progress.last_turn):
        await tables.distillations.remove(await tables.distillations.of_sessions([session]))
        await tables.sessions.restart(session)
    for memory in await tables.transfer.stranded_memories():
        await revive(tables, memory)
    await tables.transfer.finish(digest)
    for worker in progress.holding:
        await tables.workers.set_paused(worker, False)
    return progress.holding
