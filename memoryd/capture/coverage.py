"""Noticing that a reader passed over most of a file, as it does once a format has changed."""

from pathlib import Path

# Keys, and types of record or block, that hold no conversation or only repeat it.
_ASIDE = frozenset(
    {
        *("thinking", "thoughts", "reasoning", "redacted_thinking", "image"),
        *("system", "developer", "session_meta", "turn_context", "instructions", "attachment"),
        *("event_msg", "progress", "toolUseResult", "snapshot", "replacement_history", "summary"),
        *("queue-operation", "last-prompt", "$set", "$patch", "system.message", "world_state"),
        *("hook.start", "hook.end", "metadata", "resultDisplay", "description", "custom_message"),
        *("custom", "variableData", "context", "richText", "compacted"),
    }
)
_LEAST_CHARS = 2000  # A greeting or a header is no loss.
# Markdown is counted whole, with the thoughts and the markup that are meant to be left out.
_MARKDOWN_SHARE = 0.5


class Coverage:
    """Compares the text of a file's turns with the text that gave none."""

    def __init__(self) -> None:
        self.kept = 0
        self._passed = 0

    def add_record(self, record: object, kept: int, *, is_document: bool) -> None:
        """Count a record whose turns had `kept` characters. A document is a whole session."""
        if is_document or not kept:
            self._passed += max(_prose_length(record) - kept, 0)

    def add_held(self, kept: int) -> None:
        """Count turns that came only after their records, which were taken for passed over."""
        self._passed -= kept

    def count_as_markdown(self, path: Path) -> None:
        """Its reader may have made no record at all of what it did not understand."""
        self._passed = int(path.stat().st_size * _MARKDOWN_SHARE) - self.kept

    def loss(self) -> str | None:
        """What to tell the user, if most of the text was passed over."""
        if self._passed <= max(self.kept, _LEAST_CHARS):
            return None
        return (
            f"most of its text was not understood, and only {self.kept:,} characters were read; "
            "a newer memoryd may know its format"
        )


def _prose_length(value: object) -> int:
    """How much there is of strings with several words, outside what is left out on purpose."""
    if isinstance(value, str):
        return len(value) if " " in value else 0
    if isinstance(value, list):
        return sum(map(_prose_length, value))
    if not isinstance(value, dict) or value.get("isMeta") or value.get("synthetic"):
        return 0
    if any(str(value.get(name))[:30] in _ASIDE for name in ("type", "role", "kind")):
        return 0
    return sum(_prose_length(item) for key, item in value.items() if key not in _ASIDE)
