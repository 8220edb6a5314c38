"""The one service that every door calls: a method for each of `schemas.operations`."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any

from memoryd.schemas import operations
from memoryd.schemas.settings import Settings
from memoryd.service.admitting import Admitting
from memoryd.service.backing_up import BackingUp
from memoryd.service.browsing import Browsing
from memoryd.service.cataloguing import Cataloguing
from memoryd.service.correcting import Correcting
from memoryd.service.curating import Curating
from memoryd.service.forgetting import Forgetting
from memoryd.service.grants import current_grant
from memoryd.service.hiding import Hiding
from memoryd.service.hooks import Hooks
from memoryd.service.managing import Managing
from memoryd.service.reindexing import Reindexing
from memoryd.service.remembering import Remembering
from memoryd.service.tracing import Tracing
from memoryd.service.transfer.export import Exporting
from memoryd.service.transfer.load import Loading


class Service(
    Hooks,
    Admitting,
    Managing,
    Hiding,
    Correcting,
    Browsing,
    Remembering,
    Curating,
    Forgetting,
    Cataloguing,
    Exporting,
    Loading,
    Tracing,
    BackingUp,
    Reindexing,
):
    def adopt(self, settings: Settings) -> None:
        """Use these settings from now on, wherever they are looked up at each use."""
        self._with.settings = settings


def _checked(operation: operations.Operation[Any, Any]) -> Callable[..., Awaitable[object]]:
    method = getattr(Service, operation.name)

    @wraps(method)
    async def checked(service: Service, request: object) -> object:
        current_grant().require(operation.access, f"`{operation.name}`")
        return await method(service, request)

    return checked


# Here, and not in the doors, so that none of them can forget it.
for _operation in operations.ALL:
    setattr(Service, _operation.name, _checked(_operation))
