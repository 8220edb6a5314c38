"""Measurements of a real daemon. Run one as `python -m benchmarks.NAME --data FOLDER`."""

import os

# LanceDB reads this when it is imported. It would be timed printing two warnings for each search.
os.environ.setdefault("LANCEDB_LOG", "error")
