"""Logging: readable lines on stderr, and JSON lines in a rotating file."""

import logging
import os
import sys
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler

import structlog
from structlog.typing import Processor

from memoryd.daemon.home import Home
from memoryd.schemas.settings import LogSettings

# These log every request or timer tick at the level `info`.
CHATTY_LOGGERS = ("apscheduler", "httpcore2", "httpx", "httpx2", "uvicorn.access", "watchfiles")
# At the level `debug`, these log each statement or message with its values: that is memory text.
REVEALING_LOGGERS = ("aiosqlite", "mcp")

STAMPS: tuple[Processor, ...] = (
    structlog.contextvars.merge_contextvars,
    structlog.stdlib.add_log_level,
    structlog.processors.TimeStamper(fmt="iso", utc=True),
)


class PrivateRotatingFile(RotatingFileHandler):
    """A log file that only its owner can read, after each rotation too."""

    def _open(self) -> TextIOWrapper:
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        return os.fdopen(descriptor, "a", encoding="utf-8")


def configure_daemon_logging(home: Home, settings: LogSettings) -> None:
    """Send our events, other libraries' and Python's warnings to stderr and the log file."""
    home.log_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = PrivateRotatingFile(
        home.log_file, maxBytes=settings.file_bytes, backupCount=settings.files
    )
    file.setFormatter(_formatter(structlog.processors.JSONRenderer()))

    stderr = logging.StreamHandler(sys.stderr)
    colors = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    readable = structlog.dev.ConsoleRenderer(
        colors=colors, exception_formatter=structlog.dev.plain_traceback
    )
    stderr.setFormatter(_formatter(readable))

    _route_to([stderr, file], settings.level)


def configure_command_logging() -> None:
    """Discard every event: a command says for itself what went wrong."""
    _route_to([logging.NullHandler()], "error")


def configure_library_logging() -> None:
    """Leave the program's handlers alone, and keep events off stdout and memory text out."""
    for name in REVEALING_LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)
    if not structlog.is_configured():
        structlog.configure(logger_factory=structlog.stdlib.LoggerFactory())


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
    logging.basicConfig(handlers=handlers, level=level.upper(), force=True)
    logging.captureWarnings(True)
    for name in CHATTY_LOGGERS + REVEALING_LOGGERS:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.getLogger().level))
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *STAMPS,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
