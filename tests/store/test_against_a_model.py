"""Any order of changes leaves the store as it leaves two dictionaries."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from itertools import count

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from memoryd.schemas.errors import InvalidInputError
from tests.support.service import serve, turn

PROJECTS = ("shop", "blog", "docs")
projects = st.sampled_from(PROJECTS)
choices = st.integers(0, 20)


@dataclass
class Note:
    project: str
    text: str
    superseded_by: str | None = None


def pick(things, choice):
    return list(things)[choice % len(things)]


class Machine(RuleBasedStateMachine):
    """`url` is that of an empty store."""

    def __init__(self, home, url):
        super().__init__()
        self.home, self.url = home, url
        self.loop, self.stack = asyncio.Runner(), AsyncExitStack()
        self.names = {name: name for name in PROJECTS}  # What each is called since the merges.
        self.sent = []  # Every turn, forgotten or not.
        self.turns = {}  # The text of each that is stored, and the project that it was sent to.
        self.notes = {}
        self.numbers = count()
        self.reopen()

    def teardown(self):
        with self.loop:
            self.loop.run(self.stack.aclose())

    def call(self, operation, **fields):
        return self.loop.run(self.app.call(operation, **fields))

    def rows(self, kind):
        return self.loop.run(self.app.rows(kind))

    def note(self, project, **fields):
        n = next(self.numbers)
        text = f"The worker job_{n} listens on port {7000 + n}"
        reply = self.call("remember", text=text, project=project, **fields)
        assert reply.outcome == "stored"
        assert reply.id not in self.notes
        self.notes[reply.id] = Note(project, text)
        return reply.id

    @rule()
    def reopen(self):
        self.loop.run(self.stack.aclose())
        opening = serve(self.home, mode="write", store={"url": self.url})
        self.app = self.loop.run(self.stack.enter_async_context(opening))

    @rule(project=projects, session=st.sampled_from("ab"), size=st.integers(1, 3))
    def add(self, project, session, size):
        numbers = [next(self.numbers) for _ in range(size)]
        turns = [turn(n, f"step_{n} ran", project=project, session=session) for n in numbers]
        assert self.call("add_turns", turns=turns).stored == size
        self.sent += turns
        self.turns |= {new["text"]: project for new in turns}

    @precondition(lambda self: self.sent)
    @rule()
    def add_again(self):
        added = self.call("add_turns", turns=self.sent)
        assert (added.stored, added.skipped) == (0, len(self.sent))

    @rule(project=projects)
    def remember(self, project):
        self.note(project)

    @precondition(lambda self: self.notes)
    @rule(choice=choices)
    def replace(self, choice):
        old_id, old = pick(self.notes.items(), choice)
        if old.superseded_by:
            with pytest.raises(InvalidInputError, match="already replaced"):
                self.note(old.project, replaces=old_id)
        else:
            old.superseded_by = self.note(old.project, replaces=old_id)

    @precondition(lambda self: self.notes)
    @rule(choice=choices)
    def forget_memory(self, choice):
        gone = pick(self.notes, choice)
        assert self.call("forget", id=gone).ids == [gone]
        successor = self.notes.pop(gone).superseded_by
        for note in self.notes.values():
            if note.superseded_by == gone:
                note.superseded_by = successor

    @precondition(lambda self: self.turns)
    @rule(choice=choices)
    def forget_turn(self, choice):
        row = pick(self.rows("turn"), choice)
        self.call("forget", id=row["id"])
        del self.turns[row["text"]]

    def in_use(self):
        used = {*self.turns.values(), *(note.project for note in self.notes.values())}
        return sorted({self.names[project] for project in used})

    @precondition(lambda self: len(self.in_use()) > 1)
    @rule(choice=choices)
    def merge_projects(self, choice):
        project, into = pick(self.in_use(), choice), pick(self.in_use(), choice + 1)
        self.call("merge_projects", project=project, into=into)
        self.names = {old: into if now == project else now for old, now in self.names.items()}

    @precondition(lambda self: self.notes)
    @rule(choice=choices)
    def recall(self, choice):
        note_id, note = pick(self.notes.items(), choice)
        hits = self.call("recall", query=note.text, project=note.project, kinds=["memory"]).hits
        current = {n for n, other in self.notes.items() if not other.superseded_by}
        assert {hit.id for hit in hits} <= current
        assert {hit.project for hit in hits} <= {self.names[note.project]}
        assert note.superseded_by or note_id in [hit.id for hit in hits]

    @invariant()
    def holds_what_the_model_holds(self):
        assert [(row["text"], row["project"]) for row in self.rows("turn")] == [
            (text, self.names[project]) for text, project in self.turns.items()
        ]
        assert {
            row["id"]: Note(row["project"], row["text"], row["superseded_by"])
            for row in self.rows("memory")
        } == {
            note_id: Note(self.names[note.project], note.text, note.superseded_by)
            for note_id, note in self.notes.items()
        }


@pytest.fixture
def new_store_url(each_store, tmp_path_factory, request):
    """Gives the URL of an empty store at each call."""
    if each_store == "postgres":
        return request.getfixturevalue("new_database")
    return lambda: f"sqlite://{tmp_path_factory.mktemp('store')}/memory.db"


def test_the_store_agrees_with_a_simple_model(tmp_path, each_store, new_store_url):
    run_state_machine_as_test(
        lambda: Machine(tmp_path, new_store_url()),
        settings=settings(
            derandomize=True,
            database=None,
            deadline=None,
            max_examples=6 if each_store == "sqlite" else 3,
            stateful_step_count=30,
            suppress_health_check=list(HealthCheck),
        ),
    )
