"""The gateway: memory, and sessions of any length, for any client of a model API."""
