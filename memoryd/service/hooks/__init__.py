"""Answering agents' hooks."""
