"""Reading a shell command: its steps, what each is for, and whether it is safe to pass on."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Purpose = Literal["test", "lint", "build", "run", "setup", "other"]

_READ_CHARS = 4000
# After the command, a call's text has the tool's other arguments.
_ARGUMENT = re.compile(r"\n[a-z_]+: ")
_WORKDIR = re.compile(r"^(?:workdir|cwd|directory|dir_path): (.+)", re.MULTILINE)
_LEXEME = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|>&|[^\s;|&()\\])+|&&|\|\||[;|\n]""", re.S)
_COMMENT = re.compile(r"^\s*#.*$", re.MULTILINE)
_REDIRECTION = re.compile(r"\d?[<>]")
_ASSIGNMENT = re.compile(r"[A-Z_][A-Z\d_]*=")
_TARGET = re.compile(r"[/\\]|::|\.\w{1,4}$|^\.$")
_VERBOSITY = re.compile(r"-[vqxs]+|--(?:verbose|quiet|silent|no-colou?r|tb=\w+)")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# They only start the program or script that does the job.
_RUNNERS = _set(
    "bash bun bundle bunx env exec hatch npm npx pdm pipenv pnpm poetry python python3 run sh time"
    " timeout uv yarn"
)
_RUNNER_OPTIONS = _set("--filter -F --prefix -C --workspace -w --project --with --directory")
_PURPOSES: dict[Purpose, frozenset[str]] = {
    "test": _set(
        "ctest cypress e2e jest mocha nextest nox phpunit playwright pytest rspec spec test tests"
        " tox unittest vitest"
    ),
    "lint": _set(
        "analyze biome black check clippy credo dialyzer eslint flake8 fmt format gofmt lint mypy"
        " prettier pylint pyright rubocop ruff shellcheck tsc typecheck vet"
    ),
    "build": _set("assemble build cmake codegen compile generate make package xcodebuild"),
    "run": _set("dev preview runserver serve server start up"),
    "setup": _set("ci install restore upgrade"),
}
# They look at things or move them about, and say nothing of how a project is worked on.
_UTILITIES = _set(
    "[ apply_patch awk basename cat chmod code command cp cut date diff do done du echo else exit"
    " fd fi file find for gh git grep head if jq ln ls lsof mkdir mv nl node open perl printf ps"
    " pwd rg sed set sleep sort stat tail tee test then touch tr tree true type uniq wc which"
    " while xargs"
)
_ENVIRONMENT = _set(". source export nvm conda direnv")
_UNSAFE = _set(
    "apply clean cleanup curl del delete deploy destroy dlx down drop flush force kill killall"
    " pipx pkill prod production prune publish purge push release remove reset rm rmdir rsync scp"
    " ship ssh sudo truncate uninstall unlink upload uvx version wget wipe y yes"
)


class Step(NamedTuple):
    """One simple command, without its redirections and the filters that it is piped to."""

    words: tuple[str, ...]
    folder: str
    """Where it ran, if the call says."""
    prelude: str
    """What set up its environment, such as `source .venv/bin/activate && `."""

    @property
    def text(self) -> str:
        return self.prelude + " ".join(w for w in self.words if not _VERBOSITY.fullmatch(w))

    @property
    def job(self) -> tuple[str, ...]:
        """The program and its subcommand, however they were started: `npm run test` is `test`."""
        words = self._own_words()
        names = [word.rpartition("/")[2] for word in words[:1]]
        for word in words[1:3]:
            if not re.fullmatch(r"[a-z][\w:-]*(?:\.[a-z]{5,})?", word):
                break
            names.append(word)
        return tuple(names)

    @property
    def targets(self) -> list[str]:
        """The files and folders to which it is narrowed."""
        words = self._own_words()[len(self.job) :]
        return [word for word in words if _TARGET.search(word) and not word.startswith("-")]

    @property
    def is_utility(self) -> bool:
        first = next((word for word in self.words if not _ASSIGNMENT.match(word)), "")
        inline = "-c" in self.words[:4] or "-e" in self.words[:3] or "<<" in self.text
        submodule = self.job[:2] == ("git", "submodule")
        return (first in _UTILITIES and not submodule) or inline or not self.job

    @property
    def purpose(self) -> Purpose:
        names = set(re.split(r"[\W_]", " ".join(self.job[:2])))
        found = (purpose for purpose, words in _PURPOSES.items() if names & words)
        return "other" if self.is_utility else next(found, "other")

    @property
    def is_safe(self) -> bool:
        """Whether nothing in it deletes, deploys or runs a download."""
        plain = " ".join(word for word in self.words if "/" not in word or word == self.words[0])
        names = set(re.split(r"[\W_]", f"{plain} {' '.join(self.job)}".lower()))
        return not (names & _UNSAFE or re.search(r"\$\(|`|://|@latest|\[REDACTED", self.text))

    def _own_words(self) -> tuple[str, ...]:
        for n, word in enumerate(self.words):
            starter = word.rpartition("/")[2] in _RUNNERS or _ASSIGNMENT.match(word)
            option = word.startswith("-") or (n and self.words[n - 1] in _RUNNER_OPTIONS)
            if not (starter or option or word.isdigit()):
                return self.words[n:]
        return ()


def read_steps(call: str) -> list[Step]:
    """Split the text of a shell call into its steps. `cd` and the like go into the next ones."""
    call = call[:_READ_CHARS]
    folder = workdir[1] if (workdir := _WORKDIR.search(call)) else ""
    if _ARGUMENT.match(f"\n{call}"):  # It has no command, as when it asks after a running one.
        return []
    script = _ARGUMENT.split(call, 1)[0].replace("\\\n", " ")
    if "<<" in script:  # The lines after this one are data.
        script = script[: script.index("<<")] + "<<"
    steps, prelude = [], ""
    for words in _simple_commands(_COMMENT.sub("", script)):
        if words[0] == "cd":
            place = "".join(words[1:2]).strip("'\"")
            folder = place if place.startswith(("/", "~")) or not folder else f"{folder}/{place}"
        elif words[0] in _ENVIRONMENT:
            prelude += " ".join(words) + " && "
        else:
            steps.append(Step(tuple(words), folder, prelude))
    return steps


def _simple_commands(script: str) -> Iterator[list[str]]:
    words: list[str] = []
    ended = False  # By a pipe or a redirection.
    for lexeme in [*_LEXEME.findall(script), ";"]:
        if lexeme in ("&&", "||", ";", "\n"):
            if words:
                yield words
            words, ended = [], False
        elif lexeme == "|" or (_REDIRECTION.match(lexeme) and lexeme != "<<"):
            ended = True
        elif not ended:
            words.append(lexeme)
