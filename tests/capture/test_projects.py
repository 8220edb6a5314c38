import os
import subprocess
from pathlib import Path

import pytest

from memoryd.capture.formats import usual_folders
from memoryd.capture.projects import identify, likely_merges


@pytest.fixture
def git(tmp_path):
    def run(*args):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
        who = ["-c", "user.name=dev", "-c", "user.email=dev@example.com"]
        subprocess.run(["git", *who, *args], cwd=tmp_path, env=env, check=True, capture_output=True)

    return run


@pytest.mark.parametrize("remote", [None, "git@example.com:shop/api.git"])
def test_subfolders_worktrees_and_clones_are_one_project(tmp_path, git, remote):
    git("init", "a/api")
    git("init", "b/api")
    git("-C", "a/api", "commit", "--allow-empty", "-m", "Start")
    if remote:
        git("-C", "a/api", "remote", "add", "origin", remote)
    git("-C", "a/api", "worktree", "add", "../../tree")
    git("clone", "a/api", "copy")
    (tmp_path / "a/api/src").mkdir()
    before = sorted(tmp_path.rglob("*"))

    same = [identify(tmp_path / f) for f in ("a/api", "a/api/src", "a/api/gone", "tree", "copy")]

    key = "remote:example.com/shop/api" if remote else f"git:{tmp_path.resolve()}/a/api/.git"
    assert {(found.name, found.keys[0]) for found in same} == {("api", key)}
    assert not set(identify(tmp_path / "b/api").keys) & {k for found in same for k in found.keys}
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "url",
    [
        "git@example.com:Shop/api.git",
        "https://example.com/shop/api/",
        "https://dev:pass/w@rd@EXAMPLE.com/shop/api.git?token=x",
        "ssh://git@example.com:2222/shop/api.git",
    ],
)
def test_a_remote_is_one_key_without_credentials(url):
    assert identify("/gone/here", url).keys == ("remote:example.com/shop/api", "path:/gone/here")


@pytest.mark.parametrize(
    ("folder", "key"),
    [
        ("c:\\Users\\dev\\shop\\", "path:C:/Users/dev/shop"),
        ("/gone/shop/", "path:/gone/shop"),
        ("/gone/shop/.claude/worktrees/fix", "path:/gone/shop"),
        ("shop", "path:shop"),
    ],
)
def test_a_folder_from_elsewhere_is_known_by_its_path(folder, key):
    assert identify(folder).model_dump() == {"name": "shop", "keys": (key,)}


def test_usual_folders_come_from_the_given_environment_alone():
    folders = usual_folders({"HOME": "/h", "CODEX_HOME": "/c"})
    assert folders == {
        "claude-code": Path("/h/.claude/projects"),
        "codex": Path("/c/sessions"),
        "copilot": Path("/h/.copilot/session-state"),
        "cursor": Path("/h/.cursor/projects"),
        "pi": Path("/h/.pi/agent/sessions"),
        "opencode": Path("/h/.local/share/opencode"),
        "gemini": Path("/h/.gemini/tmp"),
    }
    assert usual_folders({}) == {}


@pytest.mark.parametrize("layout", ["/.worktrees/x", ".worktrees/x/src", "/.claude/worktrees/x"])
def test_a_worktree_that_is_gone_belongs_to_its_repository(tmp_path, layout):
    assert identify(f"/gone/shop{layout}") == identify("/gone/shop")
    (tmp_path / "shop/.git").mkdir(parents=True)
    (tmp_path / "shop/.git/HEAD").write_text("ref: refs/heads/main\n")
    assert identify(f"{tmp_path}/shop{layout}") == identify(tmp_path / "shop")


def test_a_merge_is_proposed_where_only_a_name_suggests_a_worktree():
    paths = ["/gone/shop", "/gone/shop-fix", "/gone/.cursor/worktrees/shop/x1", "/gone/shopping"]
    projects = [*map(identify, paths), identify("/gone/shop-api", "git@example.com:a/shop-api")]
    keys = {project.name: project.keys for project in projects}
    assert likely_merges(keys) == {"shop-fix": "shop", "x1": "shop"}
