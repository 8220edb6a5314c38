"""Reaching the service from another process: from Python, a command or an MCP server."""


def __getattr__(name: str) -> object:
    """Give `Client` only when it is asked for, since it imports every schema."""
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from memoryd.client.library import Client

    return Client
