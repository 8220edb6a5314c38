"""Deciding whether a new memory is a duplicate, and what it may conflict with."""
