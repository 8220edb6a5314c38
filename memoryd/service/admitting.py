"""Named tokens: making and revoking them, and what a secret is granted."""

import secrets

from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.replies import Status, TokenCreated, Tokens, TokenView
from memoryd.schemas.requests import CreateToken, Nothing, RevokeToken
from memoryd.service.grants import Grant, current_grant
from memoryd.service.operating import Operating
from memoryd.store.tables.tokens import Token
from memoryd.text.times import moment

PREFIX = "memoryd_"


class Admitting(Operating):
    async def create_token(self, request: CreateToken) -> TokenCreated:
        """Make a token for some projects, adding any that are new. Its secret is given only now."""
        secret = PREFIX + secrets.token_hex(32)
        async with self._store.write() as tables:
            ids = {(await self._ensure_project(tables, name)).id for name in request.projects}
            token = Token(request.name, request.read_only, self._with.clock(), tuple(sorted(ids)))
            if not await tables.tokens.add(token, secret):
                raise InvalidInputError(f"there is already a token {token.name}: revoke it first")
        return TokenCreated(**dict(await self._token_view(token)), token=secret)

    async def tokens(self, request: Nothing) -> Tokens:
        """List the named tokens, without their secrets."""
        listed = await self._store.read.tokens.listed()
        return Tokens(tokens=[await self._token_view(token) for token in listed])

    async def revoke_token(self, request: RevokeToken) -> TokenView:
        """The token's next request is refused, on every node."""
        async with self._store.write() as tables:
            named = [token for token in await tables.tokens.listed() if token.name == request.name]
            if not named:
                raise NotFoundError(f"there is no token {request.name}: see `memoryd token list`")
            await tables.tokens.remove(request.name)
        return await self._token_view(named[0])

    async def grant_for(self, secret: str) -> Grant | None:
        """Read anew for each request, so that a revocation needs no message to other nodes."""
        token = await self._store.read.tokens.find(secret) if secret.startswith(PREFIX) else None
        return Grant(token.projects, token.read_only) if token and token.projects else None

    async def status(self, request: Nothing) -> Status:
        """A named token gets its own projects' counts, and nothing of the workers."""
        status = await super().status(request)
        if (projects := current_grant().projects) is None:
            return status
        return Status(
            version=status.version,
            store="not shown to a named token",
            counts=await self._store.read.projects.counts_in(projects),
            workers={},
            model=status.model,
            set_aside=[],
        )

    async def _token_view(self, token: Token) -> TokenView:
        return TokenView(
            name=token.name,
            projects=await self._project_names(token.projects),
            read_only=token.read_only,
            created_at=moment(token.created_at),
        )
