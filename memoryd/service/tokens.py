"""Named tokens: making and revoking them, and what a secret is granted."""

import secrets

from memoryd.schemas.errors import InvalidInputError, NotFoundError
from memoryd.schemas.replies import TokenCreated, Tokens, TokenView
from memoryd.schemas.requests import CreateToken, Nothing, RevokeToken
from memoryd.service.grants import Grant
from memoryd.service.lookup import ensure_project, project_names
from memoryd.service.runtime import Runtime
from memoryd.store.tables.forgetting import Losses
from memoryd.store.tables.tokens import Token
from memoryd.store.tables.tombstones import Tombstone
from memoryd.text.times import moment

PREFIX = "memoryd_"


async def create_token(runtime: Runtime, grant: Grant, request: CreateToken) -> TokenCreated:
    """Make a token for some projects, adding any that are new. Its secret is given only now."""
    secret = PREFIX + secrets.token_hex(32)
    async with runtime.store.write() as tables:
        ids = {(await ensure_project(runtime, grant, tables, name)).id for name in request.projects}
        token = Token(request.name, request.read_only, runtime.clock(), tuple(sorted(ids)))
        if not await tables.tokens.add(token, secret):
            raise InvalidInputError(f"there is already a token {token.name}: revoke it first")
    return TokenCreated(**dict(await _token_view(runtime, token)), token=secret)


async def list_tokens(runtime: Runtime, grant: Grant, request: Nothing) -> Tokens:
    """List the named tokens, without their secrets."""
    listed = await runtime.store.read.tokens.listed()
    return Tokens(tokens=[await _token_view(runtime, token) for token in listed])


async def revoke_token(runtime: Runtime, grant: Grant, request: RevokeToken) -> TokenView:
    """The token's next request is refused, on every node."""
    store = runtime.store
    async with store.write() as tables:
        named = [token for token in await tables.tokens.listed() if token.name == request.name]
        if not named:
            raise NotFoundError(f"there is no token {request.name}: see `memoryd token list`")
        digest = (await tables.tombstones.for_tokens())[request.name]
        losses = Losses([Tombstone(digest, runtime.clock())])
        await tables.tombstones.add(losses.tombstones)
        await tables.tokens.remove(request.name)
    await store.journal(losses)
    return await _token_view(runtime, named[0])


async def grant_for(runtime: Runtime, secret: str) -> Grant | None:
    """Read anew for each request, so that a revocation needs no message to other nodes."""
    token = await runtime.store.read.tokens.find(secret) if secret.startswith(PREFIX) else None
    return Grant(token.projects, token.read_only) if token and token.projects else None


async def _token_view(runtime: Runtime, token: Token) -> TokenView:
    return TokenView(
        name=token.name,
        projects=await project_names(runtime, token.projects),
        read_only=token.read_only,
        created_at=moment(token.created_at),
    )
