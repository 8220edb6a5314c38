"""What became of a repository's branches: merged, still open, or deleted unmerged.

A squash or a rebase leaves no trace of the branch in the history. So a branch counts as merged
when the lines that it wrote were also written here, after the two parted.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from memoryd.git.running import PLAIN_DIFF, Git, UnansweredError, literal

MOST_JUDGED = 20
_REFLOG_ENTRIES = 1000
_MOST_COMMITS = 300
_MOST_FILES = 100
# Between these shares of a deleted branch's lines, its fate is not known.
_MERGED_SHARE, _ABANDONED_SHARE = 0.7, 0.3
_TRUNKS = ("main", "master", "trunk", "develop")
_PATCH = (*PLAIN_DIFF, "--patch", "--unified=0", "--no-renames", "--no-prefix", "--full-index")
_SWITCH = re.compile(r"checkout: moving from (\S+) to \S+")
_HASH = re.compile(r"[0-9a-f]{40,64}")


def fates(
    git: Git, current: str | None, recent: Collection[str], wanted: Collection[str] | None
) -> Iterator[tuple[str, str]]:
    """Each branch's name and fate. A later word on a branch replaces an earlier one.

    Every branch that exists comes first, so that what is known by the deadline can be used.
    `recent` holds the newest commits of HEAD.
    """
    fields = "--format=%(refname) %(objectname) %(symref) %(if)%(worktreepath)%(then)used%(end)"
    refs = git.lines("for-each-ref", "--sort=-committerdate", fields, "refs/heads", "refs/remotes")
    local, remote, in_use, trunks = dict[str, str](), dict[str, str](), set(), {current, *_TRUNKS}
    for ref, tip, target, used in (line.split(" ") for line in refs):
        if target:  # A remote's default branch.
            trunks.add(_name(target))
        else:
            (local if ref.startswith("refs/heads/") else remote).setdefault(_name(ref), tip)
        if used:
            in_use.add(_name(ref))
    live = remote | local
    yield from {name: "merged" if name in trunks else "exists" for name in live}.items()

    left = _left_behind(git, "HEAD")
    if len(in_use) > 1:  # Each worktree has a reflog of its own, and most happens in the first.
        with suppress(UnansweredError):
            first = _left_behind(git, "main-worktree/HEAD")
            left |= {name: tip for name, tip in first.items() if not left.get(name)}
    names = [name for name in dict.fromkeys([*left, *local, *remote]) if name not in trunks]
    names = [name for name in names if wanted is None or name in wanted]
    for name in names[:MOST_JUDGED]:
        with suppress(UnansweredError):  # Such as for a branch with a history of its own.
            if name in in_use and len(git.lines("reflog", "show", f"refs/heads/{name}", "--")) == 1:
                yield name, "open"  # Another worktree has begun it, and has not committed yet.
            elif name in live:
                merged = live[name] in recent or _share(git, live[name], "HEAD") >= _MERGED_SHARE
                yield name, "merged" if merged else "open"
            elif left[name] and (fate := _fate_of_deleted(git, left[name], recent)):
                yield name, fate


def _name(ref: str) -> str:
    return ref.split("/", 2 if ref.startswith("refs/heads/") else 3)[-1]


def _left_behind(git: Git, head: str) -> dict[str, str]:
    """The branches that a working tree has left, latest first, each with its tip at the time.

    The tip is empty if nothing was committed on the branch there.
    """
    entries = git.lines("reflog", "show", f"-{_REFLOG_ENTRIES}", "--format=%H %gs", head, "--")
    tips: dict[str, str] = {}
    tip, committed = "", False
    for commit, _, action in (entry.partition(" ") for entry in reversed(entries)):
        if switch := _SWITCH.fullmatch(action):
            earlier = tips.pop(switch[1], "")
            tips[switch[1]] = tip if committed or earlier else ""
        tip, committed = commit, not switch and (committed or action.startswith("commit"))
    return {name: tips[name] for name in reversed(tips) if not _HASH.fullmatch(name)}


def _fate_of_deleted(git: Git, tip: str, recent: Collection[str]) -> str | None:
    if tip in recent or _share(git, tip, "HEAD") >= _MERGED_SHARE:
        return "merged"
    share = _share(git, tip, "HEAD", "--branches", "--remotes")
    if share >= _MERGED_SHARE:
        return "elsewhere"
    return "abandoned" if share <= _ABANDONED_SHARE else None


def _share(git: Git, tip: str, *targets: str) -> float:
    """How much of what a branch changed since it parted from HEAD the targets changed too."""
    base = git.run("merge-base", "HEAD", tip).strip()
    if base == tip:
        return 1.0
    changes = _changes(git.run("diff-tree", "-r", *_PATCH, base, tip))
    files = sorted({file for file, _ in changes})[:_MOST_FILES]
    changes = {change for change in changes if change[0] in files}
    # Two rival branches remove the same lines, so only what a branch added tells them apart.
    if not (telling := {change for change in changes if change[1][0] == "+"} or changes):
        raise UnansweredError
    since = ("log", "--format=", "--full-history", f"-{_MOST_COMMITS}", *_PATCH, f"^{base}")
    landed = git.run(*since, *targets, "--", *map(literal, files))
    return len(telling & _changes(landed)) / len(telling)


def _changes(patch: str) -> set[tuple[str, str]]:
    """Each file with each line that was added to it or removed, without those of mere brackets."""
    found = set()
    for part in f"\n{patch}".split("\ndiff --git ")[1:]:
        head, _, body = part.partition("\n@@")
        names = head.partition("\n")[0]
        file = names[: len(names) // 2]  # With no prefix and no renames, it is named twice.
        if not body and (blob := re.search(r"^index \w+\.\.(\w+)", head, re.MULTILINE)):
            found.add((file, f"+{blob[1]}"))  # It is binary, or empty.
        for line in body.split("\n"):
            if line.startswith(("+", "-")) and any(map(str.isalnum, line)):
                found.add((file, line[0] + "".join(line[1:].split())))
    return found
