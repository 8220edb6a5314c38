"""How long a session's start takes in a repository of 100,000 commits, and in one of 100."""

import json
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.daemon import start_daemon
from benchmarks.hook import HOOK
from benchmarks.targets import Target, conclude
from memoryd.capture.projects import identify
from memoryd.git.state import former_names
from memoryd.hook import TIMEOUT_SECONDS

SIZES = {"small": 100, "large": 100_000}
FILES, BRANCHES, ROUNDS = 5000, 20, 15


def history(commits: int) -> Iterator[str]:
    """Input for `git fast-import`: a commit a minute until now, and some unmerged branches."""
    start = int(time.time()) - 60 * commits

    def commit(branch: str, number: int, parent: int, change: str) -> str:
        subject = f"Change {number} of {commits}"
        who = f"dev <dev@example.com> {start + 60 * min(number, commits)} +0000"
        head = f"commit refs/heads/{branch}\nmark :{number}\ncommitter {who}\n"
        origin = f"from :{parent}\n" if parent else ""
        return f"{head}data {len(subject)}\n{subject}\n{origin}{change}\n"

    def edit(number: int) -> str:
        file, text = number % FILES, f"value = {number}\n"
        return f"M 644 inline src/part{file % 70}/file{file}.py\ndata {len(text)}\n{text}"

    yield from (commit("main", n, n - 1, edit(n)) for n in range(1, commits))
    yield commit("main", commits, commits - 1, "R src/part1/file1.py renamed.py")
    for n in range(1, BRANCHES + 1):
        yield commit(f"feature-{n}", commits + n, commits - 4 * n, edit(commits + n))


def create(folder: Path, commits: int) -> None:
    subprocess.run(["git", "init", "-q", "-b", "main", folder], check=True)
    stream = "".join(history(commits)).encode()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream, check=True)
    subprocess.run(["git", "reset", "-q", "--hard"], cwd=folder, check=True)


def start_session(folder: Path, env: dict[str, str]) -> tuple[float, bool]:
    """The seconds that the hook takes, and whether its briefing has the newest commit."""
    event = {"hook_event_name": "SessionStart", "session_id": uuid.uuid4().hex, "cwd": str(folder)}
    started = time.perf_counter()
    done = subprocess.run([HOOK], input=json.dumps(event), env=env, capture_output=True, text=True)
    return time.perf_counter() - started, f"Change {SIZES[folder.name]} of" in done.stdout


def main() -> None:
    targets = []
    with tempfile.TemporaryDirectory() as scratch, start_daemon() as daemon:
        folders = [Path(scratch, name) for name in SIZES]
        for folder in folders:
            create(folder, SIZES[folder.name])
            said = {"role": "user", "text": "Why is the nightly export slow?", "source_id": "1"}
            place = {"project": identify(folder).model_dump(), "session": "s", "branch": "main"}
            daemon.api("turns", {"turns": [said | place | {"at": time.time() - 3600}]})
        daemon.wait()
        address = json.loads((daemon.home / "daemon.json").read_text())
        remote = {"MEMORYD_URL": address["url"], "MEMORYD_TOKEN": address["token"]}
        for name, env in ("local", {}), ("remote", remote):
            env = daemon.environment() | env
            rounds = [[start_session(folder, env) for folder in folders] for _ in range(ROUNDS)]
            small, large = ([each[side][0] for each in rounds] for side in (0, 1))
            print(f"{name} daemon, medians: {median(small):.3f} s and {median(large):.3f} s")
            told = sum(each[1][1] for each in rounds) / ROUNDS
            targets += [
                Target(
                    f"{name}: slowest, over the wait", max(large) / TIMEOUT_SECONDS, "at most", 1
                ),
                Target(f"{name}: large over small", median(large) / median(small), "at most", 3),
                Target(f"{name}: share with the newest commit", told, "at least", 1),
            ]
        started = time.perf_counter()
        found = former_names(str(folders[1]), "renamed.py")
        print(f"following a rename: {time.perf_counter() - started:.2f} s, found {[*found]}")
    conclude(targets)


if __name__ == "__main__":
    main()
