"""Clients that have no connector: the MCP settings to paste, and where they go."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from memoryd.agents import CONNECTABLE


class Other(NamedTuple):
    where: str
    section: str = "mcpServers"


OTHERS: dict[str, Other] = {
    "cline": Other("Cline's cline_mcp_settings.json (MCP Servers, then Configure)"),
    "windsurf": Other("~/.codeium/windsurf/mcp_config.json"),
    "zed": Other("Zed's settings.json", "context_servers"),
    "other": Other("your client's MCP settings"),
}

if TYPE_CHECKING:
    ClientName = str
else:
    ClientName = Literal[(*CONNECTABLE, *OTHERS)]
