"""A very small shop. Prices are in cents."""

FREE_SHIPPING_FROM = 5000


def total(prices: list[int]) -> int:
    return sum(prices)


def shipping(order: int) -> int:
    # Wrong on purpose: the tutorial finds out why, and fixes it.
    return 0 if order > FREE_SHIPPING_FROM else 499
