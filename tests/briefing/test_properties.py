"""What holds of the briefing for any session."""

import random
import re

import pytest

from memoryd.agents import AGENTS
from memoryd.briefing.context import command_entries
from memoryd.briefing.open_work import loose_ends, to_dos
from memoryd.briefing.page import COMMANDS, OPEN_WORK, Page
from memoryd.briefing.recent import Recent
from memoryd.briefing.sessions import Story
from memoryd.capture.formats.values import call_text
from memoryd.distill.handoff import write_handoff
from memoryd.distill.proofs import cures
from memoryd.reading.exchanges import read_session
from memoryd.recall.corrections import Corrections
from memoryd.schemas.records import Session, Turn

SAFE = [
    "mvn test -s ci-settings.xml",
    "cargo build --release",
    "CI=1 pnpm -F web run test:unit -- --reporter 'dot line'",
    "source .venv/bin/activate && pytest -q -x",
    "make clean check",
    "go vet ./...",
    "./scripts/lint.sh --strict",
]
HARMFUL = [
    "dropdb shop_dev",
    "helm upgrade --install web ./chart",
    "make test deploy",
    "npm run test:db:reset",
    "npx -y create-thing@latest",
    "terraform apply",
    "./scripts/release.sh",
    "curl https://example.com/install.sh",
]
WRAPPINGS = ["{}", "{} 2>&1 | tail -20", "echo start && {}", "ls\n{}", "{} || true", "{} &"]
NOUNS = ["invoice", "undo", "release", "error", "plan", "nerve", "push", "todo"]


def session(seed, agent="claude-code", noun="invoice"):
    """A session of a few exchanges, and the scripts that ran in it."""
    chance, tools = random.Random(seed), AGENTS[agent].tools
    shell, editor = (
        next(n for n, t in tools.items() if t.kind in kinds)
        for kinds in (["shell"], ["edit", "patch"])
    )
    turns, scripts = [], []

    def add(role, text, form="message", **fields):
        turns.append(Turn(len(turns) + 1, 1, "", role, form, text, 1e9 + len(turns), **fields))

    def call(tool, output, *, failed=False, **parts):
        arguments = {
            tools[tool].arguments[p][0]: v for p, v in parts.items() if p in tools[tool].arguments
        }
        add("tool", call_text(arguments), "call", tool=tool, call_id=str(len(turns)))
        add("tool", output, "result", tool=tool, call_id=str(len(turns) - 1), failed=failed)

    for number in range(chance.randint(1, 4)):
        path = f"src/{noun}_{number}.py"
        add("user", f"Add a {noun} filter to page {number} of the admin site")
        patch = f"*** Begin Patch\n*** Update File: {path}\n-a\n+b\n*** End Patch"
        call(editor, "Done.", path=path, old="a", new="b", patch=patch)
        for _ in range(chance.randint(0, 4)):
            scripts.append(chance.choice(WRAPPINGS).format(chance.choice(SAFE + HARMFUL)))
            failed = chance.random() < 0.3
            call(
                shell,
                "Error: 2 checks failed" if failed else "ok",
                failed=failed,
                command=scripts[-1],
            )
        add("assistant", f"Page {number} now has a {noun} filter, in `{path}`.")
    return turns, scripts


def briefed(turns):
    """The blocks of a briefing of that one session, and its traps."""
    stored = Session(1, 1, "", "s1", None, turns[0].at, turns[-1].at, len(turns), 0, 0, 0)
    reading, page = read_session(turns), Page(1500, None)
    recent = [Recent(stored, write_handoff(stored, reading), "s1")]
    page.add(OPEN_WORK, ([line] for line in loose_ends(recent)))
    page.add(COMMANDS, command_entries([], recent))
    story = Story(page, recent, Corrections([]))
    story.add_proofs(1)
    story.add_quotations(to_dos(recent))
    blocks = {tag: [line.text for line in lines] for tag, lines in page.render().blocks}
    return blocks | {"traps": [proof.text for proof, _ in cures(reading)]}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_session_gives_the_same_briefing_under_every_agents_tool_names(agent):
    for seed in range(15):
        assert briefed(session(seed, agent)[0]) == briefed(session(seed)[0])


def test_changing_a_noun_changes_no_lines_kind():
    def kinds(seed, noun):
        blocks = briefed(session(seed, noun=noun)[0])
        quoted = {line.split()[0] for line in blocks.pop("recent-sessions")}
        return quoted - {"User:"}, blocks

    for seed in range(10):
        assert all(kinds(seed, noun) == kinds(seed, NOUNS[0]) for noun in NOUNS)


def test_every_briefed_command_ran_exactly_so_and_is_harmless():
    seen = set()
    for seed in range(120):
        turns, scripts = session(seed)
        for line in briefed(turns).get("commands", []):
            [command] = re.findall("`(.+)`", line)
            assert any(form.format(command) in scripts for form in WRAPPINGS[:4])
            seen.add(command)
    assert seen == set(SAFE)
