import time


def test_hangs() -> None:
    print("waiting for", "the database")
    time.sleep(3600)
