"""The agents that can be connected, one to a file."""

from memoryd.connect.agents import claude_code, codex, opencode, pi

AGENTS = {agent.name: agent for agent in (claude_code.AGENT, codex.AGENT, opencode.AGENT, pi.AGENT)}
