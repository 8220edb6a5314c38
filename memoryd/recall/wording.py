"""The signals that need a passage's text or its uses, measured for the best candidates only."""

import re
from collections.abc import Sequence

import numpy as np

from memoryd.recall.evidence import Evidence
from memoryd.recall.signals import Measure, Signals, weigh
from memoryd.schemas.records import Category, Passage
from memoryd.schemas.settings import RecallSettings
from memoryd.store.search import Floats, Ints
from memoryd.store.tables import Tables

_ASKS_WHEN = re.compile(r"\W*(?:when|how long|(?:what|which) (?:year|month|day|date))\b", re.I)
_ASKS_NAME = re.compile(r"\W*(?:\w+ )?(?:where|which|who)\b", re.I)
_TIME = re.compile(
    r" (?:yesterday|today|tonight|tomorrow|ago\b|recently"
    r"|(?:last|next|this) (?:week|month|year|night|spring|summer|autumn|fall|winter|[a-z]{3,6}day))"
)
_NAME = re.compile(r' (?:(?<=[a-z] )[A-Z][a-z]|"\w)')
_QUESTION = re.compile(r"\?(?!\S)|\uff1f")


async def score_passages(
    passages: Sequence[Passage],
    rows: Ints,
    evidence: Evidence,
    weights: RecallSettings,
    tables: Tables,
) -> Signals:
    """`rows` are the passages' places in the pool."""
    query = evidence.query
    uses = await tables.accesses.uses([p.ref.id for p in passages]) if weights.cognitive else {}
    counts = np.array([uses.get(passage.ref, 0) for passage in passages])
    measures: dict[str, Measure] = {
        "cognitive": lambda: counts / (counts + 2),
        "identifier": lambda: _verbatim(passages, query.identifiers),
        "reply": lambda: _reply(passages, rows, evidence),
        "answer": lambda: _answer(passages, query.text),
    }
    return weigh(measures, weights)


def _verbatim(passages: Sequence[Passage], identifiers: Sequence[str]) -> Floats | None:
    if not identifiers:
        return None
    held = [[_holds(passage.text, name) for name in identifiers] for passage in passages]
    share: Floats = np.mean(held, axis=1, dtype=np.float32)
    return share


def _holds(text: str, name: str) -> bool:
    """`--force` is not in `--force-with-lease`, nor `app.py:12` in `app.py:120`."""
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!-?\w)", text))


def _reply(passages: Sequence[Passage], rows: Ints, evidence: Evidence) -> Floats:
    """A question that matches hands some of its score on to what follows it."""
    asking = np.zeros(len(evidence.pool) + 1, np.float32)
    asking[rows] = evidence.strength[rows] * [_asks(passage) for passage in passages]
    return (asking[evidence.rows_at(-1)[rows]] - asking[rows] / 3).astype(np.float32)


def _asks(passage: Passage) -> bool:
    return passage.category <= Category.ASSISTANT and bool(_QUESTION.search(passage.text))


def _answer(passages: Sequence[Passage], query: str) -> Floats:
    """Whether it has what the question calls for: a time for "when", a name for "where"."""
    if _ASKS_NAME.match(query) and not _ASKS_WHEN.match(query):
        names = np.array([len(_NAME.findall(passage.text)) for passage in passages], np.float32)
        return np.log1p(np.minimum(names, 3)) * np.float32(0.75)
    dated = np.array([bool(_TIME.search(f" {p.text.lower()}")) for p in passages], np.float32)
    # Whatever the question, a passage that says when is more likely to report something.
    return dated if _ASKS_WHEN.match(query) else dated * np.float32(0.25)
