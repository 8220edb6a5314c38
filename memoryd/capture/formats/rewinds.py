"""Finding the turns that a user took back, in a transcript whose records form a tree."""

from collections import defaultdict
from collections.abc import Sequence

from memoryd.capture.formats.reader import Sent, sent
from memoryd.schemas.requests import NewTurn


class Tree:
    """To edit or rewind a prompt is to write another one under the same parent."""

    def __init__(self) -> None:
        self._children: dict[str, list[str]] = defaultdict(list)
        self._turns: dict[str, list[Sent]] = {}
        self._prompt_under: dict[str, str] = {}

    def add(self, record_id: str, parent: str, turns: Sequence[NewTurn]) -> list[Sent]:
        """Note a record and its turns, and return the turns that it replaces."""
        if not parent or record_id in self._turns:
            return []
        self._turns[record_id] = list(map(sent, turns))
        self._children[parent].append(record_id)
        if not turns or turns[0].role != "user":
            return []
        earlier, self._prompt_under[parent] = self._prompt_under.get(parent), record_id
        replaced, pending = [], [earlier] if earlier else []
        while pending:
            if (record := pending.pop()) != record_id:
                replaced += self._turns[record]
                pending += self._children.pop(record, [])
        return replaced
