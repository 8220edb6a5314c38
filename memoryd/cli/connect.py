"""Commands that plug memoryd into an agent: connect and disconnect."""

import json
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from memoryd.cli import output, service, transfer
from memoryd.cli.common import call
from memoryd.client.http import named_daemon
from memoryd.config.home import Home
from memoryd.config.lock import find_holder
from memoryd.config.settings import load_settings
from memoryd.config.token import current_token
from memoryd.connect.agents import load_connector
from memoryd.connect.others import OTHERS, ClientName
from memoryd.schemas import operations
from memoryd.schemas.errors import MemorydError

if TYPE_CHECKING:
    from memoryd.connect.agents.base import Connector
    from memoryd.connect.plan import Rewrite

commands = typer.Typer()

AgentArgument = Annotated[ClientName, typer.Argument(metavar="AGENT", help="Which agent.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the diff, and change nothing.")]
_DIFF_TONES: dict[str, output.Tone] = {"+": "green", "-": "red", "@": "cyan"}


@commands.command()
def connect(
    name: AgentArgument,
    gateway: Annotated[
        bool, typer.Option("--gateway", help="Also send its model requests through the daemon.")
    ] = False,
    dry_run: DryRun = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Ask nothing: import, and install no service.")
    ] = False,
    import_history: Annotated[
        bool | None,
        typer.Option(
            "--import/--no-import", help="Import its past sessions. By default, ask on a terminal."
        ),
    ] = None,
    chat_model: Annotated[
        bool | None,
        typer.Option(
            "--chat-model/--no-chat-model",
            help="Run it in the background as memoryd's chat model, which spends its quota. "
            "By default, ask on a terminal.",
        ),
    ] = None,
    allow_tools: Annotated[
        bool | None,
        typer.Option(
            "--allow-tools/--no-allow-tools",
            help="Let it search memory and take notes without asking you each time. "
            "By default, ask on a terminal.",
        ),
    ] = None,
) -> None:
    """Give an agent memoryd's tools and hooks, and capture its sessions.

    The rest of its settings stay as they are. Connecting again changes nothing. For cline,
    windsurf, zed or other, this only prints the MCP settings to paste.
    """
    from memoryd.connect import setup

    if name in OTHERS:
        _say_what_to_paste(name, asked_for_more=bool(gateway or chat_model or import_history))
        return
    connector = load_connector(name)
    llm = load_settings(Home.locate()).llm  # Fail on bad settings before changing anything.
    allow_tools = allow_tools if dry_run else _offer_tools(connector, allow_tools, ask=not yes)
    leaving = not gateway and setup.uses_gateway(connector, os.environ)
    if gateway and not dry_run:
        Home.locate().create()
        current_token(Home.locate())  # Made now, if the daemon has never run.
    rewrites = setup.plan_connect(
        connector, os.environ, gateway=gateway, chat_model=chat_model, allow_tools=allow_tools
    )
    changed = rewrite(rewrites, dry_run)
    if not changed:
        output.say(f"{connector.title} is already connected.")
    if dry_run:
        return
    _describe_routing(connector, joining=gateway, leaving=leaving)
    holder = find_holder(Home.locate())
    named = named_daemon(os.environ)
    running = bool(named) or (holder is not None and holder.role == "daemon")
    _try_programs(connector, running)
    if import_history is not False:
        _offer_import(setup.past_sessions(connector, os.environ), agreed=import_history or yes)
    # It is offered after the import, so that its cost can be measured on the user's own history.
    if chat_model is not False and not (llm.url or llm.agent):
        agreed = _offer_chat_model(connector, llm.daily_tokens, agreed=chat_model, ask=not yes)
        if agreed and not chat_model:
            rewrite(
                setup.plan_connect(connector, os.environ, gateway=gateway, chat_model=True), False
            )
    running = running or service.offer(ask=not yes)
    output.say("Left to do:")
    start = (
        () if running else ("Start the daemon with `memoryd service install` or `memoryd run`.",)
    )
    if holder and load_settings(Home.locate()).llm != llm:
        start = ("Restart the daemon, for the change of chat model.",)
    for step in (*start, f"Start a new session of {connector.title}.", *connector.left_to_do):
        output.say(f"- {step}")


@commands.command()
def disconnect(name: AgentArgument, dry_run: DryRun = False) -> None:
    """Take memoryd out of an agent's settings. What it remembers stays."""
    from memoryd.connect import setup

    if name in OTHERS:
        output.say(f'Nothing was changed. Delete the entry "memoryd" from {OTHERS[name].where}.')
        return
    connector = load_connector(name)
    if not rewrite(setup.plan_disconnect(connector, os.environ), dry_run):
        output.say(f"{connector.title} is not connected.")
    elif not dry_run:
        output.say(f"{connector.title} is disconnected. Its memories are kept.")


