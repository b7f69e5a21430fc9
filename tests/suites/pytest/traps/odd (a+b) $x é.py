def test_odd() -> None:
    pass
