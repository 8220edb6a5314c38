"""The texts that a service manager reads: systemd's units, and launchd's agent.

`python -m memoryd.connect.units systemd` writes the repository's copies of the units.
"""

import plistlib
import sys
from collections.abc import Mapping
from pathlib import Path

from memoryd.schemas.errors import InvalidInputError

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
