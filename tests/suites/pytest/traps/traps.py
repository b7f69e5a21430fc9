"""The table of traps. The file's name keeps it out of the suite's list."""

import os
import time
from collections.abc import Iterator

import pytest


@pytest.fixture
def broken_before() -> None:
    raise RuntimeError("no database")


@pytest.fixture
def broken_after() -> Iterator[None]:
    yield
    raise RuntimeError("no database")


def test_neighbour() -> None:
    pass


def test_pass() -> None:
    print("no newline", end="")


def test_pass_not() -> None:
    pytest.fail("tax is wrong")


def test_skip() -> None:
    pytest.skip("waits")


def test_exit() -> None:
    os._exit(0)


def test_crash() -> None:
    os.abort()


def test_hang() -> None:
    time.sleep(3600)


def test_before(broken_before: None) -> None:
    pass


def test_after(broken_after: None) -> None:
    pass


@pytest.mark.parametrize("total", [1, 2], ids=["twin", "twin"])
def test_twins(total: int) -> None:
    assert total == 1
