"""The store for a team or a fleet: PostgreSQL with pgvector. It needs the `postgres` extra."""
