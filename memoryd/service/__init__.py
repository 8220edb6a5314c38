"""What memoryd can do, as plain functions. Every door reaches them through `table.Caller`."""
