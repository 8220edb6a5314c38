"""A project's notes: the writers' operations, their checker, and rules."""
