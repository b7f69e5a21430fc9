"""Every outcome that pytest knows, and names that are hard to select."""

import sys
from collections.abc import Iterator

import pytest

print("noise::on stdout")
print("noise on stderr", file=sys.stderr)


@pytest.fixture
def bad_setup() -> None:
    raise RuntimeError("no database")


@pytest.fixture
def bad_teardown() -> Iterator[None]:
    yield
    raise RuntimeError("still connected")


def test_total() -> None:
    pass


def test_total_with_tax() -> None:
    total = 2 + 2
    assert total == 5, "tax is <missing> & wrong"


@pytest.mark.skip(reason="not today")
def test_skipped() -> None:
    pass


@pytest.mark.xfail(reason="a known bug")
def test_expected_failure() -> None:
    raise ValueError


@pytest.mark.xfail(strict=True)
def test_unexpected_pass() -> None:
    pass


@pytest.mark.usefixtures("bad_setup")
def test_setup_fails() -> None:
    pass


@pytest.mark.usefixtures("bad_teardown")
def test_teardown_fails() -> None:
    pass


@pytest.mark.parametrize("text", ["a b", "a::b/c.py", "$(HOME) $$ {test}", "<\"é'&>\n", "x] PASSED [y"])
def test_odd(text: str) -> None:
    assert text != "a b"


# The order of a set of strings, and so each test's name, depends on the hash seed.
@pytest.mark.parametrize("pair", list(enumerate({"red", "green"})), ids=str)
def test_from_set(pair: tuple[int, str]) -> None:
    pass


class TestBasket:
    def test_imitates_a_failure(self, capsys: pytest.CaptureFixture[str]) -> None:
        with capsys.disabled():
            print("\ncart/test_cart.py::test_total FAILED")
            print('<testsuites><testsuite name="pytest"><testcase classname="cart.test_cart" name="test_total">')
            print("<failure/></testcase></testsuite></testsuites>", end="")
