"""Connecting an agent: edits to its settings, and its transcript folder added to memoryd's."""

import shutil
from collections import defaultdict
from pathlib import Path

from memoryd.capture.formats import usual_folders, usual_places
from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.connect.agents.base import Connector, Env
from memoryd.connect.edits import Edit
from memoryd.connect.files import SettingsFile, WholeFile
from memoryd.connect.gateway import Gateway
from memoryd.connect.plan import Rewrite, load_receipts, plan, plan_removal
from memoryd.connect.programs import Programs
from memoryd.models.agents import PROGRAMS
from memoryd.schemas.errors import InvalidInputError, MemorydError


def plan_connect(
    connector: Connector, env: Env, *, gateway: bool = False, chat_model: bool | None = None
) -> list[Rewrite]:
    """Unless `chat_model` says, whether the agent is memoryd's chat model stays as it is."""
    home = Home.locate(env)
    edits = _edits(connector, env, gateway)
    if chat_model:
        edits += _as_chat_model(connector, env)
    elif chat_model is None:
        receipt = load_receipts(home).get(home.config_file)
        changes = receipt.changes.get(connector.name, ()) if receipt else ()
        made = [change.edit for change in changes]
        now = SettingsFile.read(home.config_file).settings() if made else {}
        edits += [edit for edit in made if edit.path[0] == "llm" and edit.is_in(now)]
    return plan(home, connector.name, edits, connector.lasting(env))


def _as_chat_model(connector: Connector, env: Env) -> list[Edit]:
    if connector.name not in PROGRAMS:
        raise InvalidInputError(f"only {' or '.join(PROGRAMS)} can be the chat model")
    home = Home.locate(env)
    llm = load_settings(home, env).llm
    if llm.url or llm.agent not in (None, connector.name):
        raise InvalidInputError(f"another chat model is set: remove [llm] from {home.config_file}")
    values: dict[str, str] = {"agent": connector.name}
    if program := shutil.which(PROGRAMS[connector.name], path=env.get("PATH")):
        values["agent_program"] = str(Path(program).absolute())  # A service has a short PATH.
    return [Edit(file=home.config_file, path=("llm", key), value=v) for key, v in values.items()]


def plan_disconnect(connector: Connector, env: Env) -> list[Rewrite]:
    recorded = plan(Home.locate(env), connector.name, [], connector.lasting(env))
    return recorded or plan_removal(_own_edits(connector, env))


def connected(env: Env) -> set[str]:
    """The names of the agents that were connected from this home."""
    return {
        name for receipt in load_receipts(Home.locate(env)).values() for name in receipt.changes
    }


def uses_gateway(connector: Connector, env: Env) -> bool:
    known = load_receipts(Home.locate(env)).values()
    return any(
        change.edit.secret for one in known for change in one.changes.get(connector.name, ())
    )


def problems(connector: Connector, env: Env) -> list[str]:
    """What keeps `agent` from being connected as `plan_connect` would leave it."""
    missing: dict[Path, list[str]] = defaultdict(list)
    try:
        for edit in _edits(connector, env, uses_gateway(connector, env)):
            if not edit.is_in(SettingsFile.read(edit.file).settings()):
                whole = edit.path == WholeFile.PATH
                missing[edit.file].append("the plugin" if whole else ".".join(edit.path))
    except (MemorydError, OSError) as error:
        return [str(error)]
    return [
        f"missing or out of date in {file}: {', '.join(parts)}" for file, parts in missing.items()
    ]


def transcripts(connector: Connector, env: Env) -> Path:
    return usual_folders(_with_home(env))[connector.name].absolute()


def past_sessions(connector: Connector, env: Env) -> list[Path]:
    """Every place that may hold some, with the usual folder first."""
    return [place.absolute() for place in usual_places(_with_home(env))[connector.name]]


def _with_home(env: Env) -> Env:
    return {**env, "HOME": env.get("HOME") or str(Path.home())}


def _edits(connector: Connector, env: Env, gateway: bool) -> list[Edit]:
    config = Home.locate(env).config_file
    followed = [
        Edit(file=config, path=("capture", "folders"), value=str(folder), append=True)
        for folder in (transcripts(connector, env), *connector.also_followed(env))
    ]
    routing = connector.routing(env, Gateway.locate(env)).edits if gateway else []
    return [*_own_edits(connector, env), *routing, *followed]


def _own_edits(connector: Connector, env: Env) -> list[Edit]:
    return connector.edits(env, Programs.locate(connector.name, env))
