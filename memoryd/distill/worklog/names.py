"""The names that a session uses, each under the file that it belongs to."""

import builtins
from collections import Counter, defaultdict
from collections.abc import Sequence

from memoryd.distill.worklog.ledger import is_file, names_in
from memoryd.distill.worklog.tools import edited_paths
from memoryd.schemas.records import Ledger, Turn

_HEADING = "\nFiles worked on, with the names in them:"
_OTHER_FILES = "Other files"
_LOOSE = "Also mentioned"
_READ_CHARS = 32_000
_LOOSE_SHARE = 0.3

# Any programmer knows these, so they tell nothing of the work.
_STANDARD = frozenset(dir(builtins)) | frozenset(
    """addEventListener appendChild charAt className createElement endsWith existsSync findIndex
    forEach getElementById indexOf innerHTML isArray lastIndexOf localeCompare padEnd padStart
    parseFloat parseInt preventDefault querySelector querySelectorAll readFileSync setInterval
    setTimeout clearTimeout startsWith textContent toFixed toISOString toLowerCase toString
    toUpperCase useCallback useEffect useMemo useRef useState writeFileSync to_string unwrap_or
    is_empty node_modules oldText newText old_string new_string file_path""".split()  # noqa: SIM905
)


def names_by_file(ledger: Ledger, log: str, turns: Sequence[Turn], room: int) -> str:
    """The ledger's heaviest names that the log does not have, in at most `room` characters."""
    shown, homes = names_in(log), _homes(turns, ledger)
    groups: dict[str, list[str]] = {}
    left, loose = room - len(_HEADING), room * _LOOSE_SHARE
    for name in ledger:
        if name in shown or name in _STANDARD or name in groups:
            continue
        home = homes.get(name) or (_OTHER_FILES if is_file(name) else _LOOSE)
        cost = len(name) + 1 + (0 if home in groups else len(home) + 2)
        if cost <= left and (home != _LOOSE or cost <= loose):
            group = groups.setdefault(home, [])
            if name != home:
                group.append(name)
            left -= cost
            if home == _LOOSE:
                loose -= cost
    lines = [
        f"\n{home}: {' '.join(names)}" if names else f"\n{home}"
        for home, names in sorted(
            groups.items(), key=lambda g: (g[0] == _LOOSE, g[0] == _OTHER_FILES)
        )
    ]
    return _HEADING + "".join(lines) if lines else ""


def _homes(turns: Sequence[Turn], ledger: Ledger) -> dict[str, str]:
    """The file in which each name was most often written or read. A file is its own home."""
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    opened: dict[str | None, str] = {}
    for turn in turns:
        if turn.form == "call":
            edited = edited_paths(turn.tool, turn.text)
            line = " ".join(edited) or turn.text[:300].partition("\n")[0]
            files = [name for name in names_in(line) if is_file(name)]
            opened[turn.call_id] = file = files[0] if len(files) == 1 else ""
            weight = 3 * bool(edited)
        else:
            file, weight = opened.pop(turn.call_id, ""), turn.form == "result"
        if file and weight:
            seen[file][file] += weight
            for name in names_in(turn.text[:_READ_CHARS]):
                if name in ledger and not is_file(name):
                    seen[name][file] += weight
    return {name: files.most_common(1)[0][0] for name, files in seen.items()}
