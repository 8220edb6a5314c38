"""The connectors. An agent whose record says `has_connector` has a module here, named after it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memoryd.connect.agents.base import Connector


def load_connector(name: str) -> "Connector":
    """Import the agent's module. This is done late, so that other commands start sooner."""
    connector: Connector = import_module(f"{__name__}.{name.replace('-', '_')}").CONNECTOR
    return connector
