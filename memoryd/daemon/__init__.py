"""The daemon's process, and what runs in it: the supervisor, the bus and background tasks."""
