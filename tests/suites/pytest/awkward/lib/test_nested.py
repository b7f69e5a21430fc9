import pytest


@pytest.mark.xfail
def test_fixed_long_ago() -> None:
    pass
