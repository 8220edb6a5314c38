"""Taking in the spool: events that hooks could not deliver, and those that a daemon held."""

import asyncio
import json
from pathlib import Path

import structlog

from memoryd import spool
from memoryd.schemas.errors import StoreError
from memoryd.schemas.requests import Hook
from memoryd.service.grants import OWNER
from memoryd.service.hooks.events import answer_hook
from memoryd.service.hooks.storing import Held, capture_held, finish_writes
from memoryd.service.runtime import Runtime

log = structlog.get_logger()


async def poll_spool(runtime: Runtime) -> None:
    while True:
        await _take_in_spool(runtime)
        await asyncio.sleep(runtime.settings.workers.poll_seconds)


async def finish_captures(runtime: Runtime) -> None:
    """Return once all that hooks have sent or spooled is stored."""
    await finish_writes(runtime)
    await _take_in_spool(runtime)


async def _take_in_spool(runtime: Runtime) -> None:
    """The spool is in the home, so only its owner can have written there."""
    async with runtime.spool_lock:
        folder = str(runtime.home.spool)
        for path in spool.waiting(folder, (spool.SENT, spool.HELD)):
            try:
                content = json.loads(await asyncio.to_thread(Path(path).read_bytes))
                if path.endswith(spool.HELD):
                    await capture_held(runtime, Held.model_validate(content))
                else:
                    await answer_hook(runtime, OWNER, Hook.model_validate(content))
            except FileNotFoundError:  # A held event was committed meanwhile.
                continue
            except StoreError:  # No fault of the event, which waits for the next poll.
                raise
            except Exception as error:
                log.warning("spooled event dropped", error=type(error).__name__)
            spool.remove(path)
