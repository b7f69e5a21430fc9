"""A file and a test with the same names as in cart/."""


def test_total() -> None:
    raise AssertionError("out of stock")
