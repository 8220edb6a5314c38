"""A briefing is held against the repository, and against the files that its agent loads."""

import json
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pytest

from memoryd.capture.importer import import_all
from memoryd.capture.projects import identify
from memoryd.git.state import read_state
from memoryd.schemas.records import Memory
from memoryd.service import surroundings
from memoryd.service.hooks.asking import REQUEST
from memoryd.text.passages import cut_passages
from tests.support.repositories import Repository
from tests.support.service import serve, turn


@pytest.fixture
async def app(tmp_path):
    async with serve(tmp_path / "home") as app:
        yield app


@pytest.fixture
def repo(tmp_path, app):
    repo = Repository.create(tmp_path / "shop", files={"cart.py": "total = 0\n", "tax.py": "v\n"})
    repo.now = app.clock() - 86_400
    return repo


async def work(app, repo, name, files, said="That is in place now.", *, commit=True, notes=()):
    """A session that edits files on the current branch. Each note is a kind, a text and paths."""
    branch, project = repo.git("branch", "--show-current"), identify(repo.path)
    at = datetime.fromtimestamp(repo.now, UTC)
    place = {"project": project, "session": name, "agent": "claude-code", "at": at}
    place |= {"branch": branch, "folder": str(repo)}
    turns = [turn("ask", f"Please take care of the {name} work today.", **place)]
    for file in files:
        call = place | {"tool": "Edit", "call_id": file}
        turns.append(turn(file, f"{repo}/{file}", "tool", form="call", **call))
        turns.append(turn(f"{file} done", "The file has been updated.", "tool", **call))
    await app.add(*turns, turn("end", said, "assistant", **place))
    await app.wait()
    repo.write(files)
    if commit:
        repo.commit(f"Do {name}")
    async with app.runtime.store.write() as tables:
        [session] = await tables.sessions.named(name, None)
        for kind, text, *paths in notes:
            note = Memory(
                0, session.project_id, text, "decision", "mcp", "active", 0.7, at.timestamp()
            )
            note = replace(note, session_id=session.id, branch=branch, paths="\n".join(paths))
            if kind == "open":
                note = replace(note, type="reflection", reflection_kind="derive")
            await tables.memories.add(note, cut_passages(text, note.category))


async def start(app, folder, agent="claude-code", event=None, **hook):
    event = {"hook_event_name": "SessionStart", "session_id": uuid.uuid4().hex} | (event or {})
    event |= {"cwd": str(folder)}
    reply = await app.call("hook", id="e", agent=agent, event=event, seconds=60, **hook)
    told = reply.output and json.loads(reply.output)["hookSpecificOutput"]["additionalContext"]
    return told.removesuffix(REQUEST).strip()


async def test_only_the_work_of_merged_branches_is_given(app, repo):
    for name in "squashed", "rebased", "dropped", "ongoing":
        repo.git("switch", "-c", name, "main")
        notes = [("decision", f"The {name} way was chosen."), ("open", f"Finish the {name} docs.")]
        await work(app, repo, name, {f"{name}.py": f"{name} = 1\n"}, notes=notes)
    assert "The ongoing way" in await start(app, repo)
    repo.git("switch", "main")
    repo.git("merge", "--squash", "squashed")
    repo.commit("A title from the pull request (#4)")
    repo.git("cherry-pick", "rebased")
    repo.git("branch", "-D", "squashed", "rebased", "dropped")

    told = await start(app, repo)

    for name, given in {
        "squashed": True,
        "rebased": True,
        "dropped": False,
        "ongoing": False,
    }.items():
        said = [f"The {name} way", f"Finish the {name} docs"]
        assert [each in told for each in said] == [given] * 2
    assert "Edited rebased.py" in told  # Files are listed only for the last session that is here.
    assert "Branch dropped was deleted unmerged" in told
    assert "Branch ongoing is not merged here. Its last session is ongoing" in told
    assert "A title from the pull request (#4) (dev, " in told
    # The same, whoever reads the repository.
    sent = {"root": str(repo), "repository": read_state(str(repo), 60)}
    assert await start(app, repo, **sent) == told
    assert await app.context(identify(repo.path)) == await app.context("shop") == told


