"""Reading a repository's state with real git."""

import json
import os

import pytest

from memoryd.git.state import former_names, read_state
from memoryd.schemas.repository import Repository as State
from tests.support.repositories import Repository
from tests.support.service import serve, turn

LINES = "".join(f"line {n}\n" for n in range(20))


@pytest.fixture
def repo(tmp_path):
    return Repository.create(tmp_path / "shop", files={"app.py": LINES, "old name.py": "x = 1\n"})


def state_of(folder):
    return State.model_validate_json(json.dumps(read_state(str(folder), 60)))


def branch(repo, name):
    repo.git("switch", "-c", name, "main")
    repo.commit("WIP", {f"{name}.py": "first = 1\n"})
    repo.commit("WIP", {f"{name}.py": "second = 2\n"})
    repo.git("switch", "main")


def test_what_became_of_each_branch(repo):
    names = ["joined", "squashed", "rebased", "lingering", "dropped", "ongoing", "renamed"]
    for name in names:
        branch(repo, name)
    repo.commit("Move on", {"app.py": LINES + "more\n"})
    repo.git("merge", "joined")
    repo.git("cherry-pick", "main..rebased")
    for name in "squashed", "lingering":
        repo.git("merge", "--squash", name)
        repo.commit("Something else entirely (#12)")
    repo.commit("Rewrite what was squashed", {"squashed.py": "third = 3\n"})
    repo.git("switch", "-c", "empty")
    repo.git("switch", "main")
    repo.git("branch", "-m", "renamed", "better")
    repo.git("branch", "-D", "joined", "squashed", "rebased", "dropped", "empty")

    assert state_of(repo).branches == {
        **dict.fromkeys(["main", "joined", "squashed", "rebased", "lingering"], "merged"),
        "dropped": "abandoned",
        "ongoing": "open",
        "renamed": "elsewhere",
        "better": "open",
    }


def test_a_rival_that_removed_the_same_lines_is_not_a_merge(repo):
    repo.git("switch", "-c", "spike")
    repo.commit("Rewrite", {"app.py": "use(this)\n"})
    repo.git("switch", "main")
    repo.commit("Rewrite", {"app.py": "use(that)\n"})
    repo.git("branch", "-D", "spike")
    assert state_of(repo).branches["spike"] == "abandoned"


def test_a_worktree_has_its_own_branch_and_changes(repo, tmp_path):
    branch(repo, "dropped")
    repo.git("branch", "-D", "dropped")
    repo.git("worktree", "add", "-b", "fix", tmp_path / "fix")
    (tmp_path / "fix/app.py").write_text("changed\n")
    here, there = state_of(repo), state_of(tmp_path / "fix")
    assert (here.branch, here.uncommitted, here.branches["fix"]) == ("main", (), "open")
    assert (there.branch, there.uncommitted) == ("fix", ("app.py",))
    assert there.branches["dropped"] == "abandoned"


def test_renames_are_followed_to_where_the_file_is_now(repo):
    repo.git("mv", "app.py", "12")
    repo.git("rm", "old name.py")
    repo.commit("Rename")
    renamed_at = repo.now - 60
    repo.git("mv", "12", "größe*.py")
    assert state_of(repo).moved == {"app.py": "größe*.py", "12": "größe*.py", "old name.py": None}
    assert former_names(str(repo), "größe*.py") == {"12": None, "app.py": renamed_at}
    repo.commit("Bring one back", {"old name.py": "y = 2\n"})
    assert "old name.py" not in state_of(repo).moved


def test_only_a_repository_with_a_remote_has_unpushed_commits(repo, tmp_path):
    assert state_of(repo).unpushed is None
    repo.git("init", "--bare", tmp_path / "origin.git")
    repo.git("remote", "add", "origin", tmp_path / "origin.git")
    repo.git("push", "origin", "main")
    ahead = repo.commit("Add a package", {"packages/web/package.json": "{}"})
    state = state_of(repo.path / "packages")
    assert (state.unpushed, state.parts) == ((ahead,), ("packages/web",))


def test_it_changes_nothing_and_runs_none_of_the_repositorys_programs(repo, tmp_path):
    branch(repo, "side")
    repo.git("mv", "app.py", "main.py")
    repo.commit("Rename", {".gitattributes": "* filter=own diff=own\n"})
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    (repo.path / ".git/hooks").mkdir(exist_ok=True)
    (repo.path / ".git/hooks/post-index-change").symlink_to(program)
    settings = ["core.fsmonitor", "core.pager", "diff.external", "diff.own.textconv"]
    for name in *settings, "diff.own.command", "filter.own.clean", "filter.own.process":
        repo.git("config", name, program)
    repo.git("config", "filter.own.required", "true")
    os.utime(repo.path / "main.py", (1, 1))  # So git must read it, to see that it is unchanged.
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}

    state = state_of(repo)

    assert (state.uncommitted, state.branches["side"]) == ((), "open")
    assert list(former_names(str(repo), "main.py")) == ["app.py"]
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")} == before


def test_what_git_does_not_tell_is_left_out(repo, tmp_path, monkeypatch):
    assert read_state(str(tmp_path), 60) is None
    assert read_state(str(repo), 0) == {"root": str(repo)}
    repo.git("init", "-b", "main", tmp_path / "new")
    assert state_of(tmp_path / "new").commits == ()
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "new/.git"))
    assert len(state_of(repo).commits) == 1
    monkeypatch.setenv("PATH", str(tmp_path))
    assert read_state(str(repo), 60) == {"root": str(repo)}


async def test_a_files_history_has_what_was_done_under_its_former_name(tmp_path):
    def edit(session, path, day):
        when = {"session": session, "at": f"2026-05-{day}T09:00:00Z"}
        call = {"form": "call", "tool": "Edit", "call_id": "c"}
        return [
            turn(1, f"Change {session}.", **when),
            turn(2, f"/shop/{path}", "tool", **when, **call),
            turn(3, "Done.", "tool", **when, **call | {"form": "result"}),
        ]

    async with serve(tmp_path) as app:
        await app.add(*edit("first", "a.py", 10), *edit("second", "lib/a.py", 20))
        await app.add(*edit("another file", "a.py", 25))
        former = {"a.py": "2026-05-15T00:00:00Z"}
        told = await app.call("history", file="lib/a.py", former_names=former, project="shop")
    assert [change.session.id for change in told.changes] == ["second", "first"]
