"""Planning and applying edits to settings files, with a receipt by which each can be undone.

Every file's new text is worked out before any is written, so a bad file changes nothing.
"""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from os.path import commonprefix
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from memoryd.config.home import Home, write_private
from memoryd.connect.edits import Change, Edit, lookup, make, undo
from memoryd.connect.files import SettingsFile, parse_errors
from memoryd.connect.leftovers import without_leftovers
from memoryd.schemas.errors import InvalidInputError

PRIVATE = 0o600
# Matches the header's name, because a file may hold a token that has since been rotated.
_TOKEN = re.compile(r"""(x-memoryd-token["']?\s*[:=]\s*["']?|/v1/key/)[^"'\\]+""", re.IGNORECASE)


class ReversePatch(BaseModel):
    """Restores a file's earlier text. It is not a full copy, as these files hold credentials."""

    digest: str
    head: int
    tail: int
    middle: str

    @classmethod
    def between(cls, written: str, original: str) -> "ReversePatch":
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
    """What connecting did to one file, kept in memoryd's home so that it can be undone."""

    created: bool
    way_back: ReversePatch
    changes: dict[str, list[Change]]
    """By agent, since several can share a file."""
    mode: int | None = None
    """What the file's mode was, if it had to be made private."""


Receipts = dict[Path, Receipt]
_RECEIPTS = TypeAdapter(Receipts)


@dataclass(frozen=True)
class Rewrite:
    file: SettingsFile
    text: str | None
    receipt: Receipt | None
    mode: int | None = None
    """None leaves it as it is."""

    @property
    def changes_file(self) -> bool:
        return self.text != self.file.text or bool(self.mode and self.mode != self.file.mode)

    def diff(self) -> Iterator[str]:
        texts = (self.file.text, self.text)
        old, new = (text.removesuffix("\n").split("\n") if text else [] for text in texts)
        old_name, new_name = ("/dev/null" if t is None else str(self.file.path) for t in texts)
        for line in difflib.unified_diff(old, new, old_name, new_name, lineterm=""):
            yield _TOKEN.sub(r"\1(hidden)", line)


def plan(
    home: Home, agent: str, edits: Sequence[Edit], lasting: Sequence[Edit] = ()
) -> list[Rewrite]:
    """The rewrites after which `agent` has exactly these edits. No edits disconnects it.

    The `lasting` edits get no receipt, and so are never undone.
    """
    known = load_receipts(home)
    earlier = [path for path, receipt in known.items() if agent in receipt.changes]
    rewrites = []
    for path in dict.fromkeys([*(edit.file for edit in edits), *earlier]):
        wanted = [edit for edit in edits if edit.file == path]
        kept = [edit for edit in lasting if edit.file == path]
        with parse_errors(path):
            file = SettingsFile.read(path)
            rewrites.append(_rewrite(file, known.get(path), agent, wanted, kept))
    return rewrites


def own_settings(home: Home, path: Path) -> object:
    """What the file says without memoryd's edits."""
    file = SettingsFile.read(path)
    with parse_errors(path):
        return file.syntax.load(_without_ours(file, load_receipts(home).get(path)))


def plan_removal(edits: Sequence[Edit]) -> list[Rewrite]:
    """Remove edits that have no receipt, as in settings copied from another machine."""
    rewrites = []
    for path in dict.fromkeys(edit.file for edit in edits):
        file = SettingsFile.read(path)
        text, settings = file.text, file.settings()
        for edit in edits:
            if text and edit.file == path and edit.is_in(settings):
                with parse_errors(path):
                    text = undo(Change(edit=edit, depth=0), text, file.syntax)
        if text:
            text = without_leftovers(text, file.syntax, [e for e in edits if e.file == path])
        rewrites.append(Rewrite(file, text, None))
    return rewrites


def apply_rewrites(home: Home, rewrites: Sequence[Rewrite]) -> None:
    for rewrite in rewrites:
        if rewrite.changes_file:
            rewrite.file.check_writable()
    known = load_receipts(home)
    for rewrite in rewrites:
        path = rewrite.file.path
        # A receipt is saved before its edit and dropped after, so no edit is ever without one.
        if rewrite.receipt and rewrite.receipt != known.get(path):
            known[path] = rewrite.receipt
            _save_receipts(home, known)
        if rewrite.changes_file:
            rewrite.file.replace(rewrite.text, rewrite.mode)
        if not rewrite.receipt and path in known:
            del known[path]
            _save_receipts(home, known)


def _rewrite(
    file: SettingsFile, old: Receipt | None, agent: str, edits: list[Edit], lasting: list[Edit]
) -> Rewrite:
    settings = file.settings()
    made = old.changes if old else {}
    stale = any(change.edit not in edits for change in made.get(agent, ()))
    stale = stale or without_leftovers(file.text or "", file.syntax, edits) != (file.text or "")
    if old and edits and agent in made and not stale and all(e.is_in(settings) for e in edits):
        return Rewrite(file, file.text, old, PRIVATE if any(e.secret for e in edits) else None)

    # Go back to the user's own text, then make the edits of every agent that stays.
    wanted = {
        other: [change.edit for change in changes if change.edit.is_in(settings)]
        for other, changes in made.items()
    } | {agent: edits}
    if not edits:
        del wanted[agent]
    ours = edits or [change.edit for change in made.get(agent, ())]
    original = without_leftovers(_without_ours(file, old), file.syntax, ours)
    for edit in lasting:
        if lookup(file.syntax.load(original), edit.path, None) is None:
            original, _ = make(edit, original, file.syntax)
    text = original
    created = file.text is None or bool(old and old.created)
    changes: dict[str, list[Change]] = {owner: [] for owner in wanted}
    for owner, owned in wanted.items():
        for edit in owned:
            if not edit.is_in(file.syntax.load(text)):
                text, change = make(edit, text, file.syntax)
                changes[owner].append(change)
            elif edit.mark is not None:  # Ours already, as in settings from another machine.
                changes[owner].append(Change(edit=edit, depth=0))
                original = undo(changes[owner][-1], original, file.syntax)

    secret = any(edit.secret for owned in wanted.values() for edit in owned)
    own_mode = old.mode if old else None
    receipt = Receipt(
        created=created,
        way_back=ReversePatch.between(text, original),
        changes=changes,
        mode=(own_mode or file.mode) if secret else None,
    )
    mode = PRIVATE if secret else None if file.text is None or _TOKEN.search(text) else own_mode
    unused = created and text.strip() in ("", "{}")
    return Rewrite(file, None if unused else text, receipt if changes else None, mode)


def _without_ours(file: SettingsFile, receipt: Receipt | None) -> str:
    text = file.text or ""
    if not receipt:
        return text
    if (original := receipt.way_back.original(text)) is not None:
        return original
    for changes in reversed(receipt.changes.values()):
        for change in reversed(changes):
            text = undo(change, text, file.syntax)
    return text


def load_receipts(home: Home) -> Receipts:
    try:
        return _RECEIPTS.validate_json(_receipts_file(home).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValidationError:
        raise InvalidInputError(
            f"{_receipts_file(home)} is damaged; remove it and try again"
        ) from None


def _save_receipts(home: Home, receipts: Receipts) -> None:
    if receipts:
        home.create()
        write_private(_receipts_file(home), _RECEIPTS.dump_json(receipts, indent=2).decode())
    else:
        _receipts_file(home).unlink(missing_ok=True)


def _receipts_file(home: Home) -> Path:
    return home.folder / "connections.json"


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
