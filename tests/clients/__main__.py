"""Run the real agent clients against memoryd and a scripted model."""

import argparse
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.clients.agents import AGENTS
from tests.clients.scenarios import through_hooks, through_mcp, trial


def install(kinds, prefix):
    packages = [f"{kind.package}@latest" for kind in kinds]
    command = ["npm", "install", "--prefix", prefix, "--engine-strict", "--no-audit", "--no-fund"]
    if subprocess.run([*command, *packages], timeout=600, check=False).returncode:
        sys.exit("npm could not install the clients.")
    return prefix


def passes(kind, clients, folder):
    label, scenario = kind.name, through_hooks if kind.has_hooks else through_mcp
    try:
        with trial(kind, clients, folder) as running:
            label += f" {running.agent.version()}"
            running.connect()
            scenario(running)
    except (AssertionError, OSError) as error:
        print(f"FAILED {label}, {scenario.__name__}: {error}", flush=True)
        return False
    print(f"passed {label}, {scenario.__name__}", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(prog="try-clients", description=__doc__)
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=f"any of {', '.join(AGENTS)}")
    parser.add_argument("--clients", type=Path, metavar="FOLDER", help="an npm prefix with them")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for what is made")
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
        results = [passes(kind, clients, folder / kind.name) for kind in kinds]
    return 0 if all(results) else 1


sys.exit(main())
