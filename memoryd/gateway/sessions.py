"""Whether a request is a conversation, whose it is, and where its turns stand among the stored."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from memoryd.capture.formats.values import mapping, prose, string
from memoryd.gateway.routes import Json
from memoryd.gateway.wire import requests
from memoryd.gateway.wire.turns import Said
from memoryd.store.sql import digest
from memoryd.text.quoting import OWN_CALL

_SESSION_HEADERS = (
    *("x-claude-code-session-id", "thread-id", "thread_id", "session-id", "session_id"),
    *("x-session-id", "x-session-affinity"),
)
_CLAUDE_SESSION = re.compile(r'(?:_session_|"session_id": ?")([0-9a-f-]{36})')
_FOLDER_LABELS = ("<cwd>", "orking directory: ")
_FOLDER = re.compile(r"\s{0,8}(?:/|[A-Za-z]:[\\/]|\\\\)[^\n<]{0,1000}")
# How many stored turns with the same text are tried, and how far each is followed.
_CANDIDATES, _LOOKAHEAD = 16, 32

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


class Named(NamedTuple):
    agent: str
    """As its transcript reader has it. Empty for any other client."""
    session: str
    """Empty if the client does not say."""
    parent: str | None


def name_session(headers: Mapping[str, str], body: Json, system: str) -> Named:
    agent = _agent(headers, system)
    session = _first(headers, *_SESSION_HEADERS) or requests.server_conversation(body)
    parent = _first(headers, "x-parent-session-id", "x-codex-parent-thread-id")
    if agent == "claude-code":
        user = string(mapping(body.get("metadata")).get("user_id"))
        if not session and (stated := _CLAUDE_SESSION.search(user)):
            session = stated[1]
        if session and (subagent := _first(headers, "x-claude-code-agent-id")):
            session, parent = subagent, session
    elif agent and not session:  # Other clients may share one cache key among conversations.
        session = string(body.get("prompt_cache_key"))
    if session and parent:
        return Named(agent, f"{parent}/{session}", parent)
    return Named(agent, session, None)


def stated_folder(system: str, history: list[Json]) -> str:
    """The working directory that the client tells the model of."""
    prompts = (prose(entry.get("content")) for entry in requests.opening(history))
    # Only a harness's block counts in a user's message, which may hold any pasted text.
    for text in (system, *(prompt for prompt in prompts if prompt.startswith(("<", "# AGENTS")))):
        for label in _FOLDER_LABELS:
            if (at := text.find(label)) >= 0 and (path := _FOLDER.match(text, at + len(label))):
                return path[0].strip()
    return ""


def _first(headers: Mapping[str, str], *names: str) -> str:
    return next(filter(None, (headers.get(name, "").strip() for name in names)), "")


def _agent(headers: Mapping[str, str], system: str) -> str:
    client = f"{headers.get('originator', '')} {headers.get('user-agent', '')}".lower().lstrip()
    if "x-claude-code-session-id" in headers or client.startswith("claude-cli"):
        return "claude-code"
    if client.startswith(("pi ", "pi/")) or " inside pi, " in system[:500]:
        return "pi"
    return next((name for name in ("opencode", "codex") if name in client), "")


class Place(NamedTuple):
    """A turn's place in a session."""

    order: int
    print: int
    node: int
    """A digest of the turn and the one that it follows."""

    @property
    def source_id(self) -> str:
        return "gateway:" + ":".join(f"{part:x}" for part in self)


class Tree:
    """A session's stored turns. A rewind makes a branch; the turns' ids hold all of it."""

    def __init__(self, source_ids: Iterable[str]) -> None:
        self._nodes: set[int] = set()
        self._by_print: dict[int, list[int]] = defaultdict(list)
        self._newest: Place | None = None
        parts = (each.split(":")[1:] for each in source_ids if each.startswith("gateway:"))
        self.add(sorted(Place(*(int(part, 16) for part in each)) for each in parts))

    def add(self, places: Iterable[Place]) -> None:
        for place in places:
            self._nodes.add(place.node)
            self._by_print[place.print].append(place.node)
            self._newest = place

    def follow(
        self, root: int, history: Sequence[Said], reply: Sequence[Said]
    ) -> tuple[list[tuple[Place, Said]], int]:
        """The turns that are new, and the node of the last turn."""
        turns = [*history, *reply]
        answered = max((n for n, said in enumerate(history) if said.by_model), default=-1)
        order = self._newest.order + 1 if self._newest else 0
        new: list[tuple[Place, Said]] = []
        passed: set[int] = set()
        node = root
        for n, said in enumerate(turns):
            node = _child(node, said)
            if node not in self._nodes:
                # After a cut, old turns follow new ones. What the model has answered was sent
                # before, and so was a prompt that still waits. Anything else is said anew.
                kept = None
                if n <= answered:
                    kept = self._likeliest(turns[n : n + _LOOKAHEAD], passed)
                elif n < len(history) and self._newest and self._newest.print == said.print:
                    kept = None if self._newest.node in passed or root else self._newest.node
                if kept is None:
                    new.append((Place(order + len(new), said.print, node), said))
                else:
                    node = kept
            passed.add(node)
        return new, node

    def _likeliest(self, run: Sequence[Said], passed: set[int]) -> int | None:
        """The stored turn like the first of `run` that most of the rest follow, or the newest."""

        def followers(node: int) -> int:
            for count, said in enumerate(run[1:]):
                if (node := _child(node, said)) not in self._nodes:
                    return count
            return len(run)

        alike = self._by_print.get(run[0].print, [])[: -_CANDIDATES - 1 : -1]
        return max((node for node in alike if node not in passed), key=followers, default=None)


def _child(node: int, said: Said) -> int:
    return digest(f"{node} {said.print}")


def side_reasons(headers: Mapping[str, str], body: Json, history: list[Json]) -> list[str]:
    """Why this is a side request. Empty if it is part of a conversation."""
    agent = _header(headers, "x-memoryd-agent") or _header(headers, "x-lore-agent")
    request_class = _header(headers, "x-claude-code-request-class")
    if agent in SIDE_AGENTS:
        return [f"agent {agent}"]
    system, tools = requests.system_prompt(body, history), requests.tool_count(body, history)
    if not tools and OWN_CALL in system[:_HEAD]:
        return ["memoryd's own call"]
    if agent in MAIN_AGENTS or request_class in MAIN_CLASSES:
        return []
    if request_class == "auxiliary":
        return ["auxiliary class"]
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
    signs = (
        ("few tools", 3, tools <= 2),
        ("few messages", 3, brief),
        ("short system prompt", 2, len(system) < 500),
        ("low token limit", 3, limit is not None and limit <= 300),
        ("side phrase", 2, len(system) < 2000 and bool(_PHRASE.search(system))),
    )
    found = {sign: points for sign, points, holds in signs if holds}
    return list(found) if sum(found.values()) >= SIDE_SCORE else []


def is_aside(headers: Mapping[str, str], history: list[Json]) -> bool:
    """Whether the client itself asks something of the conversation, as when it compacts it."""
    return (
        _header(headers, "x-claude-code-request-class") == "compaction"
        or _header(headers, "x-openai-subagent") == "compact"
        or _header(headers, "x-memoryd-agent") == "compaction"
        or requests.asks_for_compaction(history)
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
