"""The command line. Each module holds one group of commands."""

from memoryd.cli.app import main

__all__ = ["main"]
