"""memoryd from Python."""

import os
from pathlib import Path

from memoryd.capture.projects import identify
from memoryd.client.blocking import call_once
from memoryd.schemas import operations
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.operations import Operation, ReplyT, RequestT
from memoryd.schemas.records import MemoryType, ReflectionKind
from memoryd.schemas.replies import ContextText, Recalled, Remembered
from memoryd.service.validation import validate


class Client:
    """Calls the daemon if one runs, and otherwise works in this process.

    `project` is a name, or a folder as a `Path`: by default, the current one.
    `url` and `token` stand in for MEMORYD_URL and MEMORYD_TOKEN.
    """

    def __init__(
        self, project: str | Path | None = None, *, url: str | None = None, token: str | None = None
    ) -> None:
        self._project = project if isinstance(project, str) else identify(project or Path.cwd())
        given = {"MEMORYD_URL": url, "MEMORYD_TOKEN": token}
        self._env = {**os.environ, **{name: value for name, value in given.items() if value}}
        if token and not self._env.get("MEMORYD_URL"):
            raise InvalidInputError("a token needs the url of its daemon")

    def remember(
        self,
        text: str,
        *,
        type: MemoryType | None = None,  # noqa: A002 - the name that the API uses
        reflection_kind: ReflectionKind | None = None,
        importance: float | None = None,
        replaces: str | None = None,
        pinned: bool = False,
    ) -> Remembered:
        """Store a memory. The reply says whether it is stored, queued or a duplicate."""
        return self._call(
            operations.REMEMBER,
            text=text,
            type=type,
            reflection_kind=reflection_kind,
            importance=importance,
            replaces=replaces,
            pinned=pinned,
        )

    def recall(
        self, query: str, *, limit: int = 10, budget: int | None = None, everywhere: bool = False
    ) -> Recalled:
        """Search this project and `global`, or every project. `budget` is in tokens."""
        scope = None if everywhere else self._project
        return self._call(operations.RECALL, query=query, limit=limit, budget=budget, project=scope)

    def context(self, *, session: str | None = None, budget: int | None = None) -> ContextText:
        """What a new session should know. `budget` is in tokens."""
        return self._call(operations.CONTEXT, session=session, budget=budget)

    def _call(self, operation: Operation[RequestT, ReplyT], **fields: object) -> ReplyT:
        fields = {"project": self._project, **fields}
        request = validate(operation.request, {k: v for k, v in fields.items() if v is not None})
        return call_once(operation, request, env=self._env, as_library=True)