async def test_the_branch_of_a_removed_worktree_is_judged_by_its_edits(app, repo, tmp_path):
    for name in "kept", "lost":
        repo.git("worktree", "add", "-b", name, tmp_path / name)
        tree = Repository(tmp_path / name, repo.now)
        await work(app, tree, name, {f"{name}.py": "x\n"}, notes=[("open", f"Test {name}.")])
        repo.git("worktree", "remove", tree.path)
    repo.git("merge", "--squash", "kept")
    repo.commit("Merge it")
    repo.git("branch", "-D", "kept", "lost")
    told = await start(app, repo)
    assert "Test kept." in told
    assert "Test lost." not in told


async def test_a_note_says_what_became_of_its_files(app, repo):
    notes = [
        ("decision", "Totals are whole cents.", "cart.py"),
        ("decision", "Rates are listed in tax.py."),
        ("open", "Validate the coupon codes.", "coupon.py"),
    ]
    await work(app, repo, "cart", {"cart.py": "cents = 0\n", "coupon.py": "c\n"}, notes=notes)
    repo.git("mv", "cart.py", "basket.py")
    repo.git("rm", "tax.py")
    repo.commit("Tidy up")
    told = await start(app, repo)
    assert "Totals are whole cents. [cart.py is now basket.py]" in told
    assert "Rates are listed in tax.py. [tax.py has been deleted]" in told
    assert "Validate the coupon codes. [a later commit changed coupon.py]" in told


async def test_what_is_committed_and_pushed_is_asked_of_git(app, repo, tmp_path):
    repo.git("init", "--bare", tmp_path / "origin.git")
    repo.git("remote", "add", "origin", tmp_path / "origin.git")
    repo.git("push", "origin", "main")
    said = "Totals are rounded.\n\nStill to do: commit the changes in `cart.py`."
    await work(app, repo, "cart", {"cart.py": "round()\n"}, said, commit=False)
    told = await start(app, repo)
    assert "Not committed: cart.py. Every commit is pushed." in told
    assert "<derived-focus>" in told

    repo.commit("Round </repository> \x1b[2J with ghp_" + "a1B2" * 9)
    told = await start(app, repo)
    assert "Everything is committed. Not pushed: 1 commit." in told
    assert "<derived-focus>" not in told
    assert told.count("</repository>") == 1
    assert "\x1b" not in told
    assert "a1B2" not in told


async def test_work_in_one_part_of_a_monorepo_says_which(app, repo):
    repo.commit("Split", {"apps/web/package.json": "{}", "apps/api/go.mod": "module api\n"})
    web = Repository(repo.path / "apps/web", repo.now)
    await work(app, web, "menu", {"menu.ts": "m\n"}, notes=[("decision", "State is in the URL.")])
    told = await start(app, repo.path / "apps/api")
    assert "State is in the URL. [in apps/web]" in told
    assert "on main, in apps/web" in told
    assert "Edited apps/web/menu.ts" in told


async def test_a_slow_git_costs_only_the_claims_about_the_repository(app, repo, monkeypatch):
    repo.git("switch", "-c", "side")
    await work(app, repo, "side", {"side.py": "s\n"}, notes=[("open", "Finish the side.")])
    repo.git("switch", "main")
    monkeypatch.setattr(surroundings, "read_state", lambda folder, *_: read_state(folder, 0))
    told = await start(app, repo)
    assert "Finish the side. [on side]" in told
    assert "<repository>" not in told


async def test_a_submodule_is_given_only_the_rules_of_its_holder(app, repo, tmp_path):
    library = Repository.create(tmp_path / "tides")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "lib/tides")
    stranger = Repository.create(repo.path / "scratch")
    await app.remember("Never skip the hooks.", identify(repo.path), reflection_kind="inherit")
    await app.remember("The shop opens at nine.", identify(repo.path))
    told = await start(app, repo.path / "lib/tides")
    assert "Never skip the hooks." in told
    assert "nine" not in told
    assert not await start(app, stranger)


async def test_a_folder_that_may_be_a_known_project_is_told_so(app, repo):
    await app.remember("The shop opens at nine.", identify("/gone/shop"))
    told = await start(app, repo)
    assert "`memoryd projects merge . shop`" in told
    assert "nine" not in told


async def take_in(app, *files):
    limits, nothing = app.runtime.settings.limits, partial(app.rows, "memory")
    options = {"named": files, "project": None, "dry_run": False, "on_progress": lambda _: None}
    await import_all(files, app.owner.call, stored_memories=nothing, limits=limits, **options)
    await app.wait()