def rewrite(rewrites: list["Rewrite"], dry_run: bool) -> bool:
    """Make or show the changes, and tell whether there are any."""
    from memoryd.connect.plan import apply_rewrites

    changes = [each for each in rewrites if each.changes_file]
    if dry_run:
        for line in (line for change in changes for line in change.diff()):
            output.say(line.removesuffix("\r"), _DIFF_TONES.get(line[:1], "plain"))
    else:
        apply_rewrites(Home.locate(), rewrites)
        for change in changes:
            verb = "Created" if change.file.text is None else "Updated"
            output.say(f"{'Removed' if change.text is None else verb} {change.file.path}")
    return bool(changes)


def _offer_tools(connector: "Connector", agreed: bool | None, *, ask: bool) -> bool | None:
    """The user's answer, or None to leave the agent's permissions as they are."""
    from memoryd.connect import setup

    if agreed is not None:
        return agreed
    if not setup.allowing(connector, os.environ) or setup.allows_tools(connector, os.environ):
        return None
    if ask and output.can_ask():
        question = f"Let {connector.title} search memory and take notes without asking each time?"
        return typer.confirm(question, default=True)
    output.say(
        f"{connector.title} may ask before it searches memory or takes a note. "
        "Connect with --allow-tools to let it."
    )
    return None


def _offer_chat_model(
    connector: "Connector", daily_tokens: int, *, agreed: bool | None, ask: bool
) -> bool:
    from memoryd.models.agents import PROGRAMS

    if connector.name not in PROGRAMS:
        return bool(agreed)
    output.say(
        f"Recommended: let memoryd run {connector.title} in the background, to write the notes of "
        "past sessions and of any that your agent leaves without. That sends it a digest of all "
        f"your projects' sessions, and spends its quota or credit: {_estimate()}at most "
        f"{daily_tokens:,} tokens a day (llm.daily_tokens)."
    )
    if agreed:
        return True
    if ask and output.can_ask():
        return typer.confirm("Turn that on?", default=False)
    output.say("It is off. Connect with --chat-model to turn it on.")
    return False


def _estimate() -> str:
    """What a chat model would cost, going by the sessions that are stored."""
    try:
        cost = call(operations.ESTIMATE, False)
    except MemorydError:  # Another's daemon may not say, and that is no fault in connecting.
        return ""
    if not cost.sessions:
        return ""
    return (
        f"by your last {cost.sessions} sessions, about {cost.session_tokens:,} tokens for each, "
        f"{cost.week_tokens:,} a week, and {cost.first_tokens:,} once for your history; "
    )


def _describe_routing(connector: "Connector", *, joining: bool, leaving: bool) -> None:
    from memoryd.connect.gateway import Gateway

    if leaving:
        output.say(
            f"{connector.title} no longer uses the gateway. --gateway puts it back.", "yellow"
        )
    if not joining:
        return
    gateway = Gateway.locate(os.environ)
    for provider in connector.routing(os.environ, gateway).providers:
        host = urlsplit(gateway.upstreams[provider.vendor]).netloc.rpartition("@")[2]
        output.say(f"Requests of {provider.name} go through {gateway.url} to {host}.")
    output.say(
        f"{connector.title} now needs the daemon running there to reach its model.", "yellow"
    )


def _try_programs(connector: "Connector", daemon_running: bool) -> None:
    from memoryd.connect.programs import Programs

    programs = Programs.locate(connector.name, os.environ)
    if problem := programs.problem(to_daemon=daemon_running):
        raise MemorydError(f"the settings are in place, but {problem}")
    hook = " The hook reaches the daemon." if daemon_running else " The hook starts."
    output.say(f"The MCP server answers.{hook}", "green")
    if named := named_daemon(os.environ):
        output.say(f"{connector.title} uses {named}.")


def _offer_import(places: list[Path], *, agreed: bool) -> None:
    used = [place for place in places if place.is_file() or any(place.glob("*"))]
    if not used:
        return
    if not agreed and output.can_ask():
        question = f"Import the past sessions in {' and '.join(map(str, used))}?"
        agreed = typer.confirm(output.inert(question), default=True)
    if agreed:
        transfer.import_(used)
    else:
        output.say(f"`memoryd import {shlex.join(map(str, used))}` adds its past sessions.")


def _say_what_to_paste(name: str, *, asked_for_more: bool) -> None:
    """Only the settings go to standard output, so that they can be piped."""
    from memoryd.connect.agents.base import launch
    from memoryd.connect.programs import Programs

    if asked_for_more:
        raise typer.BadParameter(f"for {name} there are only MCP settings to paste")
    client, entry = OTHERS[name], launch(Programs.locate(name, os.environ))
    output.note(f"Nothing was changed. Add this to {client.where}:")
    for line in json.dumps({client.section: {"memoryd": entry}}, indent=2).splitlines():
        output.say(line)
    output.note(
        "It gives the agent memoryd's tools. Its sessions are not captured, and it has a briefing "
        "only when it calls `context`. If that finds nothing, add "
        '"--project" and the name of the project to "args".'
    )
