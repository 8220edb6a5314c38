"""Real git repositories for tests."""

import os
import subprocess
from pathlib import Path


class Repository:
    """A working tree, with a clock of its own for commits: each is a minute after the last."""

    def __init__(self, path, now=1_770_000_000):
        self.path, self.now = Path(path), now

    @classmethod
    def create(cls, path, remote=None, files=None):
        Path(path).mkdir(parents=True, exist_ok=True)
        repository = cls(path)
        repository.git("init", "-b", "main")
        repository.commit("Start", files or {"README.md": f"{path}\n"})
        if remote:
            repository.git("remote", "add", "origin", remote)
        return repository

    def __str__(self):
        return str(self.path)

    def git(self, *arguments):
        self.now += 60
        env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "GIT_CONFIG_NOSYSTEM": "1"}
        for who in "AUTHOR", "COMMITTER":
            env[f"GIT_{who}_NAME"], env[f"GIT_{who}_EMAIL"] = "dev", "dev@example.com"
            env[f"GIT_{who}_DATE"] = f"{int(self.now)} +0000"
        command = ["git", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def commit(self, subject, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def clone(self, path, remote=None):
        """A clone whose origin is `remote`, or that has none."""
        self.git("clone", self.path, path)
        clone = Repository(path, self.now)
        clone.git("remote", *(["set-url", "origin", remote] if remote else ["remove", "origin"]))
        return clone
