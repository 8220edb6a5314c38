"""What a caller may do. Every door gets a grant for its token, and passes it to the service."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from memoryd.schemas.errors import ForbiddenError
from memoryd.schemas.operations import Access


@dataclass(frozen=True)
class Grant:
    projects: tuple[int, ...] | None
    """Their ids in ascending order, or None for the home's own token."""
    read_only: bool = False

    @property
    def limited(self) -> bool:
        return self.projects is not None

    def covers(self, project_id: int) -> bool:
        return self.projects is None or project_id in self.projects

    def require(self, access: Access, what: str) -> None:
        if access == "owner" and self.limited:
            raise ForbiddenError(f"{what} needs the daemon's own token, not a named one")
        if access == "write" and self.read_only:
            raise ForbiddenError(f"{what} needs a token that can write, and this one is read-only")


OWNER = Grant(None)
NOBODY = Grant((), read_only=True)

# Gives a secret's grant, or None if it is no token.
Admit = Callable[[str], Awaitable[Grant | None]]
