"""The MCP door: one set of tools, over stdio and over HTTP."""
