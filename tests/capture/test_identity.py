"""A project keeps its memory when its repository changes, and never joins another on a guess."""

import json
import shutil
from pathlib import Path

import pytest

from memoryd.capture.importer import import_files
from memoryd.capture.projects import identify, identify_elsewhere
from memoryd.git.identity import first_commit
from memoryd.service.filing import doubts
from memoryd.service.grants import OWNER
from tests.support.repositories import Repository
from tests.support.service import serve, turn

REMOTE = "git@git.test:crew/ferry.git"
FACT = "Fares are in whole crowns."


@pytest.fixture
async def app(tmp_path):
    async with serve(tmp_path / "home") as app:
        yield app


async def known(app, folder):
    project = folder if hasattr(folder, "keys") else identify(str(folder))
    return [memory.text for memory in (await app.call("memories", project=project)).memories]


async def doubted(app, folder):
    return " ".join(await doubts(OWNER, app.runtime.store.read, identify(str(folder))))


async def remembering(app, path, remote=None):
    repository = Repository.create(path, remote)
    await app.remember(FACT, identify(path))
    return repository


async def test_a_repository_is_found_after_a_move_a_new_origin_and_through_an_alias(app, tmp_path):
    ferry = await remembering(app, tmp_path / "ferry", REMOTE)
    assert await known(app, ferry.clone(tmp_path / "work", "work:crew/ferry.git")) == [FACT]
    ferry.git("remote", "set-url", "origin", "git@git.test:harbour/boats.git")
    assert await known(app, ferry) == [FACT]
    assert await known(app, ferry.path.rename(tmp_path / "boats")) == [FACT]


async def test_a_repository_without_a_remote_is_one_project_at_two_paths(app, tmp_path):
    ferry = await remembering(app, tmp_path / "ferry")
    assert await known(app, shutil.copytree(ferry.path, tmp_path / "disk/ferry")) == [FACT]
    laptop = identify_elsewhere("/Users/dev/ferry", None, first_commit(str(ferry)))
    assert await known(app, laptop) == [FACT]
    assert await known(app, ferry.path.rename(tmp_path / "boats")) == [FACT]


@pytest.mark.parametrize("remote", [None, "git@git.test:crew/kiln.git"])
async def test_one_first_commit_is_only_a_doubt_until_a_person_merges(app, tmp_path, remote):
    kiln = (await remembering(app, tmp_path / "ferry", REMOTE)).clone(tmp_path / "kiln", remote)
    assert await known(app, kiln) == []
    assert "`memoryd projects merge . ferry`" in await doubted(app, kiln)
    await app.call("merge_projects", project=identify(kiln.path), into="ferry")
    assert await known(app, kiln) == [FACT]
    assert not await doubted(app, kiln)


def test_a_worktree_is_named_after_its_repository_when_the_origin_is_a_folder(tmp_path):
    ferry = Repository.create(tmp_path / "ferry", tmp_path / "origin.git")
    ferry.git("worktree", "add", tmp_path / "fix")
    assert identify(tmp_path / "fix").name == "ferry"


def test_the_command_that_is_proposed_joins_the_two(cli, tmp_path):
    kiln = Repository.create(tmp_path / "ferry").clone(tmp_path / "kiln")
    for folder in tmp_path / "ferry", kiln.path:
        cli("remember", f"This is {folder.name}.", cwd=folder)
    assert "kiln may be ferry, which has the same first commit" in cli("projects").stderr
    cli("projects", "merge", ".", "ferry", cwd=kiln.path)
    assert "This is ferry." in cli("context", cwd=kiln.path).stdout
    assert not cli("projects").stderr


async def test_a_doubt_that_nobody_acts_on_is_dropped(app, tmp_path):
    kiln = (await remembering(app, tmp_path / "ferry")).clone(tmp_path / "kiln")
    await app.add(*(turn(1, "Hello", project=identify(kiln.path), session=s) for s in "abcde"))
    assert not await doubted(app, kiln)


async def test_a_folder_that_is_used_for_another_repository_starts_afresh(app, tmp_path):
    shutil.rmtree((await remembering(app, tmp_path / "ferry", REMOTE)).path)
    other = Repository.create(tmp_path / "ferry", "git@git.test:x/y.git", {"other.txt": "x"})
    assert await known(app, other) == []
    assert not await doubted(app, other)
    # An old transcript that recorded the first remote does not tie the two together.
    await app.remember("Decks are numbered.", identify(str(other), REMOTE))
    assert await known(app, other) == []


async def test_a_folder_that_moved_before_its_import_is_pointed_to(app, tmp_path):
    await app.remember(FACT, identify("/gone/ferry"))
    assert "/gone/ferry" in await doubted(app, Repository.create(tmp_path / "ferry"))
    assert not await doubted(app, Repository.create(tmp_path / "kiln"))


async def test_a_repository_of_dotfiles_has_only_the_folders_that_it_tracks():
    home = Path.home().resolve()
    Repository(home).git("init")
    Repository(home).write({".config/nvim/init.lua": "", "blog/index.js": ""})
    Repository(home).git("add", ".config")
    assert identify(home / ".config/nvim") == identify(home)
    assert identify(home / "blog").keys == (f"path:{home}/blog",)


async def test_a_chosen_name_goes_only_to_the_folder_that_its_sessions_ran_in(app, tmp_path):
    ours, theirs = (Repository.create(tmp_path / side / "web") for side in ("ours", "theirs"))
    await app.add(turn(1, "Hello", project="web", folder=f"{ours}/src"))
    await app.remember(FACT, "web")
    assert await known(app, ours) == [FACT]
    assert await known(app, theirs) == []
    assert "merge . web" in await doubted(app, theirs)


@pytest.mark.usefixtures("each_store")
async def test_a_session_above_repositories_goes_to_the_one_that_it_edits(tmp_path):
    code, file = tmp_path / "code", tmp_path / "s1.jsonl"
    ferry, kiln = (Repository.create(code / name) for name in ("ferry", "kiln"))
    edit = {"type": "tool_use", "id": "c", "name": "Edit", "input": {"file_path": f"{ferry}/a.py"}}
    place = {"sessionId": "s1", "cwd": str(code)}
    async with serve(tmp_path / "home") as app:
        for role, content in ("user", "The night crossing is missing."), ("assistant", [edit]):
            record = {"type": role, "uuid": role, "message": {"role": role, "content": content}}
            with file.open("a") as lines:
                lines.write(json.dumps(record | place) + "\n")
            await import_files([file], app.sender("add_turns"), limits=app.runtime.settings.limits)
            await app.wait()
        for folder, projects in (ferry, {"ferry"}), (code, {"ferry"}), (kiln, set()):
            hits = await app.recall("night crossing", identify(str(folder)))
            assert {hit.project for hit in hits} == projects
        assert not await doubted(app, kiln)
