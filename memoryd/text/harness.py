"""Remove what an agent's harness wrote into a turn, so that it is never taken for a person's."""

import re
from functools import cache

from memoryd.agents import AGENTS, CLAUDE_CODE
from memoryd.text.private import without_private
from memoryd.text.rules_block import without_block

# What a terminal would act on and not show: colours and cursor moves, links and titles, charsets.
# Libraries either leave links in, or take the text that follows a stray escape character too.
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,60}[ -/]{0,4}[@-~]"
    r"|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-9A-Z]|[78=>M])"
)
_REMINDER = re.compile(r"<(system-reminder|hook_context)>")
_CITATION = re.compile(r"<(oai-mem-citation)>")  # Codex hides it from the user.
# An inlined image or file. It is no text, and would be indexed as thousands of words.
_INLINE_DATA = re.compile(r"(?<=;base64,)(?:[A-Za-z0-9+/]|\\/){200,}+={0,2}")
_OWN_BLOCK = re.compile(r"<(memoryd)(?:\s[^<>]{0,500})?>")
# What stands between two tags that are only named: "<a> and </a>", "<a>...</a>".
_STAND_IN = re.compile(r" (?:\w{1,10} ){1,3}|[ .…*?()]{1,10}|\{\w{0,30}\}")
_FENCE = re.compile(r"^ {0,3}```[^`\n]*\n.*?(?:^ {0,3}```|(?P<open>\Z))", re.MULTILINE | re.DOTALL)

_NOTICE = re.compile(
    r"""^(?: Caveat:\ The\ messages\ below\ were\ generated\ by\ the\ user\ while\ running.*
    | \[Request\ interrupted\ by\ user[^\]\n]{0,40}\]
    | \#\ AGENTS\.md\ instructions(?:\ for\ .*|$)
    | (?:Read\ the\ output\ file\ to\ retrieve\ the\ result|Full\ transcript\ available\ at):\ \S+$
    | \[Image:\ (?:source:|original\ \d).*\]$
    )\n?""",
    re.VERBOSE | re.MULTILINE,
)
_ASSISTANT_FILLERS = {"No response requested.", "(no content)"}
_IDE_CONTEXT = ("# Context from my IDE setup", "# Files mentioned by the user")
_IDE_REQUEST = "## My request for Codex:"
_REFERENCED_FILES = "--- Content from referenced files ---"


def strip_harness(text: str, role: str, agent: str | None = None) -> str:
    """Return what the speaker really said, or "" if that is nothing.

    Colour codes, inlined data, recalled memory and `<private>` passages go whatever the role.
    Naming the `agent` keeps what a person typed there, though another agent writes the like.
    """
    plain = _ESCAPE.sub("", text) if "\x1b" in text else text
    plain = _INLINE_DATA.sub("…", plain) if ";base64," in plain else plain
    kept = without_block(_without_blocks(plain, _OWN_BLOCK))
    if role == "user":
        kept = _users_words(kept, agent if agent in AGENTS else None)
    elif role == "tool":
        kept = _without_blocks(kept, _REMINDER)
    elif kept.strip() in _ASSISTANT_FILLERS:
        return ""
    else:
        kept = _without_blocks(kept, _CITATION)
    kept = without_private(kept, typed=role != "tool")
    if kept == text:
        return text if text.strip() else ""
    # The indentation of a tool's first line is part of its output.
    return kept.rstrip().lstrip("\r\n") if role == "tool" else kept.strip()


@cache
def _marks(name: str | None) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """How a harness's block opens in a user's turn, and how a turn opens that is all its own."""
    # Other agents run Claude Code's hooks and plugins, and take over its sessions.
    agents = [AGENTS[name], CLAUDE_CODE] if name else AGENTS.values()
    tags = "|".join(tag for agent in agents for tag in agent.harness_tags)
    openings = "|".join(opening for agent in agents for opening in agent.harness_openings)
    return re.compile(rf"<({tags})(?:\s[^<>]{{0,500}})?>"), re.compile(openings)


def _users_words(text: str, agent: str | None) -> str:
    block, whole_turn = _marks(agent)
    text = _NOTICE.sub("", _without_blocks(text, block))
    opening = text.strip()
    if whole_turn.match(opening):
        return ""
    if opening.startswith(_IDE_CONTEXT):
        return text.partition(_IDE_REQUEST)[2]
    return text.partition("\n" + _REFERENCED_FILES)[0]


def _without_blocks(text: str, opening: re.Pattern[str]) -> str:
    """Cut each closed block, except those that the text only talks about."""
    if not opening.search(text):
        return text
    pieces: list[str] = []
    done = position = 0
    closes: dict[str, int] = {}  # Remembered, or many openings would each search to the end.
    fence = _FENCE.search(text)
    while match := opening.search(text, position):
        position, tag = match.end(), match[1]
        while fence and (fence.end() <= match.start() or fence.start() < done):
            fence = _FENCE.search(text, done if fence.start() < done else fence.end())
        fenced = fence and fence.start() < match.start() and fence["open"] is None
        if _quoted(match) or (fenced and tag != "memoryd"):
            continue
        close = closes.get(tag, 0)
        if 0 <= close < position:
            close = closes[tag] = text.find(f"</{tag}>", position)
        if close >= 0 and not _mentioned(match, done, close):
            pieces.append(text[done : match.start()])
            if tag == "command-args":
                pieces.append(text[position:close])
            done = position = close + len(f"</{tag}>")
    return "".join([*pieces, text[done:]])


def _quoted(tag: re.Match[str]) -> bool:
    """Whether a tag stands alone in quotes, or opens a code span."""
    before = tag.string[max(0, tag.start() - 2) : tag.start()]
    after = tag.string[tag.end() : tag.end() + 1]
    if before[-1:] == "`":
        return after == "`" or not before[:-1].strip(" \n(")
    return after in ('"', "'") and before[-1:] == after


def _mentioned(tag: re.Match[str], done: int, close: int) -> bool:
    """Whether a tag inside a line is part of its sentence or its code."""
    text = tag.string
    before = text[max(done, tag.start() - 40) : tag.start()].rpartition("\n")[2]
    if not before.strip():
        return False
    if text.find(f"<{tag[1]}", tag.end(), close) >= 0:
        return True  # The closing tag belongs to a later block.
    # Recalled memory also comes back inside JSON strings, so quotes do not excuse it.
    in_string = before[-1] in "\"'" and tag[1] != "memoryd"
    return in_string or bool(_STAND_IN.fullmatch(text, tag.end(), close))
