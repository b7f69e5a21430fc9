"""One process that takes its tests from orders."""

from __future__ import annotations

import base64
import io
import json
import re
import signal
import tarfile

from harness import Suite

PREFIX = "[testjobs-worker token] "

FIXTURES = """
    import pytest
    def note(text):
        with open("notes", "a") as file: file.write(text + " ")
    @pytest.fixture(scope="session")
    def database():
        note("connect"); yield; note("close")
    @pytest.fixture(scope="module", autouse=True)
    def table(database, request):
        note("create"); yield; note("drop")
        assert request.module.__name__ != "test_leaky"
"""


class Worker:
    def __init__(self, suite: Suite) -> None:
        self.process = suite.start(resident=True)
        self.log = ""
        self.turns = 0
        self.send("token token")

    def send(self, line: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def order(self, *names: str, hand: int = 1, patience: int = 360000) -> None:
        self.turns += 1
        self.send(f"turn {self.turns} {hand} {patience} 360000 0:0 {json.dumps(names)}")

    def until(self, frame: str) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            self.log += line
            if line.endswith(f"{PREFIX}{frame}\n"):
                return
        raise AssertionError(self.log)

    def finish(self) -> tuple[str, int]:
        """How each turn ended, and the exit code."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.close()
        self.log += self.process.stdout.read()
        print(self.log)
        return " ".join(re.findall(re.escape(PREFIX) + r"end \d+ (\S+)", self.log)), self.process.wait()


def test_fixtures_last_as_they_do_in_plain_pytest(suite: Suite) -> None:
    suite.write("conftest.py", FIXTURES)
    suite.write("test_a.py", "import sys\ndef test_1(): assert not sys.__stdin__.read()\ndef test_2(): assert 0")
    suite.write("test_leaky.py", "def test_3(): pass")
    worker = Worker(suite)
    worker.order("test_a.py::test_1")
    worker.until("want 1")
    for name in ("test_a.py::test_2", "test_leaky.py::test_3", "test_a.py::test_gone"):
        worker.order(name)
    assert worker.finish() == ("0 1 1 unable", 0)
    assert (suite.root / "notes").read_text() == "connect create drop create drop close "


def test_a_repeated_test_gets_new_fixtures_and_a_tied_one_follows_its_prerequisite(suite: Suite) -> None:
    suite.use("pytest_dependency")
    suite.write(
        "test_a.py",
        """
        import pytest
        @pytest.fixture
        def cart(): return []
        @pytest.mark.dependency()
        def test_1(cart): cart.append(1); assert cart == [1]
        @pytest.mark.dependency(depends=["test_1"])
        def test_2(): pass
        """,
    )
    worker = Worker(suite)
    for names in (["test_2"], ["test_1"], ["test_1"], ["test_1", "test_2"]):
        worker.order(*(f"test_a.py::{name}" for name in names))
    assert worker.finish() == ("0 0 0 0", 0)
    assert re.findall("] (NEEDS|PASSED|SKIPPED)", worker.log) == ["NEEDS", *["PASSED"] * 4]


def test_the_turns_behind_a_slow_one_are_given_back_while_it_runs(suite: Suite) -> None:
    slow = "def test_slow():\n    while not os.path.exists('go'): time.sleep(0.05)"
    suite.write("test_a.py", f"import os, time\n{slow}\ndef test_dropped(): assert 0\ndef test_kept(): pass")
    worker = Worker(suite)
    worker.order("test_a.py::test_slow", patience=0)
    worker.order("test_a.py::test_dropped")
    worker.until("yield 1")
    worker.order("test_a.py::test_kept", hand=2)
    suite.write("go", "")
    assert worker.finish() == ("0 0", 0)


def test_a_check_of_the_whole_session_is_not_hidden_by_a_failure(suite: Suite) -> None:
    check = "def pytest_sessionfinish(session):\n    if session.exitstatus == 0: session.exitstatus = 7"
    suite.write("conftest.py", check)
    suite.write("test_a.py", "def test_1(): assert 0")
    worker = Worker(suite)
    worker.order("test_a.py::test_1")
    assert worker.finish() == ("1", 7)


def test_a_signal_is_announced_before_a_test_can_answer_it(suite: Suite) -> None:
    block = "signal.pthread_sigmask(signal.SIG_BLOCK, [15])"
    suite.write("test_a.py", f"import signal\n{block}\ndef test_1(): signal.sigwait([15])")
    worker = Worker(suite)
    worker.order("test_a.py::test_1")
    worker.until("begin 1 0:0")
    worker.process.send_signal(signal.SIGTERM)
    worker.until("stopping")
    assert f"{PREFIX}end" not in worker.log
    worker.finish()


def test_a_doctest_keeps_its_names_for_another_turn(suite: Suite) -> None:
    suite.write("pytest.ini", "[pytest]\naddopts = --doctest-modules")
    suite.write("shop.py", 'def price():\n    """\n    >>> price()\n    2\n    """\n    return 2')
    worker = Worker(suite)
    worker.order("shop.py::shop.price")
    worker.order("shop.py::shop.price")
    assert worker.finish() == ("0 0", 0)


def test_a_module_that_was_loaded_before_the_source_is_loaded_again(suite: Suite) -> None:
    suite.write("shop.py", "PRICE = 1")
    suite.write("test_a.py", "import shop\ndef test_1(): assert shop.PRICE == 1")
    suite.env.update(PYTEST_PLUGINS="shop", PYTHONPATH=str(suite.root), TESTJOBS_SOURCE="rounds")
    archive, entry = io.BytesIO(), tarfile.TarInfo("shop.py")
    entry.size = 9
    with tarfile.open(fileobj=archive, mode="w:gz") as entries:
        entries.addfile(entry, io.BytesIO(b"PRICE = 2"))
    encoded = base64.b64encode(archive.getvalue()).decode()
    worker = Worker(suite)
    worker.send(f"round token {len(encoded)}\n{encoded}\ntoken token")
    worker.order("test_a.py::test_1")
    assert worker.finish() == ("1", 0)
