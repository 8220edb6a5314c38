"""What a command is for, going by an allow list of programs and of the names of their tasks.

A command that is not on the list has no purpose, and so is never passed on as one to run.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Purpose = Literal["test", "lint", "build", "run", "setup", "look"]
CHECKS: tuple[Purpose, ...] = ("test", "lint", "build")


def _table(**names: str) -> dict[str, Purpose]:
    purposes: tuple[Purpose, ...] = (*CHECKS, "run", "setup", "look")
    return {name: purpose for purpose in purposes for name in names.get(purpose, "").split()}


# Whatever their arguments, these do one kind of thing.
_PROGRAMS = _table(
    test="ava bats ctest invoke-pester jest mocha nox pest phpunit pytest rspec tox unittest"
    " vitest",
    lint="actionlint biome black clang-format clang-tidy eslint flake8 gofmt golangci-lint hadolint"
    " isort markdownlint mypy oxlint phpstan prettier pylint pyright rubocop ruff rustfmt"
    " shellcheck stylelint swiftlint tsc ty ultracite vue-tsc yamllint",
    build="cmake esbuild msbuild rollup sphinx-build tsup webpack xcodebuild",
    run="gunicorn uvicorn",
    look="[ awk basename cat cut date diff du echo fd file find grep head jq ls nl printf ps pwd rg"
    " sed sleep sort stat tail test tree true type uniq wc which",
)
# These do the task that they are given, and each of their tasks must be on the list.
_TASK_RUNNERS = frozenset(
    "bazel gradle gradlew just make mvn mvnw ninja rake sbt task turbo".split()  # noqa: SIM905
)
# These take one task, and pass it the arguments that follow.
_TOOLCHAINS = frozenset(
    """astro bun bundle cabal cargo composer cypress dart deno docker docker-compose dotnet flask
    flutter go hatch hugo manage.py mise mix mkdocs next ng npm nx pdm pip pip3 playwright pnpm
    poetry pre-commit rails stack swift uv vite yarn zig""".split()  # noqa: SIM905
)
_TASKS = _table(
    test="coverage e2e nextest spec test tests unit verify",
    lint="analyze check checks clippy credo dialyzer fmt format lint type typecheck types"
    " validate vet",
    build="all assemble build bundle compile package",
    run="dev preview runserver serve server start up watch",
    setup="bootstrap ci codegen generate get install restore setup sync tidy",
)
# A task's name may go on, as in `test:unit`, unless it goes on to name a second job.
_SECOND_JOBS = frozenset(
    """and delete deploy destroy drop migrate nuke prod production publish purge push release
    remove reset seed ship upload wipe""".split()  # noqa: SIM905
)
_TASK_OPTIONS = frozenset(
    "--cwd --dir --directory --file --filter --prefix --profile --project --settings --with"  # noqa: SIM905
    " --workspace -C -F -P -f -j -p -pl -s -w -x".split()
)
# These only start the program that does the job.
_STARTERS = frozenset(
    "bash bunx corepack dotenv env npx pwsh py python python3 sh time timeout".split()  # noqa: SIM905
)
_STARTS_ANOTHER = ("run", "run-script", "exec", "x", "workspace", "compose")
# These also start a program of the project by its name alone.
_RUN_PROGRAMS = ("bun", "pnpm", "yarn")
_FETCHES = ("-y", "--yes", "--package", "-g", "--global")
_ASKS = ("--help", "--version", "--list", "--collect-only", "-h")
_GIT_LOOKS = ("blame", "branch", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status")


class Job(NamedTuple):
    name: tuple[str, ...]
    """The program and its task, however they were started: `npx jest` is `jest`."""
    purpose: Purpose | None
    arguments: tuple[str, ...] = ()


def job_of(words: Sequence[str]) -> Job:
    """Name the job of a simple command."""
    job = _job(_without_starters(words))
    if any(word in _ASKS for word in words):
        return job._replace(purpose="look")
    fetches = any(word in _FETCHES or "://" in word or word.endswith("@latest") for word in words)
    substitutes = any("$(" in word or "<(" in word or "`" in word for word in words)
    return job._replace(purpose=None) if (fetches or substitutes) and job.purpose != "look" else job


def _without_starters(words: Sequence[str]) -> Sequence[str]:
    for n, word in enumerate(words):
        name, assigns, _ = word.partition("=")
        variable = bool(assigns) and name.isidentifier()
        option = n > 0 and (word in ("-m", "--") or word.rstrip("sm").isdigit())
        if not (variable or option or _program(word) in _STARTERS):
            return words[n:]
    return ()


def _job(words: Sequence[str]) -> Job:
    if not words:
        return Job((), None)
    program, arguments = _program(words[0]), tuple(words[1:])
    is_script = "/" in words[0] or words[0].endswith((".sh", ".ps1"))
    if program in _PROGRAMS and not (is_script and _PROGRAMS[program] == "look"):
        return Job((program,), _PROGRAMS[program], arguments)
    if program == "node" and arguments[:1] in (("--run",), ("--test",)):
        return _toolchain_job(program, arguments[0].lstrip("-"), arguments[1:])
    places = _positional(arguments)
    tasks = [arguments[place] for place in places]
    if program in _TASK_RUNNERS:
        goals = [task for task in tasks if task not in ("clean", "run") and "=" not in task]
        purposes = [_task_purpose(goal.lstrip(":").rpartition("/")[2]) for goal in goals]
        purpose = (purposes or ["run" if "run" in tasks else "build"])[-1]
        allowed = all(each in (*CHECKS, "run") for each in purposes) and tasks != ["clean"]
        return Job((program, *goals[-1:]), purpose if allowed else None, arguments)
    if program in _TOOLCHAINS and tasks:
        return _toolchain_job(program, tasks[0], arguments[places[0] + 1 :])
    if program == "git" and tasks:
        updates_submodules = tasks[0] == "submodule" and tasks[1:2] in (["sync"], ["update"])
        known: Purpose | None = "look" if tasks[0] in _GIT_LOOKS else None
        return Job(("git", tasks[0]), "setup" if updates_submodules else known, arguments)
    return Job(
        (program,), _task_purpose(program.partition(".")[0]) if is_script else None, arguments
    )


def _toolchain_job(program: str, task: str, rest: tuple[str, ...]) -> Job:
    places = _positional(rest)
    if program in _RUN_PROGRAMS and (task in _TOOLCHAINS or _PROGRAMS.get(task, "look") != "look"):
        return _job((task, *rest))
    if task not in _STARTS_ANOTHER or not places:
        return Job((program, task), _task_purpose(task), rest)
    inner = rest[places[1 if task == "workspace" and len(places) > 1 else 0] :]
    if task == "compose" or program != "docker":
        started = _job(_without_starters(inner))
        if started.purpose not in (None, "look"):
            return started
        return Job((program, inner[0]), _task_purpose(inner[0]), inner[1:])
    return Job((program, task), None, rest)


def _task_purpose(task: str) -> Purpose | None:
    parts = task.lower().translate(str.maketrans(":-_", "   ")).split()
    if not parts or _SECOND_JOBS.intersection(parts):
        return None
    return _TASKS.get(parts[0]) or (_TASKS.get(parts[-1]) if parts[0] == "run" else None)


def _positional(arguments: Sequence[str]) -> list[int]:
    """The places of the arguments that are neither options nor their values."""
    return [
        n
        for n, word in enumerate(arguments)
        if not word.startswith(("-", "+")) and not (n and arguments[n - 1] in _TASK_OPTIONS)
    ]


def _program(word: str) -> str:
    return word.strip("'\"").replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")
