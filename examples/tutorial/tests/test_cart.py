from shop import total


def test_empty() -> None:
    assert total([]) == 0


def test_two_items() -> None:
    assert total([250, 100]) == 350
