"""One request of a signed-in browser, and the page that answers it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memoryd.client.connection import Connection
from memoryd.schemas.operations import Operation, ReplyT, RequestT
from memoryd.service.validation import validate

# A template's values.
Page = dict[str, Any]


@dataclass(frozen=True)
class Visit:
    connection: Connection
    fields: Mapping[str, str]
    """Those of the query or the form that are not empty."""

    async def call(
        self, operation: Operation[RequestT, ReplyT], *names: str, **values: object
    ) -> ReplyT:
        """Call the service with the fields that are named, over the defaults in `values`."""
        given = {name: self.fields[name] for name in names if name in self.fields}
        return await self.connection.call(operation, validate(operation.request, values | given))
