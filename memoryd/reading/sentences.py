"""Cutting text into sentences, counting its words, and shortening it."""

import re

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[a-z]\.[a-zB]\.)(?<!\b[a-z]\.)(?<!\bvs\.)(?<!\.\.\.)"
    r"(?<!^\d\.)(?<![:;.] \d\.)"  # The number of a list's item ends nothing.
    r" +|(?<=[。！？])"
)
_FOLDERS = re.compile(r"(?<![\w:/.~\])>}*-])(?:/[\w.@-]+){2,40}/(?=[\w.@\[\]-]+/[\w.@\[\]-])")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]")
_QUOTATION_MARKS = '"“”'


def sentences(paragraph: str) -> list[str]:
    """Cut a paragraph into sentences. Code and quotations are never cut."""
    found: list[list[str]] = []
    ticks = quotes = 0
    for part in _SENTENCE_END.split(" ".join(paragraph.split())):
        if ticks % 2 or quotes % 2:
            found[-1].append(part)
        elif part.strip():
            found.append([part.strip()])
        ticks += part.count("`")
        quotes += sum(map(part.count, _QUOTATION_MARKS))
    return [" ".join(parts).strip() for parts in found]


def word_count(text: str) -> int:
    """Count words. In a script without spaces, two characters count as one."""
    return len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) // 2)


def shorten(text: str, limit: int) -> str:
    """Put the text on one line, and cut it between words if it is over the limit."""
    text = " ".join(text[: limit * 8].split())
    if len(text) <= limit:
        return text
    space = text.rfind(" ", limit * 3 // 4, limit)
    return text[: space if space > 0 else limit - 1] + "…"


def without_middle(text: str, limit: int) -> str:
    """Put the text on one line, and cut its middle out if it is over the limit."""
    if len(text) <= limit:
        return " ".join(text.split())
    third = (limit - len(" … ")) // 3
    head, tail = text[: 2 * third].split(), text[-third:].split()
    # Half a name would pass for a real one.
    return " ".join([*(head[:-1] or head), "…", *(tail[1:] or tail)])


def without_folders(text: str) -> str:
    """Shorten each deep absolute path to its last folder and file."""
    return _FOLDERS.sub("…/", text) if "/" in text else text
