"""Measurements of a real daemon. Run one as `python -m benchmarks.NAME --data FOLDER`."""
