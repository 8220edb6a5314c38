"""Running git so that it only reads, starts no other program, and stops at a deadline."""

import os
import subprocess
import time

_MOST_BYTES = 4 * 1024 * 1024
_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",  # Or `status` rewrites the index.
    # A partial clone would fetch what it lacks, through a program that it may choose.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "LC_ALL": "C",
}
_SETTINGS = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "color.ui": "false",
    "diff.autoRefreshIndex": "false",
    "log.follow": "false",
    "log.showSignature": "false",
    "i18n.logOutputEncoding": "UTF-8",
}
# For every command that compares files.
PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=all")


def literal(path: str) -> str:
    """A path as an argument, in which `*` is only a star."""
    return f":(literal){path}"


class UnansweredError(Exception):
    """Git is missing, failed, was late, or said too much."""


class Git:
    """Runs git in one folder. All its commands together have `seconds`."""

    def __init__(self, folder: str, seconds: float) -> None:
        self._folder = folder
        self._deadline = time.monotonic() + seconds

    def run(self, *arguments: str) -> str:
        return self._run(arguments, _SETTINGS)

    def lines(self, *arguments: str) -> list[str]:
        return [line for line in self.run(*arguments).split("\n") if line]

    def run_unfiltered(self, *arguments: str) -> str:
        """Run a command that reads working files, which git would pass through filter programs."""
        names = self.run("config", "--list", "--name-only", "-z").split("\0")
        # An empty value is no program, and for `required` it is false.
        filters = {name: "" for name in names if name.startswith("filter.")}
        return self._run(arguments, _SETTINGS | filters)

    def _run(self, arguments: tuple[str, ...], settings: dict[str, str]) -> str:
        # `-c` is the one way that every version of git takes, but it ends a name at `=`.
        if (left := self._deadline - time.monotonic()) <= 0 or "=" in "".join(settings):
            raise UnansweredError
        options = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
        # A variable such as GIT_DIR would lead to another repository.
        inherited = {name: v for name, v in os.environ.items() if not name.startswith("GIT_")}
        try:
            output = subprocess.run(
                ["git", "-C", self._folder, "--no-pager", *options, *arguments],
                env=inherited | _ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=left,
                check=True,
            ).stdout
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise UnansweredError from error
        if len(output) > _MOST_BYTES:
            raise UnansweredError
        return output.decode(errors="replace")
