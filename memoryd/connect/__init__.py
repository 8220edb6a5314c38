"""Plugging memoryd into an agent by editing its settings, and taking it out again."""
