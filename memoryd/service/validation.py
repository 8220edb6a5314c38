"""Turning what a door was given into a request, or into an error that names the field."""

import json
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel, ValidationError

from memoryd.schemas.errors import InvalidInputError, LimitError
from memoryd.text.nesting import too_deep

if TYPE_CHECKING:
    from memoryd.schemas.settings import Limits

ModelT = TypeVar("ModelT", bound=BaseModel)

PROBLEMS_SHOWN = 5


def parse_body(body: bytes, kind: type[ModelT], limits: "Limits") -> ModelT:
    try:
        text = body.decode(json.detect_encoding(body), "surrogatepass")
        if too_deep(text, limits.json_depth):
            raise LimitError("the request's JSON nesting", "json_depth", limits.json_depth)
        fields = json.loads(text or "{}")
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"the body is not UTF-8 text, at byte {error.start}") from None
    except ValueError as error:
        raise InvalidInputError(f"the body is not valid JSON: {error}") from None
    return validate(kind, fields)


def validate(kind: type[ModelT], fields: object) -> ModelT:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        # The values are left out: they have not been redacted.
        found = error.errors(include_input=False, include_url=False, include_context=False)
        problems = [_problem(problem["loc"], problem["msg"]) for problem in found]
        if len(problems) > PROBLEMS_SHOWN:
            problems[PROBLEMS_SHOWN:] = [f"and {len(problems) - PROBLEMS_SHOWN:,} more"]
        raise InvalidInputError("; ".join(problems)) from None


def _problem(location: tuple[int | str, ...], message: str) -> str:
    """A check of our own words its message in full, and one of the whole request has no field."""
    ours = message.removeprefix("Value error, ")
    return ours if ours != message and not location else f"{_field(location)}: {ours}"


def _field(location: tuple[int | str, ...]) -> str:
    # Pydantic also lists the branch of a union that it tried, which is no field's name.
    steps = [str(step) for step in location]
    return ".".join(s for s in steps if s.isdigit() or (s.isidentifier() and s.islower())) or "body"
