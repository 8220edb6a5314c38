"""The CLI and settings references, written from the code. `scripts/docs` runs this."""

import inspect
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from typer.core import TyperArgument, TyperGroup, TyperOption
from typer.main import get_group

from memoryd.cli.app import app
from memoryd.schemas.model import field_docstrings
from memoryd.schemas.settings import Settings

GENERATED = "<!-- Written by scripts/docs from the code. Edit the code. -->"

CLI_INTRODUCTION = """# Commands

A command talks to the daemon when one runs, and otherwise does the work in its own process.
It exits with 0 when done, 1 when it failed, and 2 for wrong usage. Results go to standard output
and remarks to standard error. In a pipe there is no colour, and tabs separate a table's cells.
`memoryd --version` prints the version, and every command has `--help`."""

SETTINGS_INTRODUCTION = """# Settings

Settings come from `config.toml`, then from variables named `MEMORYD_<SECTION>__<KEY>`, which win.
They are read at start-up, and again on [SIGHUP](../guides/operating.md#reloading-settings).
An unknown setting is an error, and an empty variable counts as unset.
In a variable, write a list as items between commas (`a,b`) or as a JSON array (`["a", "b"]`).
Use JSON for an empty list, or for an item that holds a comma or begins with `[`.
This file does what `MEMORYD_BUS__ENABLED=false` does:

```toml
[bus]
enabled = false
```

## Files

| | Linux | macOS |
|---|---|---|
| `config.toml` | `~/.config/memoryd` | `~/Library/Application Support/memoryd` |
| `memory.db`, `token`, `daemon.json`, `lock` | `~/.local/share/memoryd` \
| `~/Library/Application Support/memoryd` |
| `memoryd.log` | `~/.local/state/memoryd/log` | `~/Library/Logs/memoryd` |

The XDG variables move these folders. Models stay in the Hugging Face cache.

## Other variables

| Variable | Meaning |
|---|---|
| `MEMORYD_HOME` | One folder for all of the files above. |
| `MEMORYD_URL`, `MEMORYD_TOKEN` | Another daemon to use, with no fallback to the local store. |
| `MEMORYD_HOOKS` | `off` keeps an agent's session [out of the memory](hooks.md#turning-it-off). |
| `MEMORYD_REMOTE_FILE` | A file with both, which `connect` writes for an agent's MCP server. |
| `MEMORYD_HOOK_SECONDS` | How long the hook waits for the daemon: 0.7 by default, 9 at most. |
| `MEMORYD_TRACEBACK` | If set, a failing command prints its traceback. |
| `NO_COLOR` | If set, there is no colour on a terminal either. |"""


def pages() -> dict[str, str]:
    """Each page's text, by file name."""
    blocks = {
        "cli.md": [CLI_INTRODUCTION, *_commands("memoryd", get_group(app))],
        "settings.md": [SETTINGS_INTRODUCTION, *_sections()],
    }
    return {name: "\n\n".join((GENERATED, *page)) + "\n" for name, page in blocks.items()}


def _commands(prefix: str, group: TyperGroup) -> Iterator[str]:
    for name, command in group.commands.items():
        if not isinstance(command, TyperGroup) or command.invoke_without_command:
            parameters = [p for p in command.params if isinstance(p, TyperArgument | TyperOption)]
            arguments = [_spelling(p) for p in parameters if isinstance(p, TyperArgument)]
            yield f"## `{' '.join((prefix, name, *arguments))}`"
            yield inspect.cleandoc(command.help or "")
            if parameters:
                yield _table("Argument", [_parameter(p) for p in parameters])
        if isinstance(command, TyperGroup):
            yield from _commands(f"{prefix} {name}", command)


def _spelling(parameter: TyperArgument | TyperOption) -> str:
    if isinstance(parameter, TyperArgument):
        return parameter.metavar or str(parameter.name).upper()
    value = "" if parameter.is_flag else f" {parameter.metavar or parameter.opts[0][2:].upper()}"
    return ", ".join(parameter.opts + parameter.secondary_opts) + value


def _parameter(parameter: TyperArgument | TyperOption) -> tuple[str, str, str]:
    meaning = parameter.help or ""
    if choices := parameter.type_descriptor.choices:
        meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    return _spelling(parameter), str(parameter.default or ""), meaning


def _sections() -> Iterator[str]:
    for name, section in Settings():
        meanings = field_docstrings(type(section))
        rows = [
            (key, "" if field.default is None else json.dumps(field.default), meanings[key])
            for key, field in type(section).model_fields.items()
        ]
        yield f"## `[{name}]`"
        yield _table("Key", rows)


def _table(subject: str, rows: list[tuple[str, str, str]]) -> str:
    lines = [f"| {subject} | Default | Meaning |", "|---|---|---|"]
    for name, default, meaning in rows:
        cells = (f"`{name}`", default and f"`{default}`", " ".join(meaning.split()))
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)


if __name__ == "__main__":
    for file_name, text in pages().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
