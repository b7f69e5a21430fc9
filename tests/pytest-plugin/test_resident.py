"""Tests for the resident worker: one pytest process that runs the tests which commands assign to it."""

from __future__ import annotations

import base64
import io
import json
import re
import signal
import tarfile
from collections.abc import Iterator

import pytest

from harness import Suite

PREFIX = "[testjobs token] "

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
        self.lines = self.unpacked_lines()
        self.log = ""
        self.assigned = self.packed = 0
        self.send("token token")

    def unpacked_lines(self) -> Iterator[str]:
        assert self.process.stdout
        for line in self.process.stdout:
            before, is_packed, packed = line.partition(f"{PREFIX}packed ")
            self.packed += bool(is_packed)
            marks = [mark.partition(" ")[2] + "\n" for mark in packed[:-1].split("\t")]
            yield from [before + marks[0], *marks[1:]] if is_packed else [line]

    def send(self, line: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def assign(self, *names: str, generation: int = 1, steal_after: int = 360000) -> None:
        self.assigned += 1
        self.send(f"turn {self.assigned} {generation} {steal_after} 360000 0:0 {json.dumps(names)}")

    def until(self, frame: str) -> None:
        for line in self.lines:
            self.log += line
            if line.endswith(f"{PREFIX}{frame}\n"):
                return
        raise AssertionError(self.log)

    def finish(self) -> tuple[str, int]:
        """Returns how each assignment ended, and the worker's exit code."""
        assert self.process.stdin
        self.process.stdin.close()
        self.log += "".join(self.lines)
        print(self.log)
        return " ".join(re.findall(re.escape(PREFIX) + r"end \d+ (\S+)", self.log)), self.process.wait()


def test_fixtures_last_as_they_do_in_plain_pytest(suite: Suite) -> None:
    suite.write("conftest.py", FIXTURES)
    suite.write("test_a.py", "import sys\ndef test_1(): assert not sys.__stdin__.read()\ndef test_2(): assert 0")
    suite.write("test_leaky.py", "def test_3(): pass")
    worker = Worker(suite)
    worker.assign("test_a.py::test_1")
    worker.until("want 1")
    for name in ("test_a.py::test_2", "test_leaky.py::test_3", "test_a.py::test_gone"):
        worker.assign(name)
    assert worker.finish() == ("0 86 1 unable", 0)
    assert (suite.root / "notes").read_text() == "connect create drop create drop close "


def test_a_repeated_test_gets_new_fixtures_and_a_grouped_test_follows_its_prerequisite(suite: Suite) -> None:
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
        worker.assign(*(f"test_a.py::{name}" for name in names))
    assert worker.finish() == ("0 0 0 0", 0)
    assert re.findall("] (NEEDS|PASSED|SKIPPED)", worker.log) == ["NEEDS", *["PASSED"] * 4]


def test_queued_assignments_are_yielded_while_a_slow_assignment_runs(suite: Suite) -> None:
    slow = "def test_slow():\n    while not os.path.exists('go'): time.sleep(0.05)"
    suite.write("test_a.py", f"import os, time\n{slow}\ndef test_dropped(): assert 0\ndef test_kept(): pass")
    worker = Worker(suite)
    worker.assign("test_a.py::test_slow", steal_after=0)
    worker.assign("test_a.py::test_dropped")
    worker.until("yield 1")
    worker.assign("test_a.py::test_kept", generation=2)
    suite.write("go", "")
    assert worker.finish() == ("0 0", 0)


def test_a_check_of_the_whole_session_is_not_hidden_by_a_failure(suite: Suite) -> None:
    check = "def pytest_sessionfinish(session):\n    if session.exitstatus == 0: session.exitstatus = 7"
    suite.write("conftest.py", check)
    suite.write("test_a.py", "def test_1(): assert 0")
    worker = Worker(suite)
    worker.assign("test_a.py::test_1")
    assert worker.finish() == ("86", 7)


def test_a_signal_is_announced_before_a_test_can_answer_it(suite: Suite) -> None:
    block = "signal.pthread_sigmask(signal.SIG_BLOCK, [15])"
    suite.write("test_a.py", f"import signal\n{block}\ndef test_1(): signal.sigwait([15])")
    worker = Worker(suite)
    worker.assign("test_a.py::test_1")
    worker.until("begin 1 0:0")
    worker.process.send_signal(signal.SIGTERM)
    worker.until("stopping")
    assert f"{PREFIX}end" not in worker.log
    worker.finish()


def test_a_doctest_keeps_its_names_for_another_assignment(suite: Suite) -> None:
    suite.write("pytest.ini", "[pytest]\naddopts = --doctest-modules")
    suite.write("shop.py", 'def price():\n    """\n    >>> price()\n    2\n    """\n    return 2')
    worker = Worker(suite)
    worker.assign("shop.py::shop.price")
    worker.assign("shop.py::shop.price")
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
    worker.assign("test_a.py::test_1")
    assert worker.finish() == ("86", 0)


def test_a_failure_is_repeated_during_a_later_assignment_and_when_the_process_dies(suite: Suite) -> None:
    crash = "def test_2():\n    while not os.path.exists('go'): time.sleep(0.05)\n    os._exit(3)"
    suite.write("test_a.py", f"import os, time\ndef test_1(): assert 0\n{crash}")
    worker = Worker(suite)
    worker.assign("test_a.py::test_1")
    worker.assign("test_a.py::test_2")
    failed = f"{PREFIX}failed 1 86 0:0\n"
    worker.until("begin 2 0:0")
    assert worker.log.index(failed) < worker.log.index(f"{PREFIX}end 1 86")
    worker.until("alive 1 1")
    assert worker.log.endswith(f"{failed}{PREFIX}alive 1 1\n")
    worker.log = ""
    suite.write("go", "")
    assert worker.finish() == ("", 3)
    assert worker.log.endswith(failed)


FIXTURE = "import pytest\n@pytest.fixture(scope='{}', autouse=True)\ndef it(request): {}"


@pytest.mark.parametrize(
    ("conftest", "ends"),
    [
        ("", "0 clear,0 clear"),
        (FIXTURE.format("function", "yield; assert 0"), "86 clear,86 clear"),
        (FIXTURE.format("session", "return 1"), "0 clear,0 clear"),
        (FIXTURE.format("session", "yield"), "0,0"),
        (FIXTURE.format("module", "yield"), "0,0 clear"),
        (FIXTURE.format("module", "yield; assert 0"), "0,1 clear"),
        (FIXTURE.format("module", "request.addfinalizer(lambda: 1 / 0)"), "0,1 clear"),
        (FIXTURE.format("function", "request.session.addfinalizer(print)"), "0,0"),
        ("def pytest_sessionfinish(): pass", "0,0"),
        ("def pytest_unconfigure(): pass", "0,0"),
        ("def pytest_terminal_summary(): pass", "0,0"),
        ("def pytest_configure(config): config.add_cleanup(print)", "0,0"),
        ("def pytest_configure(config): config.addinivalue_line('filterwarnings', 'error')", "0,0"),
        ("import atexit; atexit.register(print)", "0,0"),
    ],
)
def test_an_end_frame_shows_shared_and_pending_teardowns(suite: Suite, conftest: str, ends: str) -> None:
    suite.write("conftest.py", conftest)
    suite.write("test_a.py", "def test_1(): pass\ndef test_2(): pass")
    assert ends_of_two_assignments(suite) == ends


def test_an_xunit_teardown_is_shared_and_pending(suite: Suite) -> None:
    suite.write("test_a.py", "def teardown_module(): assert 0\ndef test_1(): pass\ndef test_2(): pass")
    assert ends_of_two_assignments(suite) == "0,1 clear"


def ends_of_two_assignments(suite: Suite) -> str:
    worker = Worker(suite)
    worker.assign("test_a.py::test_1")
    worker.assign("test_a.py::test_2")
    worker.finish()
    return ",".join(re.findall(re.escape(PREFIX) + r"end \d+ (.*)", worker.log))


def test_a_forked_child_that_returns_to_pytest_reads_no_commands(suite: Suite) -> None:
    suite.write(
        "test_a.py",
        """
        import os, signal, sys
        def test_1():
            signal.alarm(60)
            pid = os.fork()
            if not pid: sys.exit(0)
            os.waitpid(pid, 0)
        def test_2(): open("runs", "a").write("x")
        """,
    )
    worker = Worker(suite)
    worker.assign("test_a.py::test_1")
    worker.assign("test_a.py::test_2")
    worker.send("rest 2")
    worker.until("end 2 0 clear")
    assert worker.finish() == ("0 0", 0)
    assert (suite.root / "runs").read_text() == "x"


def test_a_worker_that_gives_up_on_an_assignment_names_it(suite: Suite) -> None:
    suite.write("test_a.py", "import time\ndef test_1(): time.sleep(600)")
    worker = Worker(suite)
    worker.send('turn 1 1 360000 0 0:0 ["test_a.py::test_1"]')
    assert worker.finish() == ("", 128 + signal.SIGKILL)
    assert worker.log.endswith(f"{PREFIX}failed 1 timeout 0:0\n")


def test_the_marks_of_quick_tests_are_packed_in_order_with_their_output_and_survive_a_crash(suite: Suite) -> None:
    quick = "@pytest.mark.parametrize('n', range(300))\ndef test(n): n % 100 or os.write(1, b'<%d>' % n)"
    suite.write("test_a.py", f"import os, pytest\n{quick}\ndef test_crash(): os.kill(os.getpid(), 9)")
    suite.list_args = ["-s"]
    worker = Worker(suite)
    for name in [*(f"test[{n}]" for n in range(300)), "test_crash"]:
        worker.assign(f"test_a.py::{name}")
    assert worker.finish() == (" ".join(["0"] * 300), 137)
    assert worker.packed > 0
    assert re.findall(r"START 1 \S+\[(\d+)\]\n<(\d+)>", worker.log) == [(n, n) for n in ("0", "100", "200")]
    assert "START 1 test_a.py::test_crash" in worker.log
