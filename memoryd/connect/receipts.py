"""What connecting did to each file, kept in memoryd's home so that it can be undone."""

from hashlib import sha256
from os.path import commonprefix
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from memoryd.config.home import Home, write_private
from memoryd.connect.edits import Change
from memoryd.schemas.errors import InvalidInputError


class WayBack(BaseModel):
    """From the text that we wrote to the one before. Not a copy: these files hold credentials."""

    digest: str
    head: int
    tail: int
    middle: str

    @classmethod
    def between(cls, written: str, original: str) -> "WayBack":
        head = len(commonprefix([written, original]))  # noqa: RUF071
        tail = len(commonprefix([written[head:][::-1], original[head:][::-1]]))  # noqa: RUF071
        middle = original[head : len(original) - tail]
        return cls(digest=_digest(written), head=head, tail=tail, middle=middle)

    def original(self, text: str) -> str | None:
        """None if the file has been edited since."""
        if _digest(text) != self.digest:
            return None
        return text[: self.head] + self.middle + text[len(text) - self.tail :]


class Receipt(BaseModel):
    created: bool
    way_back: WayBack
    changes: dict[str, list[Change]]
    """By agent, since several can share a file."""
    mode: int | None = None
    """What the file's mode was, if it had to be made private."""


Receipts = dict[Path, Receipt]
_FORMAT = TypeAdapter(Receipts)


def load(home: Home) -> Receipts:
    try:
        return _FORMAT.validate_json(_file(home).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValidationError:
        raise InvalidInputError(f"{_file(home)} is damaged; remove it and try again") from None


def save(home: Home, receipts: Receipts) -> None:
    if receipts:
        home.create()
        write_private(_file(home), _FORMAT.dump_json(receipts, indent=2).decode())
    else:
        _file(home).unlink(missing_ok=True)


def _file(home: Home) -> Path:
    return home.folder / "connections.json"


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
