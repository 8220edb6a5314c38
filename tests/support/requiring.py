"""Tests that need something optional. A developer may lack it; CI may not."""

import os

import pytest

# Read at import, as each test runs in a clean environment.
IN_CI = os.environ.get("CI", "").lower() in ("1", "true")


def require(present, reason):
    """Unless `present`, skip the test with `reason`, or fail it in CI."""
    __tracebackhide__ = True
    if not present:
        if IN_CI:
            pytest.fail(f"CI must run this test, but {reason}", pytrace=False)
        pytest.skip(reason)
