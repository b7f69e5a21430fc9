"""Tests for the plugin's log and exit code, however the user's tests behave."""

import os
import signal

import pytest

from harness import ONLY_FAILURES, Suite


def test_every_kind_of_test_gets_its_outcome(suite: Suite) -> None:
    suite.use("pytest_timeout", *(["pytest_subtests"] if pytest.version_tuple < (9,) else []))
    suite.write("pytest.ini", "[pytest]\naddopts = --doctest-modules")
    suite.write(
        "test_k.py",
        '''
        """
        >>> 1 + 1
        3
        """
        import time, unittest, pytest
        @pytest.fixture
        def leaky():
            yield
            raise OSError("still open")
        def test_teardown(leaky): pass
        @pytest.mark.xfail
        def test_xfail(): assert 0
        def test_renamed(record_xml_attribute): record_xml_attribute("classname", "x")
        def test_skipped_subtest(subtests):
            with subtests.test(): pytest.skip()
        def test_failed_subtest(subtests):
            with subtests.test(): assert 0
        @pytest.mark.timeout(0.1)
        def test_slow(): time.sleep(600)
        class Case(unittest.TestCase):
            def test_a(self):
                with self.subTest(): self.fail()
            def test_b(self): self.skipTest("no")
        ''',
    )
    ran = suite.run(*suite.listing())
    assert ran.words() == "FAILED FAILED SKIPPED PASSED PASSED FAILED FAILED FAILED SKIPPED"
    assert ran.code == ONLY_FAILURES
    assert "failed on teardown: OSError: still open" in ran.log


@pytest.mark.parametrize(
    ("params", "words"),
    [(None, "PASSED FAILED"), ([1, 2], "PASSED PASSED FAILED")],
)
def test_a_shared_fixtures_end_may_be_any_tests_fault(suite: Suite, params: object, words: str) -> None:
    suite.write(
        "test_f.py",
        f"""
        import pytest
        @pytest.fixture(scope="module", params={params})
        def leaks():
            found = []
            yield found
            assert not found
        def test_a(leaks): leaks.append(1)
        def test_b(leaks): pass
        """,
    )
    ran = suite.run(*list(suite.listing())[:3])
    assert (ran.words(), ran.code) == (words, 1)


@pytest.mark.parametrize("capture", ["fd", "no"])
def test_unruly_tests_report_nothing_but_themselves(suite: Suite, capture: str) -> None:
    suite.write("pytest.ini", f"[pytest]\naddopts = -p pytester --capture={capture}")
    suite.write(
        "test_u.py",
        """
        import os, pytest
        def test_nested(pytester):
            pytester.makepyfile(test_u2="def test_nested(): assert 0")
            pytester.runpytest_inprocess().assert_outcomes(failed=1)
            pytester.runpytest_subprocess().assert_outcomes(failed=1)
        def test_forges(): print("[testjobs 00000000] FAILED 1 0s", end="")
        def test_moves(): os.chdir("/")
        def test_patches(monkeypatch):
            monkeypatch.setattr(os, "getpid", lambda: 0)
            monkeypatch.setattr(os, "write", None)
        def test_child_goes_on():
            assert os.fork(), "only in the child"
            os.wait()
        """,
    )
    assert suite.batch() == ("PASSED PASSED PASSED PASSED PASSED", 0)


def test_a_test_that_closes_its_output_is_still_reported(suite: Suite) -> None:
    suite.write("test_c.py", "import os\ndef test_a(): os.close(1)\ndef test_b(): pass")
    assert suite.batch() == ("PASSED PASSED", 0)


def test_output_lies_between_the_marks_of_its_test(suite: Suite) -> None:
    suite.write(
        "test_o.py",
        """
        import logging, sys
        def test_a():
            print("OUT".lower(), end="")
            print("ERR".lower(), file=sys.stderr)
            logging.error("LOGGED".lower())
            assert 1 == 2
        def test_b(): print("quiet")
        """,
    )
    log = suite.run(*suite.listing()).log
    parts = ["START 1", "\nout\n", "\nerr\n", " logged\n", "E  ", "FAILED 1", "START 2", "\nquiet\n", "PASSED 2"]
    assert [log.count(part) for part in parts] == [1] * len(parts)
    assert sorted(parts, key=log.index) == parts


