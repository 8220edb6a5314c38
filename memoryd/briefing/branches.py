"""Whether the work of a session's branch is in the reader's checkout."""

from collections.abc import Sequence
from datetime import tzinfo
from functools import cache
from typing import Literal

from memoryd.briefing.files import from_top, is_uncommitted
from memoryd.briefing.recent import Recent
from memoryd.schemas.records import Proof
from memoryd.schemas.repository import Fate, Repository
from memoryd.text.times import day

# Beside git's fates, of a branch that is gone: its edits are not here either, or nobody can tell.
# One that is "away" was worked on by another machine, and may never have been pushed or fetched.
Standing = Fate | Literal["missing", "unknown", "away"]

MOST_LINES = 3
# A deleted branch is mentioned only while it is among this many of the latest sessions.
LATEST_SESSIONS = 3
_SAID: dict[Standing, str] = {
    "open": "is not merged here",
    "elsewhere": "is gone, and its work is on another branch",
    "abandoned": "was deleted unmerged, so its work is left out",
    "missing": "is gone, and its edits are not in this checkout, so its work is left out",
    "unknown": "is gone, and git cannot tell whether it was merged",
    "away": "was used on another machine, and is not in this checkout",
}


class Branches:
    def __init__(self, git: Repository, recent: Sequence[Recent]) -> None:
        """`recent` is newest first."""
        self._git, self._recent = git, recent
        self._of_forgotten = cache(self._judge_by_sessions)
        # A branch may have gone on since the session's work was merged.
        self.merged_sessions = {
            each.session.id
            for each in recent
            if any(map(self._has_commit, each.handoff.proved("commit")[-1:]))
        }

    def standing(self, branch: str | None, session_id: int | None) -> Standing:
        known = self._git.branches
        if known is None or not branch or branch == "HEAD" or session_id in self.merged_sessions:
            return "merged"
        return known.get(branch) or self._of_forgotten(branch)

    def is_here(self, branch: str | None, session_id: int | None) -> bool:
        return self.standing(branch, session_id) in ("merged", "exists", "unknown", "away")

    def not_here(self) -> set[str]:
        """The branches whose work is not in the checkout."""
        names = [*(self._git.branches or ()), *(each.handoff.branch for each in self._recent)]
        return {name for name in names if name and not self.is_here(name, None)}

    def told(self, zone: tzinfo | None) -> list[str]:
        """A sentence on each other branch that was lately worked on."""
        lines: dict[str, str] = {}
        for age, recent in enumerate(self._recent):
            handoff, branch = recent.handoff, recent.handoff.branch or ""
            if (standing := self.standing(branch, recent.session.id)) not in _SAID:
                continue
            text = f"Branch {branch} {_SAID[standing]}."
            if standing in ("open", "elsewhere"):
                last = f"Its last session is {recent.short_id}, of {day(handoff.ended_at, zone)}"
                title = f': "{handoff.title}"' if handoff.title else "."
                lines.setdefault(branch, f"{text} {last}{title}")
            elif age < LATEST_SESSIONS and handoff.files:
                lines.setdefault(branch, text)
        return list(lines.values())[:MOST_LINES]

    def lacks_edits(self, recent: Recent) -> bool:
        """Whether a session edited files on another machine, and none of that has arrived."""
        is_away = recent.session.ran_elsewhere and recent.session.id not in self.merged_sessions
        return is_away and self._left_no_trace(recent)

    def _judge_by_sessions(self, branch: str) -> Standing:
        """For a branch of which git has no record, such as a removed worktree's."""
        sessions = [each for each in self._recent if each.handoff.branch == branch]
        commits = [commit for each in sessions for commit in each.handoff.proved("commit")]
        if branch == self._git.branch or any(self._has_commit(c, loosely=True) for c in commits):
            return "merged"
        if any(each.session.ran_elsewhere for each in sessions):
            return "away"
        edited = [each for each in sessions if each.handoff.files]
        return "missing" if edited and all(map(self._left_no_trace, edited)) else "unknown"

    def _has_commit(self, made: Proof, *, loosely: bool = False) -> bool:
        """A rebase or a squash may keep the subject, but one such as "WIP" proves nothing."""
        short_id, _, subject = made.text.partition(" ")
        by_subject = loosely and len(subject.split()) > 2
        return any(
            commit.id.startswith(short_id) or (by_subject and commit.subject.startswith(subject))
            for commit in self._git.commits
        )

    def _left_no_trace(self, recent: Recent) -> bool:
        """Whether it is certain that none of a session's files has changed here since it began."""
        git, began = self._git, recent.session.started_at
        if git.uncommitted is None or git.changed_since is None or git.changed_since > began:
            return False
        files = from_top(git, recent.session, recent.handoff.files)
        # In another clone, the session may have run in any subfolder.
        endings = tuple(f"/{file}" for file in files)
        since = [*git.uncommitted, *(path for path, at in git.changed.items() if at >= began)]
        changed = any(f"/{path}".endswith(endings) for path in since)
        return bool(files) and not changed and not any(is_uncommitted(git, f) for f in files)
