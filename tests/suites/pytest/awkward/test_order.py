import uuid

import pytest


@pytest.mark.dependency
def test_first() -> None:
    pass


@pytest.mark.dependency(depends=["test_first"])
def test_then() -> None:
    print("cart is", "empty")
    raise AssertionError("no total")


@pytest.mark.parametrize("key", [str(uuid.uuid4())])
def test_unstable(key: str) -> None:
    pass
