"""Commands for tokens: the home's own, and named ones."""

from typing import Annotated

import typer

from memoryd.cli import output
from memoryd.cli.common import Json, call, local_home
from memoryd.config.token import current_token, rotate_token
from memoryd.schemas import operations

commands = typer.Typer()
token = typer.Typer()
commands.add_typer(token, name="token")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The token's name.")]


@token.callback(invoke_without_command=True)
def _token(
    context: typer.Context,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Replace it. The old one stops working at once.")
    ] = False,
) -> None:
    """Print the daemon's own token, or create, list and revoke named ones."""
    if context.invoked_subcommand is None:
        home = local_home("token")
        output.say(rotate_token(home) if rotate else current_token(home))
    elif rotate:
        raise typer.BadParameter("--rotate is for the daemon's own token, and takes no command")


@token.command()
def create(
    name: Name,
    projects: Annotated[
        list[str],
        typer.Option("--project", "-p", help="A project that it may use. Repeat it for more."),
    ],
    read_only: Annotated[bool, typer.Option("--read-only", help="It can store nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Make a token that is limited to some projects, and print it."""
    made = call(operations.CREATE_TOKEN, as_json, name=name, projects=projects, read_only=read_only)
    output.say(made.token)
    output.note(f"This token is for {', '.join(made.projects)}. It cannot be shown again.")


@token.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List the named tokens."""
    output.table(
        ("token", "projects", "access", "created"),
        [
            (t.name, ", ".join(t.projects), "read" if t.read_only else "read, write", t.created_at)
            for t in call(operations.TOKENS, as_json).tokens
        ],
    )


@token.command()
def revoke(name: Name, as_json: Json = False) -> None:
    """Stop a named token from working, at once."""
    output.say(f"Revoked {call(operations.REVOKE_TOKEN, as_json, name=name).name}.")
