"""Handing the daemon to this user's service manager, and taking it back."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from memoryd.connect import units
from memoryd.connect.files import SettingsFile
from memoryd.connect.programs import Programs
from memoryd.schemas.errors import MemorydError

Command = tuple[str, ...]

_MODEL_FOLDERS = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")


@dataclass(frozen=True)
class Manager:
    file: Path
    render: Callable[[str, Mapping[str, str]], str]
    is_loaded: Command
    start: tuple[Command, ...]
    stop: Command
    forget: tuple[Command, ...] = ()

    @classmethod
    def locate(cls, env: Mapping[str, str], platform: str = sys.platform) -> "Manager":
        return _launchd() if platform == "darwin" else _systemd(env)

    @property
    def present(self) -> bool:
        return shutil.which(self.stop[0]) is not None

    def text(self, env: Mapping[str, str]) -> str:
        """A service has none of the shell's variables, so those that name folders are kept."""
        programs = Programs.locate("", env)
        models = {
            name: str(Path(env[name]).expanduser().absolute())
            for name in _MODEL_FOLDERS
            if env.get(name)
        }
        return self.render(programs.server[0], programs.server_env | models)

    def loaded(self) -> bool:
        return self.file.exists() and _run(self.is_loaded).returncode == 0

    def install(self, env: Mapping[str, str]) -> None:
        """Write the file and start the daemon, or restart it."""
        if not self.present:
            raise MemorydError(f"{self.stop[0]} was not found; start the daemon with `memoryd run`")
        file, text = SettingsFile.read(self.file), self.text(env)
        file.check_writable()
        if self.loaded():
            _require(self.stop)
        file.replace(text)
        _require(*self.start)

    def uninstall(self) -> None:
        if self.loaded():
            _require(self.stop)
        self.file.unlink()
        _require(*self.forget)


def _systemd(env: Mapping[str, str]) -> Manager:
    config = Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    control, unit = ("systemctl", "--user"), units.UNIT
    reread = (*control, "daemon-reload")
    return Manager(
        config / "systemd" / "user" / unit,
        units.user_unit,
        is_loaded=(*control, "cat", unit),
        start=(reread, (*control, "enable", "--now", unit)),
        stop=(*control, "disable", "--now", unit),
        forget=(reread,),
    )


def _launchd() -> Manager:
    file = Path.home() / "Library" / "LaunchAgents" / f"{units.LABEL}.plist"
    domain = f"gui/{os.getuid()}"
    return Manager(
        file,
        units.launchd_agent,
        is_loaded=("launchctl", "print", f"{domain}/{units.LABEL}"),
        start=(("launchctl", "bootstrap", domain, str(file)),),
        stop=("launchctl", "bootout", f"{domain}/{units.LABEL}"),
    )


def _require(*commands: Command) -> None:
    for command in commands:
        if (done := _run(command)).returncode:
            reason = done.stderr.strip() or f"exit code {done.returncode}"
            raise MemorydError(f"`{shlex.join(command)}` failed: {reason}")


def _run(command: Command) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
