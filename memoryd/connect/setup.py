"""Connecting an agent: edits to its settings, and its transcript folder added to memoryd's."""

from collections import defaultdict
from pathlib import Path

from memoryd.capture.formats import usual_folders
from memoryd.config.home import Home
from memoryd.connect.agents.base import Agent, Env
from memoryd.connect.edits import Edit
from memoryd.connect.files import SettingsFile, WholeFile
from memoryd.connect.gateway import Gateway
from memoryd.connect.plan import Rewrite, load_receipts, plan, plan_removal
from memoryd.connect.programs import Programs
from memoryd.schemas.errors import MemorydError


def plan_connect(agent: Agent, env: Env, *, gateway: bool = False) -> list[Rewrite]:
    return plan(Home.locate(env), agent.name, _edits(agent, env, gateway), agent.lasting(env))


def plan_disconnect(agent: Agent, env: Env) -> list[Rewrite]:
    recorded = plan(Home.locate(env), agent.name, [], agent.lasting(env))
    return recorded or plan_removal(_own_edits(agent, env))


def connected(env: Env) -> set[str]:
    """The names of the agents that were connected from this home."""
    return {
        name for receipt in load_receipts(Home.locate(env)).values() for name in receipt.changes
    }


def uses_gateway(agent: Agent, env: Env) -> bool:
    known = load_receipts(Home.locate(env)).values()
    return any(change.edit.secret for one in known for change in one.changes.get(agent.name, ()))


def problems(agent: Agent, env: Env) -> list[str]:
    """What keeps `agent` from being connected as `plan_connect` would leave it."""
    missing: dict[Path, list[str]] = defaultdict(list)
    try:
        for edit in _edits(agent, env, uses_gateway(agent, env)):
            if not edit.is_in(SettingsFile.read(edit.file).settings()):
                whole = edit.path == WholeFile.PATH
                missing[edit.file].append("the plugin" if whole else ".".join(edit.path))
    except (MemorydError, OSError) as error:
        return [str(error)]
    return [
        f"missing or out of date in {file}: {', '.join(parts)}" for file, parts in missing.items()
    ]


def transcripts(agent: Agent, env: Env) -> Path:
    return usual_folders({**env, "HOME": env.get("HOME") or str(Path.home())})[
        agent.name
    ].absolute()


def _edits(agent: Agent, env: Env, gateway: bool) -> list[Edit]:
    followed = Edit(
        file=Home.locate(env).config_file,
        path=("capture", "folders"),
        value=str(transcripts(agent, env)),
        append=True,
    )
    routing = agent.routing(env, Gateway.locate(env)).edits if gateway else []
    return [*_own_edits(agent, env), *routing, followed]


def _own_edits(agent: Agent, env: Env) -> list[Edit]:
    return agent.edits(env, Programs.locate(agent.name, env))
