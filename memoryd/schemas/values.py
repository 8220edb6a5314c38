"""Text as a request may bring it."""

from typing import Annotated

from pydantic import BeforeValidator


def storable(value: object) -> object:
    """Replace what JSON can spell but a database cannot hold: lone surrogates and NUL."""
    if not isinstance(value, str):
        return value
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return value.replace("\0", "\N{REPLACEMENT CHARACTER}")


Text = Annotated[str, BeforeValidator(storable)]
