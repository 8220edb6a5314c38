"""Redacting what is already stored. It goes the way of a forget, so no bytes stay behind."""

from memoryd.schemas.events import ItemsForgotten
from memoryd.schemas.records import Ref
from memoryd.schemas.replies import Redacted
from memoryd.schemas.requests import Redact
from memoryd.service.forget import scrub, scrub_backups
from memoryd.service.forget.deleting import delete
from memoryd.service.forget.report import IDS_SHOWN
from memoryd.service.grants import Grant
from memoryd.service.hooks.spooled import finish_captures
from memoryd.service.runtime import Runtime
from memoryd.store.tables.forgetting import Deletion, Sought
from memoryd.store.tables.projects import GLOBAL_ID


async def redact(runtime: Runtime, grant: Grant, request: Redact) -> Redacted:
    await finish_captures(runtime)  # An earlier release may have spooled them.
    store, secrets = runtime.store, runtime.store.read.secrets
    turns, memories = await secrets.holding("turn"), await secrets.holding("memory")
    distillations = await secrets.holding("distillation")
    refs = [Ref("memory", n) for n in memories] + [Ref("turn", n) for n in turns[:IDS_SHOWN]]
    reply = Redacted(
        dry_run=request.dry_run,
        turns=len(turns),
        memories=len(memories),
        distillations=len(distillations),
        edits=await secrets.count_edits(),
        ids=list(map(str, refs[:IDS_SHOWN])),
    )
    async with store.forgetting(Sought(secrets=True), dry_run=request.dry_run) as backups:
        reply = reply.model_copy(update={"backups": list(map(str, backups))})
        if request.dry_run:
            return reply
        async with store.write() as tables:
            await tables.sync.notice("secrets")
        await delete(store, Deletion(distillations=distillations, masked=turns, redacted=memories))
        if reply.edits:
            async with store.write() as tables:
                await tables.forgetting.clear_traces([], [], [GLOBAL_ID])
    runtime.publish(ItemsForgotten(len(turns) + len(memories) + len(distillations)))
    warnings = [await scrub(runtime)] if await store.read.forgetting.unscrubbed() else []
    done, left, faults = await scrub_backups(runtime)
    warning = "\n".join(filter(None, [*warnings, *faults])) or None
    return reply.model_copy(update={"backups": left, "scrubbed": done, "warning": warning})
