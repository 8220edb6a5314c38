"""The form of a context: tagged blocks of lines, each of which names its source and its date."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memoryd.distill.extractors.findings import statement_of
from memoryd.schemas.records import Memory, Note, Ref
from memoryd.text.quoting import BLOCKS, WITH_RULES, defuse, one_line, wrap
from memoryd.text.times import day
from memoryd.text.tokens import CHARS_PER_TOKEN

LONGEST_MEMORY = 600

_CITED = re.compile(r"^- (.*) \(([mt])(\d{1,18}), [\d-]+\)", re.MULTILINE)


class Cited(NamedTuple):
    ref: Ref
    text: str


def line(text: str, ref: Ref, at: float) -> str:
    return f"- {' '.join(text.split())} ({ref}, {day(at)})"


def memory_line(memory: Memory, remark: str = "") -> str:
    """A rule is given whole or not at all, since its end may turn its sense."""
    text = statement_of(memory.text) if memory.source == "distillation" else memory.text
    text = text if memory.reflection_kind == "inherit" else one_line(text, LONGEST_MEMORY)
    return line(f"{text} [{remark}]" if remark else text, Ref("memory", memory.id), memory.at)


def note_line(note: Note, opening: str = "") -> str:
    return line(opening + note.text, Ref("turn", note.turns[-1]), note.at)


def cited(context: str) -> list[Cited]:
    """Read the lines of a context back."""
    return [
        Cited(Ref("memory" if kind == "m" else "turn", int(number)), text)
        for text, kind, number in _CITED.findall(context)
    ]


class Page:
    """Blocks within a number of characters. They are filled by need, and printed in `order`."""

    def __init__(self, budget: int, order: Sequence[str], known: Iterable[Cited] = ()) -> None:
        self.size = self.room = budget * CHARS_PER_TOKEN - len(wrap(" ", WITH_RULES)) + 1
        self._blocks: dict[str, list[str]] = {tag: [] for tag in order}
        self._known = set(known)

    def room_inside(self, tag: str, share: float = 1) -> int:
        """What a block may still take, if it is to have no more than a share of the page."""
        used = sum(map(len, self._blocks[tag])) + len(self._blocks[tag])
        frame = 0 if used else len(f"<{tag}>\n</{tag}>\n")
        return min(self.room, int(self.size * share) - used) - frame

    def is_known(self, entry: str) -> bool:
        """Whether the reader has been given every line of it, here or before."""
        return bool(lines := cited(defuse(entry))) and self._known.issuperset(lines)

    def add(self, tag: str, entries: Iterable[str], share: float = 1) -> int:
        """Add the entries that fit, each whole, and return how many did not."""
        left_out, room = 0, self.room_inside(tag, share)
        for entry in entries:
            if not entry or self.is_known(entry):
                continue
            if len(entry) >= room:
                left_out += 1
                continue
            self.room -= len(entry) + 1 + (0 if self._blocks[tag] else len(f"<{tag}>\n</{tag}>\n"))
            self._blocks[tag].append(entry := defuse(entry))
            self._known.update(cited(entry))
            room = self.room_inside(tag, share)
        return left_out

    def render(self) -> str:
        blocks = (
            "\n".join([f"<{tag}>", *entries, f"</{tag}>"])
            for tag, entries in self._blocks.items()
            if entries
        )
        body = "\n".join(blocks)
        return wrap(body, WITH_RULES) if self._blocks.get(BLOCKS[0]) else wrap(body)
