"""What a test does when its solver or tool is missing."""

import os

import pytest


def require(condition, reason):
    """Skip for a user, who need not have every solver. Fail in CI, which must."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
