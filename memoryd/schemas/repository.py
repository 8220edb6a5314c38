"""A repository as it is now. `memoryd.git.state` reads it, on the machine that has it."""

from typing import Literal

from pydantic import Field

from memoryd.schemas.model import Model
from memoryd.schemas.values import Text

# merged: into the current branch, or a trunk such as main. open: it has work that is not here.
# exists: which of those two is not known. elsewhere: deleted, and its work is on another branch.
# abandoned: deleted, and its work is on none.
Fate = Literal["merged", "open", "exists", "elsewhere", "abandoned"]


class Commit(Model):
    id: Text
    at: float
    author: Text
    subject: Text


class Holder(Model):
    root: Text
    origin: Text | None = None


class Repository(Model):
    """Paths are from its top, and times in seconds. A field is left out if git did not tell."""

    root: Text
    holder: Holder | None = None
    """The repository of which this one is a submodule."""
    branch: Text | None = None
    branches: dict[Text, Fate] | None = None
    """Every branch that exists, here or on a remote, and the deleted ones whose fate is known."""
    commits: tuple[Commit, ...] = ()
    """The newest of the current branch, newest first."""
    unpushed: tuple[Text, ...] | None = None
    """The ids of those that no remote is known to have. Left out if there is no remote."""
    uncommitted: tuple[Text, ...] | None = None
    """The files that differ from the last commit. A new folder stands for all that is in it."""
    changed: dict[Text, float] = Field(default={})
    """When the newest commits last changed each file."""
    changed_since: float | None = None
    """How far back `changed` goes."""
    moved: dict[Text, Text | None] = Field(default={})
    """Where each file that they renamed is now, or null for one that they deleted."""
    parts: tuple[Text, ...] = ()
    """The folders that are packages of their own."""
