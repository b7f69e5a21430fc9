from shop import shipping


def test_small_order_pays() -> None:
    assert shipping(4999) == 499


def test_free_from_fifty() -> None:
    assert shipping(5000) == 0
