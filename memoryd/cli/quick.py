"""A short cut for the two commands that agents wait for: `recall` and `mcp`.

Importing typer and pydantic costs more than all else that a recall does. So these are run from
here when their arguments are plain. Anything else, from an option that is not listed here to a
request that the daemon refuses, is left to the full command, which alone explains mistakes.
"""

import json
import os
from pathlib import Path
from typing import Any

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
    "--session": "session",
    "--since": "since",
    "--until": "until",
    "--file": "file",
}
RECALL_FLAGS = {"--all", "-a", "--json", "--explain"}


def run(arguments: list[str]) -> bool:
    """Run the command if it can be run from here, and say whether it was."""
    match arguments:
        case ["recall", *rest]:
            return _recall(rest)
        case ["mcp", *rest]:
            words, fields = _parse(rest, PROJECT)
            if not words:
                from memoryd.cli.reach import serve_mcp

                serve_mcp(fields.get("project"))
                return True
    return False


def _parse(arguments: list[str], options: dict[str, str]) -> tuple[list[str], dict[str, Any]]:
    """Return the other words, and the options' values by field."""
    words, fields, unread = [], {}, iter(arguments)
    for word in unread:
        if word in options and (value := next(unread, None)) is not None:
            fields[options[word]] = value
        else:
            words.append(word)
    return words, fields


def _recall(arguments: list[str]) -> bool:
    words, fields = _parse(arguments, RECALL_OPTIONS)
    flags = {word for word in words if word.startswith("-")}
    everywhere = bool(flags & {"--all", "-a"})
    query = [word for word in words if word not in flags]
    if not query or flags - RECALL_FLAGS or (everywhere and "project" in fields):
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
