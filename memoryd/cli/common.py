"""What commands share: their common options, and the call to the service."""

import os
from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.reach import announce_wait as announce_wait
from memoryd.cli.reach import current_project as current_project
from memoryd.cli.reach import open_connection as open_connection
from memoryd.client.blocking import call_once
from memoryd.config.home import Home
from memoryd.schemas.errors import InvalidInputError
from memoryd.schemas.operations import Operation, ReplyT, RequestT
from memoryd.schemas.requests import ProjectRef
from memoryd.service.validation import validate

Json = Annotated[bool, typer.Option("--json", help="Print the API's reply.")]
Project = Annotated[
    str | None,
    typer.Option("--project", "-p", help="A project's name. By default, the current folder's."),
]
Everywhere = Annotated[bool, typer.Option("--all", "-a", help="Look in every project.")]
ItemId = Annotated[str, typer.Argument(metavar="ID", help="An id such as t12, m3 or d7.")]


def scope(name: str | None, everywhere: bool) -> ProjectRef | None:
    if everywhere and name is not None:
        raise typer.BadParameter("choose either --project or --all")
    return None if everywhere else current_project(name)


def request(kind: type[RequestT], /, **fields: object) -> RequestT:
    """Build a request. None means the field's default, and a bad value is a usage error."""
    try:
        return validate(kind, {name: value for name, value in fields.items() if value is not None})
    except InvalidInputError as error:
        raise typer.BadParameter(str(error)) from error


def local_home(wanted: str) -> Home:
    if os.environ.get("MEMORYD_URL"):
        raise InvalidInputError(f"MEMORYD_URL names another daemon, whose {wanted} is in its home")
    return Home.locate()


def call(operation: Operation[RequestT, ReplyT], as_json: bool, **fields: object) -> ReplyT:
    """Make one call. With `as_json`, print its reply and end the command."""
    asked = request(operation.request, **fields)
    reply = call_once(operation, asked, on_wait=announce_wait, on_loss=output.note)
    if as_json:
        output.say_json(reply)
        raise typer.Exit
    return reply
