"""Turning what a door was given into a request, or into an error that names the field."""

from pydantic import ValidationError

from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.operations import RequestT

PROBLEMS_SHOWN = 5


def validate(kind: type[RequestT], fields: object) -> RequestT:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        # The values are left out: they have not been redacted.
        found = error.errors(include_input=False, include_url=False, include_context=False)
        problems = [f"{_field(problem['loc'])}: {problem['msg']}" for problem in found]
        if len(problems) > PROBLEMS_SHOWN:
            problems[PROBLEMS_SHOWN:] = [f"and {len(problems) - PROBLEMS_SHOWN:,} more"]
        raise InvalidInputError("; ".join(problems)) from None


def _field(location: tuple[int | str, ...]) -> str:
    # Pydantic also lists the branch of a union that it tried, which is no field's name.
    steps = [str(step) for step in location]
    return ".".join(s for s in steps if s.isdigit() or (s.isidentifier() and s.islower())) or "body"
