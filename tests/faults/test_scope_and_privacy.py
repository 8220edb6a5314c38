import json
import subprocess

from memoryd.capture.projects import identify
from tests.support.service import files_holding, serve, turn

TOKEN = "q7Zk2Vx9Lm4Tn8Rb3Wc6Yd1Hf5Js0Pg"
PASSWORD = "k9vt3mq8zr2xw"
PROSE = "the token comes from the environment"
LEAK = f"export DEPLOY_TOKEN={TOKEN}\nuse postgres://app:{PASSWORD}@db.example/shop\n{PROSE}"


async def test_harness_text_is_not_taken_for_the_users_wishes(tmp_path):
    reminder = "<system-reminder>always keep the todo list short</system-reminder>"
    async with serve(tmp_path) as app:
        await app.add(turn(1, f"{reminder}\nfix the login test"))
        await app.wait()
        assert await app.rows("turn", "text") == ["fix the login test"]
        [lines] = await app.rows("distillation", "lines")
        assert [line["text"] for line in lines] == ["fix the login test"]
        assert await app.rows("memory") == []
        assert files_holding(tmp_path, "todo") == []


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *args], check=True, capture_output=True)


def make_repositories(root):
    for repository in (root / "a/api", root / "b/api"):
        (repository / "src").mkdir(parents=True)
        git(repository, "init")
    git(root / "a/api", "commit", "--allow-empty", "-m", "Start")
    git(root / "a/api", "worktree", "add", root / "feature")


def listing(root):
    return {path: path.stat().st_mtime_ns for path in root.rglob("*")}


async def test_a_repository_shares_memory_with_its_worktree_and_not_its_namesake(tmp_path):
    code = tmp_path / "code"
    make_repositories(code)
    before = listing(code)
    async with serve(tmp_path / "home") as app:
        await app.remember("deploys need a ticket", identify(code / "a/api"))
        await app.remember("deploys are automatic", identify(code / "b/api"))
        for folder in ("a/api", "a/api/src", "feature"):
            [hit] = await app.recall("deploys", identify(code / folder))
            assert hit.text == "deploys need a ticket"
        [other] = await app.recall("deploys", identify(code / "b/api"))
        assert other.text == "deploys are automatic"
        assert [h.id for h in await app.recall("deploys", other.project)] == [other.id]
    assert listing(code) == before


def test_no_door_lets_a_secret_reach_the_disk_or_recall(start_daemon, sandbox, tmp_path, cli):
    def by_command(name):
        file = tmp_path / f"{name}.jsonl"
        file.write_text(json.dumps(turn(1, f"{name} import\n{LEAK}", session=name)) + "\n")
        cli("import", file)
        cli("remember", f"{name} memory\n{LEAK}", "--project", "shop")

    by_command("alone")
    assert files_holding(sandbox, TOKEN) == files_holding(sandbox, PASSWORD) == []
    daemon = start_daemon(MEMORYD_LOG__LEVEL="debug")
    by_command("served")
    daemon.api("memories", {"text": LEAK, "project": f"https://app:{PASSWORD}@git.example/shop"})
    roles = ("user", "assistant", "tool")
    daemon.api("turns", {"turns": [turn(role, f"{role}\n{LEAK}", role) for role in roles]})
    assert daemon.api("wait", {})["done"]

    hits = daemon.api("recall", {"query": LEAK, "limit": 50, "kinds": ["turn", "memory"]})["hits"]
    assert sum(PROSE in hit["text"] for hit in hits) == 8
    assert (daemon.home / "memoryd.log").stat().st_size
    holders = files_holding(sandbox, PROSE)
    assert "memory.db-wal" in holders
    assert all(name.endswith((".db", ".db-wal")) for name in holders)  # The store, or a backup.
    for secret in (TOKEN, PASSWORD):
        assert secret not in json.dumps(hits)
        assert files_holding(sandbox, secret) == []


async def test_a_secret_in_a_turns_labels_is_not_stored(tmp_path):
    url = f"https://app:{PASSWORD}@git.example/shop"
    labels = [
        "project",
        "session",
        "parent",
        "agent",
        "speaker",
        "tool",
        "call_id",
        "file",
        "route",
    ]
    async with serve(tmp_path, mode="write") as app:
        leaky = turn(url, "cloned", "tool", **dict.fromkeys(labels, url))
        assert [(await app.add(leaky)).stored for _ in range(2)] == [1, 0]
        namesake = leaky | {"source_id": url.replace(PASSWORD, PASSWORD + "2"), "call_id": "c2"}
        assert (await app.add(namesake)).stored == 1
        await app.call("context", project=url, session=url)
        await app.remember("one", "plain")
        await app.call("rename_project", project="plain", name=f"{url}-2")
        assert files_holding(tmp_path, PASSWORD) == []
