"""Digests of what records say. What a folder already says is not written to it again."""

import json
from collections.abc import Iterator

from memoryd.schemas.parcels import Delivery, Parcel, Record, Stretch
from memoryd.schemas.transfer import Ban, Tombstone
from memoryd.store.sql import digest


def fact(*parts: object) -> int:
    return digest(json.dumps(parts))


def of_record(record: Record | Ban | Tombstone) -> int:
    return digest(record.model_dump_json())


def of_turn(session_id: int, source_id: str, author: str, withdrawn: bool) -> int:
    """Without its text, which only forgetting changes, and that travels by itself."""
    return fact("turn", session_id, source_id, author, withdrawn)


def of_twin(session_id: int, source_id: str) -> int:
    return fact("twin", session_id, source_id)


def of_marks(session_id: int, project_id: int, stretch: Stretch) -> int:
    marks = map(_source_id, (stretch.noted_to, stretch.asked_to))
    return fact("session", session_id, project_id, stretch.parent, stretch.confined, *marks)


def of_stretch(session_id: int, project_id: int, stretch: Stretch) -> Iterator[int]:
    yield of_marks(session_id, project_id, stretch)
    if stretch.claimed and not stretch.turns:
        yield fact("claim", session_id)
    for turn in stretch.turns:
        yield of_turn(session_id, turn.delivery.source_id, turn.author, turn.withdrawn)
    for twin in stretch.twins:
        yield of_twin(session_id, twin.source_id)
    for verdict in stretch.verdicts:
        yield fact("verdict", session_id, of_record(verdict))


def of_losses(parcel: Parcel) -> list[int]:
    return [*map(of_record, parcel.tombstones), *map(of_record, parcel.bans)]


def _source_id(delivery: Delivery | None) -> str | None:
    return delivery.source_id if delivery else None
