"""Commands that watch and steer the workers: status, workers, pause, resume, retry and wait."""

import asyncio
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.common import Json, call, open_connection
from memoryd.cli.output import count
from memoryd.cli.sync import print_machines
from memoryd.config.lock import RETRY_SECONDS
from memoryd.schemas import operations
from memoryd.schemas.errors import MemorydError
from memoryd.schemas.records import WorkerName
from memoryd.schemas.replies import Counts, Status, Waited
from memoryd.schemas.requests import Wait

commands = typer.Typer()

Worker = Annotated[WorkerName, typer.Argument(metavar="WORKER", help="The worker's name.")]
REFRESH_SECONDS = 1.0
# With no daemon, `wait` holds the lock. It lets go this often, for other commands and for `run`.
TURN_SECONDS = 10.0


@commands.command()
def status(as_json: Json = False) -> None:
    """Show what is stored, and how the model and workers are."""
    reply = call(operations.STATUS, as_json)
    model = reply.model
    output.say(f"memoryd {reply.version}", "cyan")
    output.say(f"Store:  {reply.store}")
    if reply.loss:
        output.say(f"        {reply.loss}", "red")
    output.say(f"Holds:  {_holdings(reply.counts)}")
    _print_demoted(reply.demoted_rules)
    output.say(f"Model:  {model.name} ({model.state})")
    if model.error:
        output.say(f"        {model.error}", "yellow")
    if model.state == "unavailable":
        output.say("        Recall is by keyword until it loads.", "yellow")
    if chat := reply.llm:
        spend = f"{chat.tokens_today:,} of {chat.daily_tokens:,} tokens today"
        output.say(f"Chat:   {chat.model or 'default model'} ({spend})")
        if chat.error:
            output.say(
                f"        {'Resting' if chat.resting else 'Not used'}: {chat.error}", "yellow"
            )
    if (week := reply.week) and (week.sessions or week.chat_tokens):
        written = week.chat_tokens + week.agent_tokens
        output.say(f"Week:   a writer covered {week.covered:,} of {week.sessions:,} sessions")
        output.say(f"        {written:,} tokens on writing, {week.given_tokens:,} given to agents")
    if mqtt := reply.mqtt:
        state = "connected" if mqtt.connected else "not connected"
        taken = f"; {mqtt.accepted:,} accepted, {mqtt.refused:,} refused" if mqtt.inbound else ""
        output.say(f"MQTT:   {mqtt.broker} ({state}{taken})")
        for trouble in filter(None, (mqtt.error, mqtt.refusal)):
            output.say(f"        {trouble}", "yellow")
    for node in reply.nodes:
        roles = " and ".join(role for role in ("api", "workers") if getattr(node, role))
        output.say(f"Node:   {node.host}, pid {node.pid} ({roles})")
    print_machines(reply.machines)
    output.say()
    _print_workers(reply)


@commands.command()
def workers(as_json: Json = False) -> None:
    """Show each worker's state, backlog, last run and last error."""
    _print_workers(call(operations.STATUS, as_json))


@commands.command()
def pause(worker: Worker, as_json: Json = False) -> None:
    """Pause a worker. The pause survives a restart."""
    backlog = call(operations.PAUSE, as_json, worker=worker).backlog
    output.say(f"Paused {worker}, with a backlog of {backlog:,}.")


@commands.command()
def resume(worker: Worker, as_json: Json = False) -> None:
    """Let a paused worker go on."""
    backlog = call(operations.RESUME, as_json, worker=worker).backlog
    output.say(f"Resumed {worker}, with a backlog of {backlog:,}.")


