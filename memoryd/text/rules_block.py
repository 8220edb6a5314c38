"""The marked block of a file such as AGENTS.md, in which memoryd keeps a project's rules."""

from collections.abc import Iterable

BEGIN = "<!-- memoryd rules: `memoryd rules --write` replaces this block -->"
END = "<!-- end of memoryd rules -->"


def as_item(rule: str) -> str:
    """One line, which cannot open or close a comment."""
    return "- " + " ".join(rule.split()).replace("<!--", "<!- -").replace("-->", "- ->")


def with_block(text: str, rules: Iterable[str]) -> str:
    """Put the rules in place of the text's block, or after the text if it has none."""
    block = "\n".join([BEGIN, "## Rules", "", *map(as_item, rules), END])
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


def items_in(text: str) -> set[str]:
    block, ended, _ = text.partition(BEGIN)[2].partition(END)
    return {line.strip() for line in block.splitlines()} if ended else set()