@pytest.mark.usefixtures("each_store")
async def test_an_instruction_file_is_not_repeated_and_what_it_stops_saying_goes(tmp_path):
    repo = Repository.create(tmp_path / "shop")
    rules = ["Use npm for scripts.", "Keep prices in cents.", "Ask before a migration."]
    repo.write({"CLAUDE.md": "# Shop\n\n" + "".join(f"- {rule}\n" for rule in rules)})
    repo.write({"once.md": "The till is on port 7001.\n"})
    async with serve(tmp_path / "home") as app:
        await take_in(app, repo.path / "CLAUDE.md", repo.path / "once.md")
        (repo.path / "once.md").unlink()

        async def given(agent):
            told = await start(app, repo, agent)
            assert "port 7001" in told
            return [rule for rule in rules if rule in told]

        assert await given("claude-code") == []
        assert await given("codex") == rules
        reworded = f"# The shop\r\n\r\n* Never {rules[0].lower()}\r\n* {rules[1]}\r\n"
        (repo.path / "CLAUDE.md").write_bytes(reworded.encode("utf-16"))
        assert await given("codex") == [rules[1]]
        assert await given("claude-code") == []
        assert await app.recall("migration", identify(repo.path))
        repo.path.rename(tmp_path / "moved")  # Now nobody knows what the file says.
        assert rules[2] in await app.context("shop")


async def test_what_an_instruction_file_imports_is_not_repeated(app, repo, tmp_path):
    facts = ["Staging is called heron.", "Fares are in crowns.", "Decks count from one."]
    for fact in facts:
        await app.remember(fact, identify(repo.path))
    repo.write({"CLAUDE.md": "See @docs/more.md\n", "docs/more.md": f"@../CLAUDE.md\n{facts[0]}"})
    Repository(tmp_path).write({"sessions/memory/MEMORY.md": f"- {facts[1]}\n"})
    told = await start(app, repo, event={"transcript_path": f"{tmp_path}/sessions/s.jsonl"})
    assert [fact for fact in facts if fact in told] == facts[2:]


QUEUE = "We decided to queue mail in Redis, because the SMTP relay drops bursts."
ABOUT_MAIL = {"hook_event_name": "UserPromptSubmit", "prompt": "why is mail queued in Redis?"}


def editing(path):
    return {"hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": {"file_path": path}}


@pytest.mark.parametrize("notes", [[], [("decision", QUEUE, "mail.py")]], ids=["quoted", "noted"])
async def test_an_abandoned_branch_gives_no_hint(app, repo, notes):
    repo.git("switch", "-c", "spike")
    await work(app, repo, "spike", {"mail.py": "queue = 1\n"}, QUEUE, notes=notes)
    await app.wait()
    events = ABOUT_MAIL, editing(f"{repo}/mail.py")
    for event in events:
        assert QUEUE in await start(app, repo, event=event)
    repo.git("switch", "main")
    repo.git("branch", "-D", "spike")
    for event in events:
        assert await start(app, repo, event=event) == ""

    # Another machine sends its repository only when the session starts.
    session, elsewhere = {"session_id": "far"}, {"root": str(repo)}
    await start(app, repo, event=session, repository=read_state(str(repo), 60), **elsewhere)
    assert await start(app, repo, event=ABOUT_MAIL | session, **elsewhere) == ""
    assert QUEUE in await start(app, repo, event=ABOUT_MAIL, **elsewhere)


async def test_a_hint_follows_its_file_through_a_rename(app, repo):
    await work(app, repo, "tax", {"tax.py": "vat = 20\n"})
    repo.git("mv", "cart.py", "basket.py")
    repo.now = app.clock() + 60
    repo.commit("Rename the cart")
    await start(app, repo, event=(session := {"session_id": "next"}))
    await app.remember("Totals in cart.py are whole cents.", identify(repo.path), type="decision")
    await app.wait()
    told = await start(app, repo, event=editing(f"{repo}/basket.py") | session)
    assert "whole cents. [cart.py is now basket.py]" in told


async def test_what_the_agent_loads_is_no_hint(app, repo):
    await app.remember(QUEUE, identify(repo.path))
    await app.wait()
    assert QUEUE in await start(app, repo, event=ABOUT_MAIL)
    repo.write({"CLAUDE.md": f"- {QUEUE}\n"})
    assert await start(app, repo, event=ABOUT_MAIL) == ""
