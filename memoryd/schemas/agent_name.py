"""The name of an agent that can be connected, as a type that requests and commands check."""

from typing import TYPE_CHECKING, Literal

from memoryd.agents import CONNECTABLE

if TYPE_CHECKING:
    AgentName = str
else:
    AgentName = Literal[CONNECTABLE]
