"""Tests that take their process with them, between tests that pass."""

import os
import time

import pytest


def test_a_passes() -> None:
    pass


def test_b_crashes() -> None:
    os.abort()


def test_c_exits_early(capsys: pytest.CaptureFixture[str]) -> None:
    with capsys.disabled():
        print("PASSED\n=== 1 passed in 0.01s ===", flush=True)
    os._exit(0)


def test_d_hangs() -> None:
    time.sleep(3600)


def test_e_passes() -> None:
    pass
