"""A short cut for the two commands that agents wait for: `recall` and `mcp`.

Importing typer and pydantic costs more than all else that a recall does. So these are run from
here. An option that is not listed here, or a request that the daemon refuses, is left to the full
command, which alone explains mistakes.
"""

import json
import os
from getopt import GetoptError, gnu_getopt
from pathlib import Path
from typing import Any, NamedTuple

from memoryd.capture.folders import name_and_keys
from memoryd.cli import output
from memoryd.cli.hits import print_hits
from memoryd.client.http import exchange, named_daemon, own_daemon
from memoryd.config.home import Home
from memoryd.text.times import local_zone

# The field of the request that each option gives.
PROJECT = {"--project": "project", "-p": "project"}
RECALL_OPTIONS = PROJECT | {
    "--limit": "limit",
    "-n": "limit",
    "--budget": "budget",
    "--kind": "kinds",
    "--type": "types",
    "-t": "types",
    "--session": "session",
    "--since": "since",
    "--until": "until",
    "--file": "file",
}
RECALL_FLAGS = {"--all", "-a", "--json", "--explain"}
REPEATED = {"kinds", "types"}


class _Parsed(NamedTuple):
    words: list[str]
    fields: dict[str, Any]
    flags: set[str]


def run(arguments: list[str]) -> bool:
    """Run the command if it can be run from here, and say whether it was."""
    match arguments:
        case ["recall", *rest] if parsed := _parse(rest, RECALL_OPTIONS, RECALL_FLAGS):
            return _recall(*parsed)
        case ["mcp", *rest] if (parsed := _parse(rest, PROJECT, set())) and not parsed.words:
            from memoryd.cli.reach import serve_mcp

            serve_mcp(parsed.fields.get("project"))
            return True
    return False


def _parse(arguments: list[str], options: dict[str, str], flags: set[str]) -> _Parsed | None:
    """Read the arguments as the full command would, or return None if any is unknown."""
    takes = {name: ":" if len(name) == 2 else "=" for name in options} | dict.fromkeys(flags, "")
    short = "".join(name[1] + value for name, value in takes.items() if len(name) == 2)
    long = [name[2:] + value for name, value in takes.items() if len(name) > 2]
    try:
        given, words = gnu_getopt(arguments, short, long)
    except GetoptError:
        return None
    # getopt takes `--lim` for `--limit`, and with this variable it stops at the first word.
    spelt = {argument.partition("=")[0] for argument in arguments}
    if "POSIXLY_CORRECT" in os.environ or any(len(n) > 2 and n not in spelt for n, _ in given):
        return None
    fields: dict[str, Any] = {}
    for name, value in given:
        if options.get(name) in REPEATED:
            fields.setdefault(options[name], []).append(value)
        elif name in options:
            fields[options[name]] = value
    return _Parsed(words, fields, {name for name, _ in given} & flags)


def _recall(query: list[str], fields: dict[str, Any], flags: set[str]) -> bool:
    everywhere = bool(flags & {"--all", "-a"})
    if not query or (everywhere and "project" in fields):
        return False
    if not (daemon := named_daemon(os.environ) or own_daemon(Home.locate())):
        return False
    if not everywhere and "project" not in fields:
        try:
            name, keys = name_and_keys(Path.cwd())
        except FileNotFoundError:
            return False
        fields["project"] = {"name": name, "keys": keys}
    request = json.dumps(fields | {"query": " ".join(query), "timezone": local_zone()})
    status, body = exchange(daemon, "POST", "/api/recall", request.encode())
    if status != 200 or not body.startswith(b'{"hits":'):
        return False
    if "--json" in flags:
        output.say_json(json.loads(body))
    else:
        print_hits(json.loads(body), everywhere=everywhere, explain="--explain" in flags)
    return True
