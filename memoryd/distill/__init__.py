"""Turning turns into a work log and into memories, by extraction or with a chat model."""
