"""The gateway's own failures, in the shape that the client's API gives its errors."""

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Scope

from memoryd.gateway.routes import provider_of
from memoryd.schemas.errors import MemorydError

ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
}


class UpstreamError(MemorydError):
    code = "upstream_failed"
    status = 502


def api_error(error: MemorydError, scope: Scope) -> JSONResponse:
    # The prefix tells the user whose error this is, since the client will blame the provider.
    message = f"memoryd: {error}"
    if provider_of(scope["path"], Headers(scope=scope)) == "anthropic":
        kind = ANTHROPIC_TYPES.get(error.status, "api_error")
        body = {"type": "error", "error": {"type": kind, "message": message}}
        return JSONResponse(body, error.status)
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    fields = {"message": message, "type": kind, "param": None, "code": error.code}
    return JSONResponse({"error": fields}, error.status)
