"""Ranked search for a query, and context built without one."""
