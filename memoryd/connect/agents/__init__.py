"""The agents that can be connected. To add one, define `AGENT` in a module and name it here."""

from importlib import import_module
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from memoryd.connect.agents.base import Agent

AgentName = Literal["claude-code", "codex", "gemini", "opencode", "pi"]
AGENT_NAMES: tuple[str, ...] = get_args(AgentName)


def load_agent(name: str) -> "Agent":
    """Import the agent's module. This is done late, since every command loads the names."""
    agent: Agent = import_module(f"{__name__}.{name.replace('-', '_')}").AGENT
    return agent
