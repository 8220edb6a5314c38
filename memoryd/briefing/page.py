"""The form of a briefing: tagged blocks of lines, each of which names its source and its date."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import tzinfo
from typing import NamedTuple

from memoryd.schemas.records import Memory, Ref
from memoryd.text.quoting import BLOCKS, WITH_RULES, defuse, one_line, wrap
from memoryd.text.times import day
from memoryd.text.tokens import CHARS_PER_TOKEN

(
    RULES, REPOSITORY, OPEN_WORK, SESSIONS, TRAPS, DECISIONS, MEMORIES, REMARKS, COMMANDS, FILES,
    HISTORY,
) = BLOCKS  # fmt: skip
LONGEST_MEMORY = 600

_CITED = re.compile(r"^- .* \(([mt])(\d{1,18})(?:, [\d-]+)?\)$", re.MULTILINE)


class Line(NamedTuple):
    text: str
    ref: Ref | None = None
    """The memory or the turn that it rests on."""
    at: float | None = None
    """None where the heading above it has its date."""
    session: str = ""
    """Set for the heading of a session's lines."""
    order: tuple[float, ...] = ()
    """Its place in a block that is not in the order in which it was filled."""

    def printed(self, zone: tzinfo | None) -> str:
        if self.session:
            return defuse(f"{self.text} (session {self.session})")
        date = "" if self.at is None else f", {day(self.at, zone)}"
        return defuse(f"- {self.text} ({self.ref}{date})" if self.ref else self.text)


# Lines that are given together or not at all.
Entry = Sequence[Line]


class Briefing(NamedTuple):
    """Text for an agent, and the lines of each of its blocks."""

    text: str = ""
    blocks: Sequence[tuple[str, Sequence[Line]]] = ()

    @property
    def lines(self) -> list[Line]:
        return [line for _, lines in self.blocks for line in lines]


def line(text: str, ref: Ref, at: float | None) -> Line:
    return Line(" ".join(text.split()), ref, at)


def memory_line(memory: Memory, remark: str = "") -> Line:
    """A rule is given whole or not at all, since its end may turn its sense."""
    text = memory.text if memory.kind == "rule" else one_line(memory.text, LONGEST_MEMORY)
    return line(f"{text} [{remark}]" if remark else text, Ref("memory", memory.id), memory.at)


def listing(heading: str, lines: Sequence[Line], zone: tzinfo | None = None) -> Briefing:
    """A few lines under a heading, as a hint is given."""
    body = "\n".join([heading, *(each.printed(zone) for each in lines)])
    return Briefing(wrap(body), [(heading, lines)]) if lines else Briefing()


def cited(text: str) -> set[Ref]:
    """The sources of the lines in a conversation that the gateway has added to."""
    return {Ref("memory" if kind == "m" else "turn", int(n)) for kind, n in _CITED.findall(text)}


class Page:
    """Blocks within a number of characters. They are filled by need, and printed in order."""

    def __init__(self, budget: int, zone: tzinfo | None, known: Collection[Ref] = ()) -> None:
        """A line that the reader knows takes its room, so that no lesser one takes its place."""
        self.size = self.room = budget * CHARS_PER_TOKEN - len(wrap(" ", WITH_RULES)) + 1
        self.zone, self._known = zone, known
        self._blocks: dict[str, list[Line]] = {tag: [] for tag in BLOCKS}
        self._used = dict.fromkeys(BLOCKS, 0)
        self._placed = set[Line]()

    def room_inside(self, tag: str, share: float = 1) -> int:
        """What a block may still take, if it is to have no more than a share of the page."""
        return min(self.room, int(self.size * share) - self._used[tag]) - self._frame(tag)

    def size_of(self, lines: Iterable[Line]) -> int:
        return sum(len(each.printed(self.zone)) + 1 for each in lines)

    def add(self, tag: str, entries: Iterable[Entry], share: float = 1) -> int:
        """Add the entries that fit, each whole, and return how many did not."""
        left_out = 0
        for entry in entries:
            new = [each for each in entry if each not in self._placed or tag == HISTORY]
            if (size := self.size_of(new)) > self.room_inside(tag, share):
                left_out += bool(new)
            elif new:
                self.room -= size + self._frame(tag)
                self._used[tag] += size
                self._blocks[tag] += new
                self._placed.update(new)
        return left_out

    def lines(self, tag: str) -> Sequence[Line]:
        return self._blocks[tag]

    def texts(self) -> list[str]:
        return [each.text for lines in self._blocks.values() for each in lines if each.ref]

    def render(self) -> Briefing:
        blocks = [(tag, new) for tag, lines in self._blocks.items() if (new := self._new(lines))]
        body = "\n".join(
            "\n".join([f"<{tag}>", *(each.printed(self.zone) for each in lines), f"</{tag}>"])
            for tag, lines in blocks
        )
        has_rules = any(tag == RULES for tag, _ in blocks)
        return Briefing(wrap(body, WITH_RULES) if has_rules else wrap(body), blocks)

    def _new(self, lines: Sequence[Line]) -> list[Line]:
        """Without what the reader knows, nor the headings that this leaves bare."""
        new = sorted((x for x in lines if x.ref not in self._known), key=lambda each: each.order)
        if len(new) < len(lines) and not any(each.ref for each in new):
            return []
        return [
            each
            for each, after in zip(new, [*new[1:], None], strict=False)
            if not each.session or (after and not after.session)
        ]

    def _frame(self, tag: str) -> int:
        return 0 if self._blocks[tag] else len(f"<{tag}>\n</{tag}>\n")
