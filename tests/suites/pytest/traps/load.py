def test_load() -> None:
    pass


raise ImportError("a module is missing")
