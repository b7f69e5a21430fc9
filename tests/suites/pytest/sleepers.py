"""For benchmarks: a test for each number of seconds in $DURATIONS."""

import json
import os
import time

import pytest


@pytest.mark.parametrize("seconds", json.loads(os.environ["DURATIONS"]))
def test_sleeps(seconds: float) -> None:
    time.sleep(seconds)
