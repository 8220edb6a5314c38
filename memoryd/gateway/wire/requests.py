"""The parts of a request. Nothing here reads more of a long history than it needs."""

from collections.abc import Iterator
from itertools import takewhile

from memoryd.capture.formats.values import blocks, mapping, mappings, prose, string
from memoryd.gateway.routes import Api, Json

_OPERATORS = ("system", "developer")
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def entries(api: Api, body: Json) -> list[Json]:
    """The history's messages or items."""
    history = body.get("input" if api == "responses" else "messages")
    return [{"role": "user", "content": history}] if isinstance(history, str) else mappings(history)


def dialogue(history: list[Json]) -> Iterator[Json]:
    return (entry for entry in history if not is_instruction(entry))


def opening(history: list[Json]) -> list[Json]:
    """All that comes before the model first speaks."""
    return list(takewhile(lambda e: is_instruction(e) or e.get("role") == "user", history))


def system_prompt(body: Json, history: list[Json]) -> str:
    parts = [body.get("system"), body.get("instructions")]
    parts += [entry.get("content") for entry in opening(history) if is_instruction(entry)]
    return "\n".join(filter(None, map(prose, parts)))


def tool_count(body: Json, history: list[Json]) -> int:
    """Codex lists its tools inside `input`, and may group them in namespaces."""
    lists = [body.get("tools"), body.get("functions"), *(e.get("tools") for e in opening(history))]
    return sum(len(mappings(tool.get("tools"))) or 1 for each in lists for tool in mappings(each))


def token_limit(body: Json) -> int | None:
    return next((body[name] for name in _TOKEN_LIMITS if isinstance(body.get(name), int)), None)


def user_texts(entry: Json) -> list[str]:
    """The text blocks of a user's message, without the reminders that a harness adds."""
    content = entry.get("content") if entry.get("role") == "user" else None
    texts = (string(block.get("text")).strip() for block in blocks(content))
    return [text for text in texts if text and not text.startswith("<system-reminder>")]


def last_prompt(history: list[Json]) -> str:
    """The text that the request ends with, if that is in the user's name."""
    for entry in dialogue(history[::-1]):
        if entry.get("role") != "user":
            break
        if texts := user_texts(entry):
            return texts[-1]
    return ""


def asks_for_compaction(history: list[Json]) -> bool:
    """Whether it ends with the item by which Codex has the provider compact the history."""
    return bool(history) and history[-1].get("type") == "compaction_trigger"


def output_fields(body: Json) -> set[str]:
    """The fields of the JSON object that the reply must be, if there is a schema."""
    formats = (
        mapping(body.get("output_config")).get("format"),
        body.get("output_format"),
        mapping(body.get("text")).get("format"),
        mapping(body.get("response_format")).get("json_schema"),
    )
    schemas = (mapping(mapping(each).get("schema")) for each in formats)
    return {name for schema in schemas for name in mapping(schema.get("properties"))}


def previous_response(body: Json) -> str:
    return string(body.get("previous_response_id"))


def is_stored(api: Api, body: Json) -> bool:
    """Whether the provider keeps the response, so that a later request may name it."""
    return api == "responses" and body.get("store") is not False


def server_conversation(body: Json) -> str:
    named = body.get("conversation")
    return string(named) or string(mapping(named).get("id"))


def is_instruction(entry: Json) -> bool:
    return entry.get("role") in _OPERATORS or entry.get("type") == "additional_tools"
