"""Several daemons on one PostgreSQL database. This needs the `postgres` extra."""


async def live_nodes(url: str) -> list[str]:
    """Describe the daemons that are using a database."""
    from memoryd.daemon.fleet.database import open_pool  # Only now is the extra needed.
    from memoryd.daemon.fleet.nodes import Nodes

    async with open_pool(url) as pool:
        return [f"pid {node.pid} on {node.host}" for node in await Nodes(pool).live()]
