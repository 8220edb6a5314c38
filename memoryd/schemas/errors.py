"""Failures that a user can act on. Every door shows their message, and never a traceback."""


class MemorydError(Exception):
    code = "failed"
    status = 500


class InvalidInputError(MemorydError):
    code = "invalid_input"
    status = 400


class ForbiddenError(MemorydError):
    code = "forbidden"
    status = 403


class NotFoundError(MemorydError):
    code = "not_found"
    status = 404


class LimitError(MemorydError):
    code = "limit_exceeded"
    status = 413

    def __init__(self, what: str, setting: str, limit: int) -> None:
        super().__init__(f"{what} is over the limit of {limit:,} set by limits.{setting}")


class StoreError(MemorydError):
    """The store as a whole cannot be used: no fault of the item in hand."""

    code = "store_unavailable"
    status = 503


class ModelUnavailableError(MemorydError):
    code = "model_unavailable"
    status = 503
