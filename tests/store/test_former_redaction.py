"""A store that a release's rules of redaction wrote is given the same input again.

Commit 4df580c made `hooked-by-format-2.db.gz`. It took each text of `HOOKED` from the hook's route,
into the sessions `kept` and `forgotten`, and then forgot each turn of the second.
"""

import gzip
from pathlib import Path

from memoryd.store.sql import digest
from memoryd.text.redaction import frozen, redact
from tests.support.service import run_sql, serve, turn

MISSED = "Use DB_PW=" + "hunter2x for now."
MISTAKEN = 'Pin "jsonwebtoken": "^9.0.2" please.'
LEFT_OPEN = "Ship it. <private>and more"
# Format 2 redacted each of these otherwise than format 1 did, and than memoryd does today.
HOOKED = [
    "Use DB_PW=" + "hunter2x and\nMAIL_PASSWORD=plum tree ladder",
    'Why is "ADMIN_PW": "admin_pw" in the enum?',
    "Try DB_PW=" + 'hunter2x with getConnection(url, "root", "' + 'Winter2031!")',
]


async def test_what_a_hook_delivered_is_not_stored_again_from_the_transcript(tmp_path):
    texts = {MISSED: MISSED, MISTAKEN: frozen.redact(MISTAKEN), LEFT_OPEN: "Ship it."}
    async with serve(tmp_path) as service:
        await service.add(*(turn(f"h{n}", f"turn {n}", route="hook") for n in range(3)))
        database = service.home.database
    run_sql(database, "UPDATE sessions SET former_keys = 1")
    for n, stored in enumerate(texts.values()):
        known_by = digest(f"user {stored}")
        run_sql(database, f"UPDATE turn_keys SET fingerprint = {known_by} WHERE source_id = 'h{n}'")

    async with serve(tmp_path) as service:
        again = await service.add(*(turn(n, t, route="transcript") for n, t in enumerate(texts)))

    assert (again.stored, again.skipped) == (0, 3)


async def test_what_format_2_stored_or_forgot_is_not_stored_again(tmp_path):
    saved = Path(__file__).parents[1] / "fixtures/hooked-by-format-2.db.gz"
    (tmp_path / "memory.db").write_bytes(gzip.decompress(saved.read_bytes()))
    async with serve(tmp_path) as service:
        stored = await service.rows("turn", "text")
        for session in ("kept", "forgotten"):
            turns = [turn(n, t, session=session, route="transcript") for n, t in enumerate(HOOKED)]
            again = await service.add(*turns)
            assert (again.stored, again.skipped) == (0, len(HOOKED))

    assert len(stored) == len(HOOKED)
    assert not set(stored) & {*HOOKED, *map(redact, HOOKED), *map(frozen.redact, HOOKED)}


async def test_a_session_begun_since_is_redacted_once(tmp_path, monkeypatch):
    redacted = []
    monkeypatch.setattr(frozen, "redact", lambda text: redacted.append(text) or text)
    async with serve(tmp_path, mode="write") as service:
        for session, route in [("s1", "hook"), ("s1", "transcript"), ("fork", "transcript")]:
            await service.add(turn(route, MISSED, session=session, route=route, portable_id=True))
        await service.add(turn("transcript", MISTAKEN, session="other", portable_id=True))

    assert "s1" in redacted  # Labels still go by the first rules.
    assert not {MISSED, MISTAKEN} & set(redacted)


async def test_labels_stay_as_the_first_rules_made_them(tmp_path):
    label = "run?key=" + "q7Zp3LmX9vKd" * 2
    async with serve(tmp_path) as service:
        await service.add(turn(label, "Hello.", session=label))

        assert await service.rows("turn", "source_id") == [label]
