"""Where memoryd keeps its files. Only their owner can read them."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from memoryd.schemas.errors import StoreError


@dataclass(frozen=True)
class Home:
    folder: Path
    config_file: Path
    log_file: Path

    @classmethod
    def locate(cls, env: Mapping[str, str] = os.environ) -> "Home":
        """The folder that `env` names in MEMORYD_HOME, or else this user's platform folders."""
        if chosen := env.get("MEMORYD_HOME"):
            data = config = logs = Path(chosen).expanduser().absolute()
        else:
            platform = platformdirs.PlatformDirs("memoryd", appauthor=False)
            data, config = platform.user_data_path, platform.user_config_path
            logs = platform.user_log_path
        return cls(data, config / "config.toml", logs / "memoryd.log")

    @property
    def daemon_file(self) -> Path:
        return self.folder / "daemon.json"

    @property
    def token_file(self) -> Path:
        return self.folder / "token"

    @property
    def sync_id_file(self) -> Path:
        return self.folder / "sync.id"

    @property
    def sync_key_file(self) -> Path:
        return self.folder / "sync.key"

    @property
    def sign_in_file(self) -> Path:
        return self.folder / "sign-in.html"

    @property
    def lock_file(self) -> Path:
        return self.folder / "lock"

    @property
    def spool(self) -> Path:
        return self.folder / "spool"

    @property
    def database(self) -> Path:
        return self.folder / "memory.db"

    def resolve(self, path: str) -> Path:
        """A path from the settings. A relative one starts at the home."""
        return (self.folder / os.path.expanduser(path)).resolve()  # noqa: PTH111 - Path's can raise.

    def create(self) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = self.folder.stat()
            # A folder made by hand, to put config.toml in, is usually open to everyone.
            # One that already holds other things is not ours to close.
            unused = all(file == self.config_file for file in self.folder.iterdir())
            if unused and status.st_mode & 0o077 and status.st_uid == os.getuid():
                self.folder.chmod(status.st_mode & 0o700)
        except OSError as error:
            reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise StoreError(f"cannot use {self.folder} as the home: {reason}") from error


def write_private(file: Path, text: str) -> None:
    """Replace `file` in one step, so that a reader sees the old text or the new."""
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(descriptor)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, outlive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
