"""The changes that were made to an item, which machines pool."""

from collections.abc import Sequence

from memoryd.schemas.parcels import ChangeRecord
from memoryd.schemas.records import Change
from memoryd.store.tables import Tables


def as_record(change: Change, here: str, old: int | None = None) -> ChangeRecord:
    """`here` is this machine's name, and `old` an identity of the change's other memory."""
    return ChangeRecord(
        at=change.at,
        writer=change.writer,
        action=change.action,
        old=old,
        undone_at=change.undone_at,
        was_pinned=change.was_pinned,
        was_doubted=change.was_doubted,
        machine=change.machine or here,
    )


def as_change(record: ChangeRecord, here: str) -> Change:
    """The caller says what it was made to."""
    fields = record.model_dump(exclude={"old", "machine"})
    machine = None if record.machine == here else record.machine
    return Change(id=0, memory_id=None, machine=machine, **fields)


async def merge_changes(tables: Tables, ours: Sequence[Change], theirs: Sequence[Change]) -> None:
    """Add those that are missing. One that was undone on either machine is undone."""
    unmatched = list(ours)
    for change in theirs:
        same = next((each for each in unmatched if _act(each) == _act(change)), None)
        if same is None:
            await tables.changes.add(change)
            continue
        unmatched.remove(same)
        if change.undone_at is not None and same.undone_at is None:
            await tables.changes.mark_undone(same, change.undone_at)


def doubts_taken_back(changes: Sequence[Change]) -> int:
    return sum(
        change.action == "trust" or (change.action == "doubt" and change.undone_at is not None)
        for change in changes
    )


def _act(change: Change) -> tuple[float, str, str]:
    return change.at, change.writer, change.action
