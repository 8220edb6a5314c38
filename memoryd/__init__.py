"""A lasting, exact memory for coding agents."""
