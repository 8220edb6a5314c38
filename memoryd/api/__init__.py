"""The HTTP door, and the daemon's process around it."""
