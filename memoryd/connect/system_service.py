"""Running the daemon under systemd or launchd.

`python -m memoryd.connect.system_service systemd` writes the repository's copies of the units.
"""

import os
import plistlib
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from memoryd.connect.files import SettingsFile
from memoryd.connect.programs import Programs
from memoryd.schemas.errors import InvalidInputError, MemorydError

Command = tuple[str, ...]

_STOP_SECONDS = 60
_MODEL_FOLDERS = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")
UNIT = "memoryd.service"
LABEL = "memoryd"

_UNIT = """\
[Unit]
Description=memoryd, a lasting memory for coding agents

[Service]
Type=notify
ExecStart={program} run
ExecReload=/bin/sh -c 'kill -HUP $$MAINPID'
Restart=on-failure
RestartSec=5
WatchdogSec=60
# A start may wait for an import to end, or migrate a large store.
TimeoutStartSec=15min
TimeoutStopSec=15
SyslogIdentifier=memoryd
EnvironmentFile=-%E/memoryd/environment
{environment}
UMask=0077
NoNewPrivileges=yes
LockPersonality=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
{confinement}
[Install]
WantedBy={target}
"""

# A user's manager could apply these only with user namespaces, which some systems forbid.
_CONFINEMENT = """
User=memoryd
StateDirectory=memoryd
StateDirectoryMode=0700
CacheDirectory=memoryd
CapabilityBoundingSet=
PrivateDevices=yes
PrivateTmp=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHome=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
ProtectSystem=strict
RemoveIPC=yes
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM
"""


@dataclass(frozen=True)
class ServiceManager:
    file: Path
    render: Callable[[str, Mapping[str, str]], str]
    is_loaded: Command
    start: tuple[Command, ...]
    stop: Command
    after_removal: tuple[Command, ...] = ()
    stops_later: bool = False
    """`stop` returns while the service is still loaded, and until it is not, `start` fails."""

    @classmethod
    def locate(cls, env: Mapping[str, str], platform: str = sys.platform) -> "ServiceManager":
        return _launchd() if platform == "darwin" else _systemd(env)

    @property
    def present(self) -> bool:
        return shutil.which(self.stop[0]) is not None

    def text(self, env: Mapping[str, str]) -> str:
        """The unit or plist. It sets the folder variables, which a service does not inherit."""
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
            _check_call(self.stop)
            self._wait_for_stop()
        file.replace(text)
        _check_call(*self.start)

    def _wait_for_stop(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while self.stops_later and self.loaded():
            if time.monotonic() > deadline:
                raise MemorydError(f"the daemon has not stopped in {_STOP_SECONDS} s; try again")
            time.sleep(0.1)

    def uninstall(self) -> None:
        if self.loaded():
            _check_call(self.stop)
        self.file.unlink()
        _check_call(*self.after_removal)


def _systemd(env: Mapping[str, str]) -> ServiceManager:
    config = Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    control, unit = ("systemctl", "--user"), UNIT
    reread = (*control, "daemon-reload")
    return ServiceManager(
        config / "systemd" / "user" / unit,
        user_unit,
        is_loaded=(*control, "cat", unit),
        start=(reread, (*control, "enable", "--now", unit)),
        stop=(*control, "disable", "--now", unit),
        after_removal=(reread,),
    )


def _launchd() -> ServiceManager:
    file = Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"
    domain = f"gui/{os.getuid()}"
    return ServiceManager(
        file,
        launchd_agent,
        is_loaded=("launchctl", "print", f"{domain}/{LABEL}"),
        start=(("launchctl", "bootstrap", domain, str(file)),),
        stop=("launchctl", "bootout", f"{domain}/{LABEL}"),
        stops_later=True,
    )


def _check_call(*commands: Command) -> None:
    for command in commands:
        if (done := _run(command)).returncode:
            reason = done.stderr.strip() or f"exit code {done.returncode}"
            raise MemorydError(f"`{shlex.join(command)}` failed: {reason}")


def _run(command: Command) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")


def user_unit(program: str, env: Mapping[str, str]) -> str:
    return _unit(_executable(program), env)


def launchd_agent(program: str, env: Mapping[str, str]) -> str:
    agent = {
        "Label": LABEL,
        "ProgramArguments": [_one_line(program), "run"],
        "EnvironmentVariables": {name: _one_line(value) for name, value in env.items()},
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "Umask": 0o077,
    }
    return plistlib.dumps(agent).decode()


def shipped_units() -> dict[str, str]:
    """The files of the repository's systemd folder."""
    folders = {"MEMORYD_HOME": "/var/lib/memoryd", "HF_HOME": "/var/cache/memoryd"}
    system = _unit("/opt/memoryd/bin/memoryd", folders, _CONFINEMENT, "multi-user.target")
    return {f"user/{UNIT}": _unit("%h/.local/bin/memoryd", {}), f"system/{UNIT}": system}


def _unit(
    program: str, env: Mapping[str, str], confinement: str = "", target: str = "default.target"
) -> str:
    lines = "".join(f"Environment={_quoted(f'{name}={value}')}\n" for name, value in env.items())
    return _UNIT.format(program=program, environment=lines, confinement=confinement, target=target)


def _executable(program: str) -> str:
    if set(program) & set("\"'\\$"):  # systemd takes these literally only in an argument.
        return f"/usr/bin/env {_quoted(program.replace('$', '$$'))}"
    return _quoted(program)


def _quoted(word: str) -> str:
    escaped = _one_line(word).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'


def _one_line(text: str) -> str:
    if any(character < " " or "\ud800" <= character <= "\udfff" for character in text):
        raise InvalidInputError(f"a service cannot use {text!r}: it has an unprintable character")
    return text


if __name__ == "__main__":
    for name, text in shipped_units().items():
        file = Path(sys.argv[1], name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