@pytest.mark.parametrize(
    "conftest",
    [
        "def pytest_sessionfinish(session): session.exitstatus = 1",
        "def pytest_sessionfinish(session): session.exitstatus = session.exitstatus or 1",
        "def pytest_terminal_summary(terminalreporter): terminalreporter._session.exitstatus = 1",
        "def pytest_runtestloop(session): session.testsfailed += 1; session.config.option.collectonly = False",
        "def pytest_unconfigure(): raise OSError",
        "import atexit, os; atexit.register(os.abort)",
    ],
)
def test_any_other_trouble_shows_in_the_exit_code(suite: Suite, conftest: str) -> None:
    suite.write("conftest.py", conftest)
    suite.write("test_v.py", "def test_a(): assert 0\ndef test_b(): pass")
    ran = suite.run("test_v.py::test_a", "test_v.py::test_b")
    assert ran.words() == "FAILED PASSED"
    assert ran.code not in (0, ONLY_FAILURES)
    assert suite.run("test_v.py::test_b").code != 0


def test_a_crash_leaves_its_stack_and_output(suite: Suite) -> None:
    suite.write("test_c.py", "import os\ndef test_a(): pass\ndef test_b(): print('last', 'words'); os.abort()")
    ran = suite.run(*suite.listing())
    assert (ran.words(), ran.code) == ("PASSED START", 128 + signal.SIGABRT)
    assert "last words" in ran.log
    assert ran.log.endswith('test_c.py", line 3 in test_b\n')


def test_a_hang_that_holds_the_interpreter_shows_its_stack_and_output(suite: Suite) -> None:
    suite.write(
        "test_h.py",
        """
        import logging, re
        def test_h():
            print("last", "words")
            logging.error("waiting for %s", "db")
            re.match("(a*)*b", "a" * 99)
        """,
    )
    suite.timeout = 8
    with suite.start("test_h.py::test_h") as process:
        assert process.stdout
        log = ""
        for line in process.stdout:
            log += line
            if "line 6 in test_h" in line:
                break
        os.killpg(process.pid, signal.SIGKILL)
    assert "last words" in log
    assert "waiting for db" in log


def test_a_late_test_of_a_batch_gets_its_whole_timeout_before_its_stack_is_shown(suite: Suite) -> None:
    suite.write(
        "test_s.py", "import time, pytest\n@pytest.mark.parametrize('n', range(40))\ndef test(n): time.sleep(0.25)"
    )
    suite.timeout = 11
    ran = suite.run(*suite.listing())
    assert ran.code == 0
    assert "Stack shortly before" not in ran.log.partition("START 1 ")[2]


@pytest.mark.parametrize(
    ("plugin", "mark"), [("pytest_rerunfailures", "reruns=1"), ("flaky.flaky_pytest_plugin", "max_runs=2")]
)
def test_a_pass_on_a_plugins_rerun_is_flaky(suite: Suite, plugin: str, mark: str) -> None:
    suite.use(plugin)
    suite.write(
        "test_r.py",
        f"""
        import pytest
        pytestmark = pytest.mark.flaky({mark})
        tries = []
        def test_recovers(): tries.append(1); assert len(tries) > 1
        def test_passes(): pass
        def test_fails(): assert 0
        @pytest.mark.xfail
        def test_expected(): assert 0
        """,
    )
    assert suite.batch()[0] == "FLAKY PASSED FAILED SKIPPED"
    assert suite.run("test_r.py::test_recovers").code == 0


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="only a later pytest-rerunfailures reruns for a subtest")
def test_a_rerun_makes_up_for_a_failed_subtest(suite: Suite) -> None:
    suite.use("pytest_rerunfailures")
    suite.write(
        "test_r.py",
        """
        import pytest
        pytestmark = pytest.mark.flaky(reruns=1)
        tries = []
        def test_recovers(subtests):
            tries.append(1)
            with subtests.test(): assert len(tries) > 1
        def test_fails(subtests):
            with subtests.test(): assert 0
        """,
    )
    assert suite.batch()[0] == "FLAKY FAILED"
    assert suite.run("test_r.py::test_recovers").code == 0


@pytest.mark.skipif(pytest.version_tuple >= (9,), reason="pytest-forked does not work with it")
def test_a_plugin_may_run_a_test_in_a_child_process(suite: Suite) -> None:
    suite.use("pytest_forked")
    suite.write(
        "test_f.py", "import pytest\npytestmark = pytest.mark.forked\ndef test_a(): pass\ndef test_b(): assert 0"
    )
    assert suite.batch() == ("PASSED FAILED", ONLY_FAILURES)
