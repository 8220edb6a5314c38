"""The CPU that `memoryd recall` and `memoryd mcp` take with a daemon running, over Python's own."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.daemon import start_daemon
from benchmarks.targets import Target, conclude

MEMORYD = Path(sys.executable).with_name("memoryd")
ROUNDS = 15
OPTIONS = ("--kind", "memory", "--type=fact", "-an3")
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}
LIST_TOOLS = "".join(
    json.dumps({"jsonrpc": "2.0"} | message) + "\n"
    for message in (
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    )
)


def cpu_seconds(home: Path, command: list[str | Path], expected: str = "") -> float:
    env = {name: value for name, value in os.environ.items() if not name.startswith("MEMORYD_")}
    env["MEMORYD_HOME"] = str(home)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        command, input=LIST_TOOLS, env=env, capture_output=True, text=True, check=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if expected not in done.stdout:
        sys.exit(f"{command} did not print {expected}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    with start_daemon() as daemon:
        daemon.api("memories", {"text": "We use PostgreSQL 16", "project": "global"})
        daemon.wait()
        rounds = [
            (
                cpu_seconds(daemon.home, [sys.executable, "-c", "pass"]),
                cpu_seconds(daemon.home, [MEMORYD, "recall", "PostgreSQL"], "PostgreSQL 16"),
                cpu_seconds(daemon.home, [MEMORYD, "recall", *OPTIONS, "SQL"], "PostgreSQL 16"),
                cpu_seconds(daemon.home, [MEMORYD, "mcp"], "inputSchema"),
            )
            for _ in range(ROUNDS)
        ]
    python, recall, with_options, mcp = map(median, zip(*rounds, strict=True))
    print(f"medians: {python=:.4f} s, {recall=:.4f} s, {mcp=:.4f} s")
    conclude(
        [
            Target("recall, over Python", recall / python, "at most", 15),
            Target("with options, over the plain one", with_options / recall, "at most", 1.1),
            Target("listing the MCP tools, over Python", mcp / python, "at most", 20),
        ]
    )


if __name__ == "__main__":
    main()
