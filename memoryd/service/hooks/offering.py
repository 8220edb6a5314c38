"""Asking the working agent whether a sentence that the person just typed should last."""

import asyncio
import secrets
from typing import NamedTuple

from memoryd.distill.learning.remarks import Remark, read_remarks
from memoryd.distill.learning.sentences import own_sentences
from memoryd.schemas.records import Memory
from memoryd.schemas.requests import Hook
from memoryd.service.grants import Grant
from memoryd.service.hooks.additions import Reader
from memoryd.service.hooks.storing import typed_prompt, write_aside
from memoryd.service.lookup import redact_key, visible_from
from memoryd.service.runtime import Runtime
from memoryd.store.sql import digest
from memoryd.store.tables.rules import Offer
from memoryd.text.quoting import defuse, one_line, wrap
from memoryd.workers import adoption

MOST_OFFERS = 3
LEAST_TO_OFFER = 0.3
LEAST_TO_RETIRE = 0.3
QUOTED_CHARS = 240


class Noticed(NamedTuple):
    for_agent: str = ""
    for_person: str = ""


async def notice(runtime: Runtime, grant: Grant, reader: Reader, hook: Hook) -> Noticed:
    """Offer the agent what is doubtful in a prompt, and tell the person what is not."""
    if grant.read_only or not (typed := typed_prompt(hook)):
        return Noticed()
    embed = adoption.embedding(runtime)
    remarks = await asyncio.to_thread(lambda: read_remarks(own_sentences(typed), "", embed))
    if not (remarks := [r for r in remarks if r.kind in ("rule", "retraction", "suggestion")]):
        return Noticed()
    projects = await visible_from(runtime, grant, reader.project) or ()
    known = await runtime.store.read.rules.of_projects(projects)
    rules = [memory for memory in known if memory.state == "active"]
    news, offer = [], ""
    for remark in sorted(remarks, key=lambda remark: -remark.score):
        clarity, rule = adoption.most_clearly_retracted(remark, rules)
        relatives = await asyncio.to_thread(adoption.find_relatives, remark.text, known, embed)
        if remark.kind == "rule" and relatives.same not in rules:
            news.append(f'keeps the rule "{one_line(remark.text, QUOTED_CHARS)}"')
        if rule and clarity >= adoption.CLEARLY and not rule.pinned:
            news.append(f'retires the rule "{one_line(rule.text, QUOTED_CHARS)}" (m{rule.id})')
        elif rule and clarity >= LEAST_TO_RETIRE and not rule.pinned:
            offer = offer or await _offer(runtime, hook, remark, rule)
        elif remark.kind == "suggestion" and remark.score >= LEAST_TO_OFFER:
            settled = relatives.rules or relatives.refused
            offer = offer or ("" if settled else await _offer(runtime, hook, remark, None))
    told = f"memoryd {' and '.join(news)}. To change that, see `memoryd rules`." if news else ""
    return Noticed(offer, told)


async def _offer(runtime: Runtime, hook: Hook, remark: Remark, retires: Memory | None) -> str:
    session, sentence = redact_key(hook.event.session_id), digest(remark.text)
    earlier = await runtime.store.read.rules.offers_to(hook.agent, session)
    if len(earlier) >= MOST_OFFERS or any(offer.sentence == sentence for offer in earlier):
        return ""
    # It cannot be guessed, so nothing that the agent has read can name it.
    offer_id = f"offer-{secrets.token_hex(5)}"
    offer = Offer(
        offer_id, hook.agent, session, sentence, retires.id if retires else None, runtime.clock()
    )

    async def store() -> None:
        async with runtime.store.write() as tables:
            await tables.rules.add_offer(offer)

    await write_aside(runtime, store())
    said = f'The user just wrote: "{one_line(remark.text, QUOTED_CHARS)}".'
    if retires:
        rule = one_line(retires.text, QUOTED_CHARS)
        question = f'If that takes back their rule "{rule}" for good, and not just for now,'
    else:
        question = "If that should hold in later sessions too, and not just for this task,"
    return wrap(defuse(f"{said} {question} call memoryd's `confirm` tool with id {offer_id}."))
