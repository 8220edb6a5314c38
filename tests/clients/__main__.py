"""Run the real agent clients against memoryd and a scripted model."""

import argparse
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.clients.agents import AGENTS
from tests.clients.scenarios import through_gateway, through_hooks, through_mcp, trial

WAYS = ("direct", "observe", "manage")


def install(kinds, prefix):
    packages = [f"{kind.package}@latest" for kind in kinds]
    command = ["npm", "install", "--prefix", prefix, "--engine-strict", "--no-audit", "--no-fund"]
    if subprocess.run([*command, *packages], timeout=600, check=False).returncode:
        sys.exit("npm could not install the clients.")
    return prefix


def passes(kind, way, clients, folder):
    label, scenario, mode = kind.name, through_gateway, way
    if way == "direct":
        scenario, mode = through_hooks if kind.has_hooks else through_mcp, "observe"
    try:
        with trial(kind, clients, folder / kind.name / way, mode) as running:
            label += f" {running.agent.version()}"
            scenario(running)
    except (AssertionError, OSError) as error:
        print(f"FAILED {label}, {way}: {error}", flush=True)
        return False
    print(f"passed {label}, {way}", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="try-clients", description=__doc__)
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=f"any of {', '.join(AGENTS)}")
    parser.add_argument("--clients", type=Path, metavar="FOLDER", help="an npm prefix with them")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for what is made")
    parser.add_argument("--way", choices=WAYS, help="only this: direct, or a mode of the gateway")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that what we started is ended.
    if unknown := set(options.agents) - set(AGENTS):
        parser.error(f"no such agent: {', '.join(sorted(unknown))}")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} already exists")
    kinds = [kind for name, kind in AGENTS.items() if name in (options.agents or AGENTS)]
    with TemporaryDirectory() as temporary:
        clients = (options.clients or install(kinds, Path(temporary) / "clients")).resolve()
        folder = (options.keep or Path(temporary)).resolve()
        ways = [options.way] if options.way else WAYS
        results = [passes(kind, way, clients, folder) for kind in kinds for way in ways]
    return 0 if all(results) else 1


sys.exit(main())
