"""The marked block of a file such as AGENTS.md, in which memoryd keeps a project's rules."""

from collections.abc import Iterable

BEGIN = "<!-- memoryd rules: `memoryd rules --write` replaces this block -->"
END = "<!-- end of memoryd rules -->"
HEADING = "## Rules"
_CONFLICT_MARKS = tuple(mark * 7 for mark in "<|=>")


def as_item(rule: str) -> str:
    """One line, which cannot open or close a comment."""
    return "- " + " ".join(rule.split()).replace("<!--", "<!- -").replace("-->", "- ->")


def as_rule(item: str) -> str:
    return item.removeprefix("- ").replace("<!- -", "<!--").replace("- ->", "-->")


def lines_in(text: str) -> list[str]:
    """What the text's block holds, but for its heading and the marks of a conflict in git."""
    block, ended, _ = text.partition(BEGIN)[2].partition(END)
    lines = map(str.rstrip, block.splitlines() if ended else [])
    return [
        f"- {line[2:]}" if line.startswith(("* ", "+ ")) else line  # As a formatter may leave it.
        for line in lines
        if line not in ("", HEADING) and not line.startswith(_CONFLICT_MARKS)
    ]


def is_cut_short(text: str) -> bool:
    return BEGIN in text and END not in text.partition(BEGIN)[2]


def with_block(text: str, lines: Iterable[str]) -> str:
    """Put the lines in place of the text's block, or after the text if it has none."""
    block = "\n".join([BEGIN, HEADING, "", *lines, END])
    before, begun, rest = text.partition(BEGIN)
    if not begun:
        return (text.rstrip("\n") + "\n\n" if text.strip() else "") + block + "\n"
    _, ended, after = rest.partition(END)
    if not ended:
        raise ValueError(f"its block of rules has lost its last line, {END}")
    return before + block + after


def without_block(text: str) -> str:
    first, *rest = text.split(BEGIN)
    return first + "".join(part.partition(END)[2] if END in part else BEGIN + part for part in rest)
