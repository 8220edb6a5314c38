"""Every failure leaves as `{"error": {"code", "message"}}`."""

from collections.abc import Mapping
from http import HTTPStatus

from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from memoryd.schemas.errors import MemorydError


class UnauthorizedError(MemorydError):
    code = "unauthorized"
    status = 401


class Failure(BaseModel):
    code: str
    message: str


class ErrorReply(BaseModel):
    error: Failure


def error_response(error: Exception, headers: Mapping[str, str] | None = None) -> JSONResponse:
    if isinstance(error, MemorydError):
        status, code, message = error.status, error.code, str(error)
    elif isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
        code = HTTPStatus(status).name.lower()
    else:
        status, code = 500, "failed"
        message = f"unexpected {type(error).__name__} in the daemon; `memoryd logs` has the details"
    reply = ErrorReply(error=Failure(code=code, message=message.encode(errors="replace").decode()))
    return JSONResponse(reply.model_dump(), status, headers)


async def handle_error(_: Request, error: Exception) -> JSONResponse:
    return error_response(error)
