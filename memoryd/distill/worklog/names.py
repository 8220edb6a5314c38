"""The names that a session uses, each under the file that it belongs to."""

import builtins
from collections import Counter, defaultdict
from collections.abc import Sequence

from memoryd.distill.worklog.ledger import is_file, names_in
from memoryd.reading.exchanges import Reading
from memoryd.schemas.records import Ledger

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
    is_empty node_modules""".split()  # noqa: SIM905
)


def names_by_file(ledger: Ledger, log: str, readings: Sequence[Reading], room: int) -> str:
    """The ledger's heaviest names that the log does not have, in at most `room` characters."""
    shown, homes = names_in(log), _homes(readings, ledger)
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


def _homes(readings: Sequence[Reading], ledger: Ledger) -> dict[str, str]:
    """The file in which each name was most often written or read. A file is its own home."""
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for action in (action for reading in readings for action in reading.actions):
        call = action.call
        files = list(filter(is_file, names_in(" ".join(call.paths) or call.subject[:300])))
        if len(files) != 1:
            continue
        for turn, weight in ((call.turn, 3 * call.edits), (action.result, 1)):
            if turn and weight:
                names = names_in(turn.text[:_READ_CHARS]) & ledger.keys()
                for name in (*files, *(name for name in names if not is_file(name))):
                    seen[name][files[0]] += weight
    return {name: files.most_common(1)[0][0] for name, files in seen.items()}
