"""Reading the settings again while the daemon runs."""

from contextlib import suppress

import structlog

from memoryd.config.home import Home
from memoryd.config.log import set_level
from memoryd.config.settings import NAMES, load_settings
from memoryd.schemas.errors import MemorydError
from memoryd.schemas.settings import Settings
from memoryd.service.runtime import Runtime

# The sections and settings that are looked up at each use. Any other needs a restart.
LIVE = {
    "capture",
    "consolidation",
    "decay.archived_days",
    "decay.fading_days",
    "dedup",
    "distillation",
    "gateway",
    "limits.memory_bytes",
    "limits.query_bytes",
    "limits.turn_bytes",
    "log.level",
    "recall",
    "reflection",
    "reranker.candidates",
    "sync.every_seconds",
    "sync.keep_local",
    "sync.tool_output",
    "workers.backoff_seconds",
    "workers.max_attempts",
}

log = structlog.get_logger()


class Reloader:
    def __init__(self, home: Home, runtime: Runtime) -> None:
        self._home, self._runtime = home, runtime
        self._at_start = runtime.settings
        with suppress(MemorydError):  # Read anew, so that `--port` never looks like a change.
            self._at_start = load_settings(home)

    def reload(self) -> None:
        """Only names are logged, since a value may hold a password."""
        try:
            wanted = load_settings(self._home)
        except MemorydError as error:
            log.error("settings not reloaded", error=str(error))
            return
        settings = self._runtime.settings
        applied = [name for name in _differences(settings, wanted) if _is_live(name)]
        for name in applied:
            section, key = name.split(".")
            changed = getattr(settings, section).model_copy(update={key: _value(wanted, name)})
            settings = settings.model_copy(update={section: changed})
        self._runtime.settings = settings
        set_level(settings.log.level)
        log.info("settings reloaded", applied=applied)
        if waiting := [name for name in _differences(self._at_start, wanted) if not _is_live(name)]:
            log.warning("settings need a restart", settings=waiting)


def _is_live(name: str) -> bool:
    return name in LIVE or name.partition(".")[0] in LIVE


def _differences(old: Settings, new: Settings) -> list[str]:
    return [name for name in NAMES if _value(old, name) != _value(new, name)]


def _value(settings: Settings, name: str) -> object:
    section, key = name.split(".")
    return getattr(getattr(settings, section), key)
