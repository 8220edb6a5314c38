"""Telling a conversation from the calls that a client makes for itself, such as for a title."""

import re
from collections.abc import Mapping
from itertools import islice

from memoryd.gateway.request import Json
from memoryd.gateway.wire import requests

SIDE_AGENTS = ("title", "summary", "summarize", "categorize", "label", "classify")
MAIN_AGENTS = ("coder", "code", "build", "plan")
MAIN_CLASSES = ("main", "subagent", "workflow", "compaction")
SIDE_SCORE = 8

_PHRASE = re.compile(
    r"\b(?:titles?|summar(?:y|ies|i[sz]\w+)|label\w*|categori[sz]\w+|classif\w+)\b", re.IGNORECASE
)
_NAMING = re.compile(
    r"\btitle generator\b|\bnam(?:e|ing) (?:an?|this|the) (?:\w+ )?session\b"
    r"|\b(?:generat|writ|creat)\w+ an? (?:[\w,-]+ ){0,4}?title\b",
    re.IGNORECASE,
)
_PROBES = ("Warmup", "count", "foo", "quota")
# A client's own questions about the whole conversation.
_ASIDE = re.compile(
    r"""Your\ task\ is\ to\ create\ a\ detailed\ summary\ of\ (?:the|this)
    | CRITICAL:\ Respond\ with\ TEXT\ ONLY
    | \[SUGGESTION\ MODE
    | You\ are\ performing\ a\ CONTEXT\ CHECKPOINT\ COMPACTION
    | Provide\ a\ detailed\ (?:but\ concise\ )?summary\ of\ our\ conversation\ above
    | Provide\ a\ detailed\ prompt\ for\ continuing\ our\ conversation""",
    re.VERBOSE,
)
_HEAD = 2000  # How much of a prompt is searched.


def side_reasons(headers: Mapping[str, str], body: Json, history: list[Json]) -> list[str]:
    """Why this is a side request. Empty if it is part of a conversation."""
    agent = _header(headers, "x-memoryd-agent") or _header(headers, "x-lore-agent")
    request_class = _header(headers, "x-claude-code-request-class")
    if agent in SIDE_AGENTS:
        return [f"agent {agent}"]
    if agent in MAIN_AGENTS or request_class in MAIN_CLASSES:
        return []
    if request_class == "auxiliary":
        return ["auxiliary class"]
    system, tools = requests.system_prompt(body, history), requests.tool_count(body, history)
    first = list(islice(requests.dialogue(history), 3))
    # With the history on the server, a long conversation sends one message.
    brief = len(first) <= 2 and not requests.previous_response(body)
    if _is_probe(history, brief=brief):
        return ["warm-up or probe"]
    if brief and not tools and _asks_for_title(body, system):
        return ["title call"]
    if brief and not tools and system.startswith("You are a context summarization assistant"):
        return ["summary call"]
    limit = requests.token_limit(body)
    signs = {
        "few tools": 3 * (tools <= 2),
        "few messages": 3 * brief,
        "short system prompt": 2 * (len(system) < 500),
        "low token limit": 3 * (limit is not None and limit <= 300),
        "side phrase": 2 * (len(system) < 2000 and bool(_PHRASE.search(system))),
    }
    found = [sign for sign, points in signs.items() if points]
    return found if sum(signs.values()) >= SIDE_SCORE else []


def is_aside(headers: Mapping[str, str], history: list[Json]) -> bool:
    """Whether the client itself asks something of the conversation, as when it compacts it."""
    return (
        _header(headers, "x-claude-code-request-class") == "compaction"
        or _header(headers, "x-openai-subagent") == "compact"
        or _header(headers, "x-memoryd-agent") == "compaction"
        or bool(_ASIDE.match(requests.last_prompt(history)))
    )


def _header(headers: Mapping[str, str], name: str) -> str:
    return headers.get(name, "").strip().lower()


def _is_probe(history: list[Json], *, brief: bool) -> bool:
    prompts = (text for entry in history for text in requests.user_texts(entry))
    first = next(prompts, "")
    # A model may answer a warm-up with tool calls, so it lasts until there is a real prompt.
    return first in (_PROBES if brief else _PROBES[:1]) and next(prompts, None) is None


def _asks_for_title(body: Json, system: str) -> bool:
    fields = requests.output_fields(body)
    return ("title" in fields and len(fields) <= 2) or bool(_NAMING.search(system, 0, _HEAD))
