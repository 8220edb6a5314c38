"""Retention: old tool output is dropped once it has been distilled, if the user asks for that."""

import structlog

from memoryd.schemas.errors import StoreError
from memoryd.schemas.events import ItemsForgotten
from memoryd.schemas.records import DAY
from memoryd.text.tokens import count_tokens
from memoryd.workers.worker import Resources

BATCH = 100
NOTE = "[Output dropped by retention.tool_output_days.]"

log = structlog.get_logger()


async def apply_retention(resources: Resources) -> None:
    if not (days := resources.settings.retention.tool_output_days):
        return
    try:
        if dropped := await _drop_outputs(resources, resources.clock() - days * DAY):
            log.info("old tool output dropped", turns=dropped)
            resources.publish(ItemsForgotten(dropped))
            await resources.store.scrub()
    except StoreError as error:
        log.warning("retention put off", error=str(error))


async def _drop_outputs(resources: Resources, before: float) -> int:
    """Search on a read connection and write in batches, so that capture is not held up."""
    store, dropped, after = resources.store, 0, 0
    while ids := await store.read.forgetting.old_outputs(before, NOTE, after, BATCH):
        async with store.write() as tables:
            await tables.forgetting.drop_outputs(ids, NOTE, count_tokens(NOTE))
        dropped, after = dropped + len(ids), ids[-1]
    return dropped
