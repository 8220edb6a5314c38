"""Run the real agent clients against memoryd and a scripted model."""

import argparse
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.clients.agents import AGENTS
from tests.clients.scenarios import as_chat_model, coming_and_going, directly, through_gateway
from tests.clients.trial import trial

INSTALL = Path(__file__).resolve().parents[2] / "scripts" / "install-clients"
SCENARIOS = {
    "direct": directly,
    "observe": through_gateway,
    "manage": through_gateway,
    "resume": coming_and_going,
    "chat-model": as_chat_model,
}


def install(prefix):
    if subprocess.run([INSTALL, prefix], timeout=900, check=False).returncode:
        sys.exit("npm could not install the clients.")
    return prefix


def applies(kind, way):
    if way == "resume":
        return kind.name == "codex"  # No other client files its sessions by provider.
    if way == "chat-model":
        return kind.name in ("claude-code", "codex")
    return way == "direct" or "gateway" not in kind.lacks


def passes(kind, way, clients, folder):
    label, faults, start = kind.program, [], time.monotonic()
    mode = "manage" if way == "manage" else "observe"
    try:
        with trial(kind, clients, folder / kind.program / way, mode) as running:
            if way == "direct":
                label += f" {running.agent.version()}"
            for claim, holds in SCENARIOS[way](running):
                faults += [] if holds else [f"not so: {claim}"]
            models = {request.model for request in running.model.requests if request.tools}
            models = models or {request.model for request in running.model.requests}
            label += f" with {', '.join(sorted(models))}"
    except Exception as error:
        faults.append(f"{type(error).__name__}: {error}")
    lacks = f" (it has no {' or '.join(kind.lacks)})" if kind.lacks and way == "direct" else ""
    heading = f"{'FAILED' if faults else 'passed'} {label}, {way}, {time.monotonic() - start:.0f} s"
    print("\n    ".join([heading + lacks, *faults]), flush=True)
    return not faults


def main():
    parser = argparse.ArgumentParser(prog="try-clients", description=__doc__)
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=f"any of {', '.join(AGENTS)}")
    parser.add_argument("--clients", type=Path, metavar="FOLDER", help="an npm prefix with them")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for what is made")
    parser.add_argument("--way", choices=SCENARIOS, help="only this scenario")
    parser.add_argument("--jobs", type=int, default=3, help="how many trials run at once")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that what we started is ended.
    if unknown := set(options.agents) - set(AGENTS):
        parser.error(f"no such agent: {', '.join(sorted(unknown))}")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} already exists")
    trials = [
        (kind, way)
        for way in ([options.way] if options.way else SCENARIOS)
        for name, kind in AGENTS.items()
        if name in (options.agents or AGENTS) and applies(kind, way)
    ]
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as temporary,
        ThreadPoolExecutor(options.jobs) as pool,
    ):
        clients = (options.clients or install(Path(temporary) / "clients")).resolve()
        folder = (options.keep or Path(temporary)).resolve()
        results = list(pool.map(lambda pair: passes(*pair, clients, folder), trials))
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


sys.exit(main())
