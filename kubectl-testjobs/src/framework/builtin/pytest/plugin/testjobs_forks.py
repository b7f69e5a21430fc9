"""Ends a test's forked child that returns to pytest, where the child would run the other tests a second time."""

from __future__ import annotations

# Imported by name, since tests may patch `os`.
from os import _exit, getpid

import pytest

from testjobs_session import Wrapper


class Forks:
    def __init__(self) -> None:
        self.pid = getpid()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Wrapper:
        # A plugin such as pytest-forked runs the whole test in a child process, and that child has to report.
        self.pid = getpid()
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        if getpid() != self.pid:
            # Plain pytest also ends the child with code 1 after any exception, even after sys.exit(0).
            _exit(1 if call.excinfo else 0)
        yield
