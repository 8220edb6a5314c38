"""What `memoryd doctor` checks."""
