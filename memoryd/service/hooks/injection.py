"""What a hook adds to an agent's context, within what that agent accepts."""

import re
from contextlib import suppress

from memoryd.distill.extractors.lessons import describes, errors_of
from memoryd.recall.briefing.context import memory_line
from memoryd.schemas.errors import NotFoundError
from memoryd.schemas.records import Memory
from memoryd.schemas.replies import Hit
from memoryd.schemas.requests import Context, Hook, HookEvent, ProjectRef, Recall
from memoryd.service.grants import Grant
from memoryd.service.lookup import parse_id
from memoryd.service.recall import context, recall
from memoryd.service.runtime import Runtime
from memoryd.text.harness import strip_harness
from memoryd.text.quoting import defuse, wrap
from memoryd.text.tokens import CHARS_PER_TOKEN

# Claude Code takes 10,000 UTF-16 units, and Codex about 2,500 tokens of four bytes.
CAP = 9600
MOST_MEMORIES = 3
MOST_FIXES = 2
CANDIDATES = 20
LONGEST_QUERY = 2000

_CITED = re.compile(r"^- .* \(m(\d{1,18}), [\d-]+\)", re.MULTILINE)


async def for_start(runtime: Runtime, grant: Grant, hook: Hook, project: ProjectRef) -> str:
    """The project's context and, for a session that goes on, its history."""
    if hook.event.source in ("compact", "resume", "fork"):
        with suppress(NotFoundError):
            return await _capped_context(runtime, grant, hook.agent, project, hook.event.session_id)
    return await _capped_context(runtime, grant, hook.agent, project, None)


async def _capped_context(
    runtime: Runtime, grant: Grant, agent: str, project: ProjectRef, session: str | None
) -> str:
    budget = CAP // CHARS_PER_TOKEN
    while True:
        reply = await context(
            runtime, grant, Context(project=project, session=session, budget=budget)
        )
        if (size := _size(reply.text, agent)) <= CAP:
            return reply.text
        budget = min(budget, len(reply.text) // CHARS_PER_TOKEN) * CAP * 9 // (size * 10)


async def for_prompt(
    runtime: Runtime, grant: Grant, prompt: str, project: ProjectRef, shown: set[int]
) -> str:
    query = _as_query(runtime, strip_harness(prompt, "user"))
    recalled = await recall(
        runtime,
        grant,
        Recall(query=query, project=project, kinds=["memory"], limit=CANDIDATES, strict=True),
    )
    # The best few are chosen first, or asking again would bring ever weaker ones.
    best = (await _trusted(runtime, recalled.hits))[:MOST_MEMORIES]
    return _listing("Memories that may bear on this:", [m for m in best if m.id not in shown])


async def for_failure(runtime: Runtime, grant: Grant, event: HookEvent, project: ProjectRef) -> str:
    errors = await runtime.cpu.run(lambda: errors_of(_command_output(event)))
    query = _as_query(runtime, "\n".join(errors))
    recalled = await recall(
        runtime, grant, Recall(query=query, project=project, types=["error"], limit=CANDIDATES)
    )
    solved = [m for m in await _trusted(runtime, recalled.hits) if describes(m.text, errors)]
    return _listing("This error was met before:", solved[:MOST_FIXES])


async def _trusted(runtime: Runtime, hits: list[Hit]) -> list[Memory]:
    ids = list(dict.fromkeys(parse_id(hit.id).id for hit in hits if not hit.doubted))
    memories = await runtime.store.read.memories.get(ids)
    live = [m for m in memories if m.state != "archived" and m.closed_at is None]
    return sorted(live, key=lambda memory: ids.index(memory.id))


def _as_query(runtime: Runtime, text: str) -> str:
    fitting = text[:LONGEST_QUERY].encode(errors="replace")
    return fitting[: runtime.settings.limits.query_bytes].decode(errors="ignore")


def cited(text: str) -> set[int]:
    """The memories that an injected text lists."""
    return set(map(int, _CITED.findall(text)))


def _listing(heading: str, memories: list[Memory]) -> str:
    return wrap(defuse("\n".join([heading, *map(memory_line, memories)]))) if memories else ""


def _size(text: str, agent: str) -> int:
    return len(text.encode()) if agent == "codex" else len(text.encode("utf-16-le")) // 2


def _command_output(event: HookEvent) -> str:
    """Claude Code reports a failure as such. Codex reports every command, with what it printed."""
    if event.is_interrupt:
        return ""
    response = event.error or event.tool_response
    if isinstance(response, dict) and response.get("exit_code"):
        return "\n".join(value for value in response.values() if isinstance(value, str))
    return response if isinstance(response, str) else ""
