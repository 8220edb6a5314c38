"""Logging: readable lines on stderr, and JSON lines in the journal and a rotating file."""

import logging
import os
import sys
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from typing import TextIO

import structlog
from structlog.typing import Processor

from memoryd.config.home import Home
from memoryd.schemas.settings import LogSettings

# These log every request or timer tick at the level `info`.
CHATTY_LOGGERS = ("apscheduler", "httpcore2", "httpx", "httpx2", "uvicorn.access", "watchfiles")
# At the level `debug`, these log each statement or message with its values: that is memory text.
REVEALING_LOGGERS = ("aiosqlite", "mcp")
# uvicorn warns of each WebSocket that is asked for. Codex always asks, and then uses HTTP.
WEBSOCKET_WARNINGS = ("Unsupported upgrade request", "No supported WebSocket library")

STAMPS: tuple[Processor, ...] = (
    structlog.contextvars.merge_contextvars,
    structlog.stdlib.add_log_level,
    structlog.processors.TimeStamper(fmt="iso", utc=True),
)

# The least level of each syslog priority. What is below them all has 7, for debugging.
PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class JournalStream(logging.StreamHandler[TextIO]):
    """The journal makes an entry of each line, and takes its priority from a prefix."""

    def format(self, record: logging.LogRecord) -> str:
        reached = (priority for level, priority in PRIORITIES.items() if record.levelno >= level)
        return f"<{min(reached, default=7)}>{super().format(record)}"


class PrivateRotatingFile(RotatingFileHandler):
    """A log file that only its owner can read, after each rotation too."""

    def _open(self) -> TextIOWrapper:
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        return os.fdopen(descriptor, "a", encoding="utf-8")

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """On a full disk, stderr has the line, and needs no traceback for each one."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


def configure_daemon_logging(home: Home, settings: LogSettings) -> None:
    """Send our events, other libraries' and Python's warnings to stderr and the log file."""
    home.log_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = PrivateRotatingFile(
        home.log_file, maxBytes=settings.file_bytes, backupCount=settings.files
    )
    file.setFormatter(_formatter(structlog.processors.JSONRenderer()))
    _route_to([_stderr_handler(), file], settings.level)
    logging.getLogger("uvicorn.error").addFilter(
        lambda record: not str(record.msg).startswith(WEBSOCKET_WARNINGS)
    )


def set_level(level: str) -> None:
    logging.getLogger().setLevel(level.upper())
    for name in CHATTY_LOGGERS + REVEALING_LOGGERS:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.getLogger().level))


def configure_command_logging() -> None:
    """Discard every event: a command says for itself what went wrong."""
    _route_to([logging.NullHandler()], "error")


def configure_library_logging() -> None:
    """Leave the program's handlers alone, and keep events off stdout and memory text out."""
    for name in REVEALING_LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)
    if not structlog.is_configured():
        structlog.configure(logger_factory=structlog.stdlib.LoggerFactory())


def _stderr_handler() -> logging.Handler:
    if _stderr_is_journal():
        journal = JournalStream(sys.stderr)
        journal.setFormatter(_formatter(structlog.processors.JSONRenderer()))
        return journal
    stderr = logging.StreamHandler(sys.stderr)
    colors = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    readable = structlog.dev.ConsoleRenderer(
        colors=colors, exception_formatter=structlog.dev.plain_traceback
    )
    stderr.setFormatter(_formatter(readable))
    return stderr


def _stderr_is_journal() -> bool:
    """The variable alone proves nothing: a terminal that systemd started inherits it."""
    if not (journal := os.environ.get("JOURNAL_STREAM")):
        return False
    status = os.fstat(sys.stderr.fileno())
    return journal == f"{status.st_dev}:{status.st_ino}"


def _formatter(renderer: Processor) -> logging.Formatter:
    return structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=STAMPS,
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            # A plain traceback, since local variables would hold memory text.
            structlog.processors.format_exc_info,
            renderer,
        ],
    )


def _route_to(handlers: list[logging.Handler], level: str) -> None:
    logging.basicConfig(handlers=handlers, force=True)
    logging.captureWarnings(True)
    set_level(level)
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *STAMPS,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
