"""Things that a machine may lack. CI provides them all, so there a skip is a failure."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def need(present, reason):
    if present:
        return
    if os.environ.get("NBPROVIDER_TEST_NO_SKIPS"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
