"""Every file's new text is worked out before any is written, so a bad file changes nothing."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from memoryd.config.home import Home
from memoryd.connect import receipts
from memoryd.connect.edits import Change, Edit, make, undo
from memoryd.connect.files import SettingsFile, refusing
from memoryd.connect.receipts import Receipt, WayBack

PRIVATE = 0o600
# By its header and not its value, since the token in a file may have been rotated since.
_TOKEN = re.compile(r"""(x-memoryd-token["']?\s*[:=]\s*["']?)[^"'\\]+""", re.IGNORECASE)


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


def plan(home: Home, agent: str, edits: Sequence[Edit]) -> list[Rewrite]:
    """What leaves `agent` with just these edits. With none, that disconnects it."""
    known = receipts.load(home)
    earlier = [path for path, receipt in known.items() if agent in receipt.changes]
    rewrites = []
    for path in dict.fromkeys([*(edit.file for edit in edits), *earlier]):
        wanted = [edit for edit in edits if edit.file == path]
        with refusing(path):
            rewrites.append(_rewrite(SettingsFile.read(path), known.get(path), agent, wanted))
    return rewrites


def own_settings(home: Home, path: Path) -> object:
    """What the file says without memoryd's edits."""
    file = SettingsFile.read(path)
    with refusing(path):
        return file.syntax.load(_without_ours(file, receipts.load(home).get(path)))


def plan_removal(edits: Sequence[Edit]) -> list[Rewrite]:
    """With no receipt, as in settings copied from another machine, take out exact matches."""
    rewrites = []
    for path in dict.fromkeys(edit.file for edit in edits):
        file = SettingsFile.read(path)
        text, settings = file.text, file.settings()
        for edit in edits:
            if text and edit.file == path and edit.is_in(settings):
                with refusing(path):
                    text = undo(Change(edit=edit, depth=0), text, file.syntax)
        rewrites.append(Rewrite(file, text, None))
    return rewrites


def carry_out(home: Home, rewrites: Sequence[Rewrite]) -> None:
    for rewrite in rewrites:
        if rewrite.changes_file:
            rewrite.file.check_writable()
    known = receipts.load(home)
    for rewrite in rewrites:
        path = rewrite.file.path
        # A receipt is saved before its edit and dropped after, so no edit is ever without one.
        if rewrite.receipt and rewrite.receipt != known.get(path):
            known[path] = rewrite.receipt
            receipts.save(home, known)
        if rewrite.changes_file:
            rewrite.file.replace(rewrite.text, rewrite.mode)
        if not rewrite.receipt and path in known:
            del known[path]
            receipts.save(home, known)


def _rewrite(file: SettingsFile, old: Receipt | None, agent: str, edits: list[Edit]) -> Rewrite:
    settings = file.settings()
    made = old.changes if old else {}
    stale = any(change.edit not in edits for change in made.get(agent, ()))
    if old and edits and agent in made and not stale and all(e.is_in(settings) for e in edits):
        return Rewrite(file, file.text, old, PRIVATE if any(e.secret for e in edits) else None)

    # Go back to the user's own text, then make the edits of every agent that stays.
    wanted = {
        other: [change.edit for change in changes if change.edit.is_in(settings)]
        for other, changes in made.items()
    } | {agent: edits}
    if not edits:
        del wanted[agent]
    text = original = _without_ours(file, old)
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
        way_back=WayBack.between(text, original),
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
