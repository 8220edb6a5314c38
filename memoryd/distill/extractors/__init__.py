"""Extractors find what should outlast a session. To add one, list its function in `EXTRACTORS`."""

from collections.abc import Callable, Iterable, Sequence

from memoryd.distill.extractors.decisions import decisions
from memoryd.distill.extractors.findings import FIX, Finding
from memoryd.distill.extractors.traps import cured_commands, cured_settings, explained_traps
from memoryd.distill.handoff.exchanges import Exchange
from memoryd.distill.handoff.hindsight import Hindsight, Said

EXTRACTORS: tuple[Callable[[Sequence[Exchange]], Iterable[Finding]], ...] = (
    cured_commands,
    explained_traps,
    cured_settings,
    decisions,
)


def extract(exchanges: Sequence[Exchange], hindsight: Hindsight) -> list[Finding]:
    """What every extractor finds, without what the session later took back or said again."""
    said = Said()
    return [
        finding
        for extractor in EXTRACTORS
        for finding in reversed(list(extractor(exchanges)))
        if not hindsight.is_overtaken(finding.statement, max(finding.turns))
        and said.is_news(finding.statement.partition(FIX)[0])
    ]
