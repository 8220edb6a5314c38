"""Connecting an agent: edits to its settings, and its transcript folder added to memoryd's."""

import shutil
from collections import defaultdict
from pathlib import Path

from memoryd import remote
from memoryd.capture.formats import usual_folders, usual_places
from memoryd.client.http import named_daemon
from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.connect.agents.base import Connector, Env
from memoryd.connect.edits import Edit
from memoryd.connect.files import SettingsFile, WholeFile
from memoryd.connect.gateway import Gateway
from memoryd.connect.leftovers import without_leftovers
from memoryd.connect.plan import Rewrite, load_receipts, plan, plan_removal
from memoryd.connect.programs import Programs
from memoryd.mcp.tools import unprompted_tools
from memoryd.models.agents import PROGRAMS
from memoryd.schemas.errors import InvalidInputError, MemorydError


def plan_connect(
    connector: Connector,
    env: Env,
    *,
    gateway: bool = False,
    chat_model: bool | None = None,
    allow_tools: bool | None = None,
) -> list[Rewrite]:
    """Where `chat_model` or `allow_tools` is None, that choice stays as it is."""
    home = Home.locate(env)
    edits = _edits(connector, env, gateway)
    if allow_tools or (allow_tools is None and allows_tools(connector, env)):
        edits += allowing(connector, env)
    if chat_model:
        edits += _as_chat_model(connector, env)
    elif chat_model is None:
        receipt = load_receipts(home).get(home.config_file)
        changes = receipt.changes.get(connector.name, ()) if receipt else ()
        made = [change.edit for change in changes]
        now = SettingsFile.read(home.config_file).settings() if made else {}
        edits += [edit for edit in made if edit.path[0] == "llm" and edit.is_in(now)]
    return plan(home, connector.name, edits, connector.lasting(env))


def allowing(connector: Connector, env: Env) -> list[Edit]:
    """The edits that let the agent search and take notes unasked. None if it never asks."""
    return connector.allowing(env, unprompted_tools())


def allows_tools(connector: Connector, env: Env) -> bool:
    """Whether the user agreed to those edits, and has not taken them out since."""
    places = {(edit.file, edit.path) for edit in allowing(connector, env)}
    return any(
        (edit.file, edit.path) in places and edit.is_in(SettingsFile.read(edit.file).settings())
        for edit in _made(connector, env)
    )


def _made(connector: Connector, env: Env) -> list[Edit]:
    known = load_receipts(Home.locate(env)).values()
    return [change.edit for one in known for change in one.changes.get(connector.name, ())]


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
    return recorded or plan_removal([*allowing(connector, env), *_own_edits(connector, env)])


def connected(env: Env) -> set[str]:
    """The names of the agents that were connected from this home."""
    return {
        name for receipt in load_receipts(Home.locate(env)).values() for name in receipt.changes
    }


def uses_gateway(connector: Connector, env: Env) -> bool:
    address = _remote_file(connector, env)
    return any(edit.secret and edit.file != address for edit in _made(connector, env))


def problems(connector: Connector, env: Env) -> list[str]:
    """What keeps `agent` from being connected as `plan_connect` would leave it."""
    missing: dict[Path, list[str]] = defaultdict(list)
    try:
        for edit in _edits(connector, env, uses_gateway(connector, env)):
            file = SettingsFile.read(edit.file)
            text = file.text or ""
            if (
                not edit.is_in(file.settings())
                or without_leftovers(text, file.syntax, [edit]) != text
            ):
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
    return [*_own_edits(connector, env), *routing, *followed, *_remote(connector, env)]


def _remote(connector: Connector, env: Env) -> list[Edit]:
    """Save the address of the daemon that the environment names, if it names one."""
    if not (daemon := named_daemon(env)):
        return []
    file = _remote_file(connector, env)
    values = {remote.URL_KEY: daemon.url, remote.TOKEN_KEY: daemon.token}
    return [Edit(file=file, path=(key,), value=v, secret=True) for key, v in values.items()]


def _remote_file(connector: Connector, env: Env) -> Path:
    return Path(remote.file_of(str(Home.locate(env).folder), connector.name))


def _own_edits(connector: Connector, env: Env) -> list[Edit]:
    return connector.edits(env, Programs.locate(connector.name, env))
