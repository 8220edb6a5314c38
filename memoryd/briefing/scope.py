"""Whom a briefing is for, and as of when."""

from dataclasses import dataclass
from datetime import tzinfo

from memoryd.schemas.records import Ref, Session
from memoryd.schemas.repository import Repository
from memoryd.store.tables.projects import GLOBAL_ID
from memoryd.text.times import end_of_day


@dataclass(frozen=True)
class Scope:
    projects: tuple[int, ...]
    """The project, any repositories that were worked on from its folder, and then `global`."""
    session: Session | None
    budget: int
    when: float
    in_the_past: bool = False
    zone: tzinfo | None = None
    """The reader's. None is this machine's."""
    distillations: int | None = None
    """The most to draw on. With a limit, only the turns that none stands for yet are read."""
    raw_tokens: int = 300_000
    """How much of the session's newest turns to read."""
    within: tuple[int, ...] | None = None
    """The only projects in which to look for the session's subagents."""
    subagent: bool = False
    """A subagent has its own task, and needs only the rules, commands and traps."""
    known: frozenset[Ref] = frozenset()
    """The sources of what the reader has already been given."""
    loaded: frozenset[str] = frozenset()
    """The lines of the files that the reader loads by itself."""
    unsaid: frozenset[int] = frozenset()
    """The memories that came from files which no longer say them."""
    repository: Repository | None = None
    """The reader's checkout of the project, as it is now."""
    holder: int | None = None
    """The project that has this one as a submodule, and whose rules hold here too."""
    doubts: tuple[str, ...] = ()
    """What to say of other projects that may be the same as this one."""
    resumed: int | None = None
    """The reader's own session, whose past it can see."""
    request: str = ""
    """What is asked of the reader, after the briefing and within its budget."""

    @property
    def worked_on(self) -> tuple[int, ...]:
        """The projects whose sessions are told."""
        return tuple(p for p in self.projects if p != GLOBAL_ID) or self.projects

    @property
    def own(self) -> int | None:
        """The id of the reader's session, if it has a past."""
        return self.session.id if self.session else self.resumed

    @property
    def end_of_day(self) -> float:
        """Ages are counted to here, so that the same store and day give the same bytes."""
        return end_of_day(self.when, self.zone)

    @property
    def until(self) -> float:
        return self.end_of_day if self.in_the_past else float("inf")
