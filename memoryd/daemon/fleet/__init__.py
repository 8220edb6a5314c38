"""Several daemons on one PostgreSQL database. This needs the `postgres` extra."""
