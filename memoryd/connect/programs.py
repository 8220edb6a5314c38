"""The commands that an agent is told to run."""

import shutil
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from memoryd.config.home import Home
from memoryd.schemas.errors import NotFoundError

_PLATFORM_FOLDERS = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


@dataclass(frozen=True)
class Programs:
    server: list[str]
    server_env: dict[str, str]
    hook: list[str]

    @classmethod
    def locate(cls, agent: str, env: Mapping[str, str]) -> "Programs":
        """Paths are absolute and the home is named: an agent may not have this environment."""
        hook = [_installed("memoryd-hook", env), agent]
        server_env = {name: env[name] for name in _PLATFORM_FOLDERS if env.get(name)}
        if env.get("MEMORYD_HOME"):
            folder = str(Home.locate(env).folder)
            hook += ["--home", folder]
            server_env = {"MEMORYD_HOME": folder}
        return cls([_installed("memoryd", env), "mcp"], server_env, hook)


def _installed(name: str, env: Mapping[str, str]) -> str:
    for folders in (sysconfig.get_path("scripts"), Path(sys.argv[0]).parent, env.get("PATH", "")):
        if found := shutil.which(name, path=folders):
            return str(Path(found).absolute())
    raise NotFoundError(f"the {name} command was not found; install memoryd again")
