"""What tests share: real memoryd processes, and waiting on a condition."""

from tests.support.processes import ApiError, Daemon, clean_environment, run_cli, spawn_cli
from tests.support.waiting import wait_until

__all__ = ["ApiError", "Daemon", "clean_environment", "run_cli", "spawn_cli", "wait_until"]
