"""Export, a page at a time. Pages go by id, so none is skipped however much there is."""

from collections.abc import Sequence
from typing import Any, get_args

from memoryd.daemon.service.core import Core
from memoryd.daemon.service.views import Views
from memoryd.schemas.replies import ExportPage, Reply
from memoryd.schemas.requests import Export, ExportKind

PAGE = 200


class Exporting(Core):
    async def export(self, request: Export) -> ExportPage:
        ids, views = await self._page(request.kind, request.after)
        rows: list[dict[str, Any]] = [
            {"kind": request.kind, **view.model_dump(mode="json")} for view in views
        ]
        if ids:
            return ExportPage(rows=rows, next=Export(kind=request.kind, after=max(ids)))
        kinds = get_args(ExportKind)
        later = kinds[kinds.index(request.kind) + 1 :]
        return ExportPage(rows=rows, next=Export(kind=later[0]) if later else None)

    async def _page(self, kind: ExportKind, after: int) -> tuple[list[int], Sequence[Reply]]:
        tables = self._store.read
        views = Views(tables)
        match kind:
            case "project":
                projects = {n: view for n, view in (await views.projects()).items() if n > after}
                return list(projects), list(projects.values())
            case "session":
                sessions = await tables.sessions.page(after, PAGE)
                return [session.id for session in sessions], await views.sessions(sessions)
            case "turn":
                turns = await tables.turns.page(after, PAGE)
                return [turn.id for turn in turns], await views.turns(turns)
            case "memory":
                memories = await tables.memories.page(after, PAGE)
                return [memory.id for memory in memories], await views.memories(memories)
            case "distillation":
                found = await tables.distillations.page(after, PAGE)
                return [distillation.id for distillation in found], await views.distillations(found)
