"""Export, a page at a time. Pages go by key, so none is skipped however much there is."""

from collections.abc import Sequence
from typing import Any

from memoryd.schemas.records import Memory, Session, Turn
from memoryd.schemas.replies import ExportPage, Reply
from memoryd.schemas.requests import Export, ExportKind
from memoryd.schemas.settings import MIB
from memoryd.schemas.transfer import SHAPES, VERSION
from memoryd.service.grants import Grant
from memoryd.service.runtime import Runtime
from memoryd.service.views import Views
from memoryd.store.sql import Row, as_record
from memoryd.store.tables.transfer import past

PAGE_ROWS = 500
PAGE_BYTES = 2 * MIB
_STEP = 20  # Rows read at once. Any of them may be large.


async def export(runtime: Runtime, grant: Grant, request: Export) -> ExportPage:
    kind = request.kind
    if kind == "header":
        last_ids = await runtime.store.read.transfer.last_ids()
        header = {
            "kind": kind,
            "memoryd_export": VERSION,
            "stored": {"last_ids": dict(last_ids)},
        }
        return ExportPage(rows=[header], next=Export(kind="project", until=last_ids, lines=1))
    if kind == "end":
        return ExportPage(rows=[{"kind": kind, "stored": {"lines": request.lines}}], next=None)
    lines, place = await _page(runtime, request)
    if place == request:
        kinds = list(SHAPES)
        place = Export(kind=kinds[kinds.index(kind) + 1], until=place.until)
    count = request.lines + len(lines)
    return ExportPage(rows=lines, next=place.model_copy(update={"lines": count}))


async def _page(runtime: Runtime, place: Export) -> tuple[list[dict[str, Any]], Export]:
    kind, size = place.kind, 0
    columns = list(SHAPES[kind].model_fields)
    rows: list[Row] = []
    while len(rows) < PAGE_ROWS and size < PAGE_BYTES:
        if not (step := await runtime.store.read.transfer.read(place, _STEP)):
            break
        for row in step:
            if size < PAGE_BYTES:
                size += sum(len(str(row[column]).encode()) for column in columns)
                rows.append(row)
                place = past(place, row)
    lines = []
    for row, view in zip(rows, await _views(runtime, kind, rows), strict=True):
        stored = {column: row[column] for column in columns if column != "text"}
        if view is not None:
            lines.append({"kind": kind, **view, "stored": stored})
    return lines, place


async def _views(
    runtime: Runtime, kind: ExportKind, rows: Sequence[Row]
) -> list[dict[str, Any] | None]:
    """What the doors show of each row, or None for one that has just been removed."""
    tables = runtime.store.read
    views = Views(tables)
    shown: Sequence[Reply | None]
    match kind:
        case "project":
            projects = await views.projects()
            shown = [projects.get(row["id"]) for row in rows]
        case "session":
            # Handoffs are not exported: the store that loads the turns writes them again.
            sessions = [as_record(Session, row) for row in rows]
            shown = await views.sessions(sessions, with_handoffs=False)
        case "turn":
            shown = await views.turns([as_record(Turn, row) for row in rows])
        case "memory":
            shown = await views.memories([as_record(Memory, row) for row in rows])
        case "distillation":
            found = await tables.distillations.get([row["id"] for row in rows])
            by_id = dict(zip([d.id for d in found], await views.distillations(found), strict=True))
            shown = [by_id.get(row["id"]) for row in rows]
        case _:
            return [{} for _ in rows]
    return [None if view is None else view.model_dump(mode="json") for view in shown]
