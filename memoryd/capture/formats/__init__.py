"""One reader for each format of transcript."""

from memoryd.capture.formats.api import ApiReader
from memoryd.capture.formats.claude_code import ClaudeCodeReader
from memoryd.capture.formats.codex import CodexReader
from memoryd.capture.formats.gemini import GeminiReader
from memoryd.capture.formats.opencode import OpenCodeReader
from memoryd.capture.formats.pi import PiReader
from memoryd.capture.formats.reader import Reader

# The first to claim a record reads the file, so the loosest claims come last.
READERS: tuple[type[Reader], ...] = (
    CodexReader,
    PiReader,
    OpenCodeReader,
    GeminiReader,
    ApiReader,
    ClaudeCodeReader,
)