@commands.command()
def retry(
    worker: Annotated[
        WorkerName | None, typer.Argument(metavar="[WORKER]", help="By default, every worker.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Put items that were set aside back in the backlog."""
    items = call(operations.RETRY, as_json, worker=worker).items
    output.say(f"Put {count(items, 'item')} back in the backlog.")


@commands.command()
def wait(
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Fail if it takes longer.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Return when no running worker has a backlog.

    Every session is treated as idle. With no daemon running, this does the workers' work.
    """
    reply = asyncio.run(_wait(float("inf") if timeout is None else timeout))
    if as_json:
        output.say_json(reply)
    if not reply.done:
        raise MemorydError(f"after {timeout:g} s there is still a backlog: {_left(reply.status)}")
    if not as_json:
        output.say(f"Done: {_holdings(reply.status.counts)}.")
    for name, worker in reply.status.workers.items():
        if worker.backlog and worker.state in ("paused", "blocked"):
            output.note(
                f"{name} is {worker.state}, with a backlog of {worker.backlog:,}.", "yellow"
            )
    if reply.status.model.error:
        output.note(reply.status.model.error, "yellow")
    if set_aside := sum(worker.set_aside for worker in reply.status.workers.values()):
        output.note(f"{count(set_aside, 'item')} set aside: see `memoryd status`.", "yellow")


async def _wait(seconds: float) -> Waited:
    now = asyncio.get_running_loop().time
    deadline = now() + seconds
    with output.progress() as bar:
        task = bar.add_task("Working", total=None, left=None)
        while True:
            async with open_connection(writes=True) as connection:
                turn_ends = now() + TURN_SECONDS
                # Each reply costs a whole status, which only the bar has a use for.
                longest = TURN_SECONDS if bar.disable and connection.to_daemon else REFRESH_SECONDS
                while connection.to_daemon or now() < turn_ends:
                    step = max(0, min(longest, deadline - now()))
                    reply = await connection.call(operations.WAIT, Wait(timeout=step))
                    if reply.done or now() >= deadline:
                        return reply
                    if reply.status.llm and reply.status.llm.calls:
                        # Letting go would cancel the call, and a slow model would never finish.
                        turn_ends = now() + TURN_SECONDS
                    backlog = f"Backlog: {_left(reply.status)}"
                    bar.update(task, description=backlog, left=_seconds_left(reply.status))
            await asyncio.sleep(3 * RETRY_SECONDS)


def _left(status: Status) -> str:
    backlogs = [f"{name} {each.backlog:,}" for name, each in status.workers.items() if each.backlog]
    return ", ".join(backlogs) or "finishing"


def _seconds_left(status: Status) -> float | None:
    """The workers run side by side, so the slowest decides."""
    return max(filter(None, (each.seconds_left for each in status.workers.values())), default=None)


def _holdings(counts: Counts) -> str:
    return (
        f"{count(counts.turns, 'turn')}, {count(counts.memories, 'memory', 'memories')} and "
        f"{count(counts.distillations, 'distillation')}, "
        f"from {count(counts.sessions, 'session')} in {count(counts.projects, 'project')}"
    )


def _print_workers(status: Status) -> None:
    if not status.workers:
        output.note("The workers are not shown to a named token.")
        return
    output.table(
        ("worker", "state", "backlog", "set aside", "last run", "last error"),
        [
            (name, each.state, each.backlog, each.set_aside, each.last_run, each.last_error)
            for name, each in status.workers.items()
        ],
    )
    if seconds := _seconds_left(status):
        output.say(f"\nThe backlog will take {output.roughly(seconds)}.")
    if status.side_requests:
        output.say("\nSide requests that the gateway passed on:")
        output.table(("reasons", "requests"), list(status.side_requests.items()))
    if status.failed_tasks:
        output.say("\nBackground tasks that have failed since the daemon started:", "yellow")
        output.table(
            ("task", "failures", "last failure", "error"),
            [(each.name, each.count, each.when, each.error) for each in status.failed_tasks],
        )
    if status.set_aside:
        output.say("\nSet aside, until `memoryd retry`:", "yellow")
        output.table(
            ("worker", "item", "attempts", "error"),
            [(each.worker, each.item, each.attempts, each.error) for each in status.set_aside],
        )
    if any(each.state == "stopped" for each in status.workers.values()):
        output.note("\nNo daemon is running. `memoryd run` starts one.")


def _print_demoted(rules: int) -> None:
    if rules:
        demoted, advice = output.count(rules, "learnt rule"), "See `memoryd review --all`."
        output.say(f"        The upgrade turned {demoted} into suggestions. {advice}", "yellow")
