"""Reports each test as it ends, and chooses the exit code of the process."""

from __future__ import annotations

import json
import logging
import os
from contextlib import suppress

import pytest

from testjobs_depends import Prerequisites
from testjobs_forks import Forks
from testjobs_log import Log
from testjobs_select import Selection
from testjobs_session import Muted, Wrapper, name_of, relative
from testjobs_teardown import SharedTeardowns, may_hide_more
from testjobs_watch import CAPTURE, Watch

# The exit code which means that nothing went wrong besides the reported test failures.
ONLY_FAILURES = 86

# The kubelet keeps 10 MiB of a log by default, and test output must not push the reports out.
OUTPUT_BUDGET = 4 << 20
SECTION_CHARACTERS = 1 << 20


class Result:
    """The combined result of all of pytest's reports on one test."""

    def __init__(self) -> None:
        self.word = "UNKNOWN"
        self.message = ""
        self.seconds = 0.0
        # How much of `seconds` was spent waiting for a driver.
        self.waited = 0.0
        self.sections: set[tuple[str, str]] = set()
        self.prerequisite: str | None = None
        # The result before the current item, which a rerun restores. Items that share an id are one test.
        self.earlier = self.word, self.message
        # Why the first failed try failed, whether or not a plugin then ran the test again.
        self.first_failure: str | None = None

    def note_failure(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if self.first_failure is None:
            self.first_failure = self.message if self.word == "FAILED" else why_failed(report)

    def conclude(self) -> None:
        if self.first_failure is not None and self.word in ("PASSED", "SKIPPED"):
            self.word, self.message = "FLAKY", self.first_failure

    def add(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        subtest = type(report).__name__.lower() == "subtestreport"
        self.seconds += 0 if subtest else max(getattr(report, "duration", 0), 0)
        if str(report.outcome) == "rerun":
            self.note_failure(report)
            self.word, self.message = self.earlier
        elif report.failed and self.word != "FAILED":
            stage = f"failed on {report.when}: " if report.when in ("setup", "teardown", "collect") else ""
            self.word, self.message = "FAILED", stage + why_failed(report)
        elif subtest or self.word in ("FAILED", "SKIPPED"):
            pass
        elif report.skipped:
            self.word, self.message = "SKIPPED", why_skipped(report)
        elif report.passed and report.when == "call":
            self.word = "PASSED"


def why_failed(report: pytest.TestReport | pytest.CollectReport) -> str:
    crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", "").strip()
    lines = report.longreprtext.strip().splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E  ")]
    return next(iter(crash.splitlines() or errors or lines[-1:]), "")


def why_skipped(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "wasxfail"):
        return report.wasxfail or "expected failure"
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return reason[len("Skipped: ") :] if reason.startswith("Skipped: ") else reason


class Untouched(int):
    """An exit status of a distinct type, which reveals whether a later hook has set the status again."""


class Run:
    def __init__(self, log: Log, watch: Watch, selection: Selection) -> None:
        self.log, self.watch, self.selection = log, watch, selection
        self.numbers = {name: number for number, name in enumerate(selection.names, 1)}
        self.prerequisites = Prerequisites(selection)
        self.session: pytest.Session | None = None
        self.result = Result()
        self.budget = OUTPUT_BUDGET
        self.shared_capture = False
        self.any_failed = False
        self.has_records = False
        self.teardowns = SharedTeardowns()
        self.plugins = [selection, self.teardowns, Forks(), self]
        # How many of the failures that pytest counts have been reported.
        self.accounted = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session, self.config = session, session.config
        self.muted = Muted(self.config)
        self.watch.catch_crashes()
        handler = getattr(self.config.pluginmanager.get_plugin("logging-plugin"), "report_handler", None)
        if handler:
            format_record = handler.format

            def format_and_share(record: logging.LogRecord) -> str:
                text: str = format_record(record)
                self.has_records = True
                with suppress(OSError):
                    self.watch.records.write(text.encode(errors="replace") + b"\n")
                return text

            handler.format = format_and_share

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Wrapper:
        for name in self.numbers:
            if name not in self.selection.items:
                self.report_absent(name)
        yield

    def report_absent(self, name: str) -> None:
        self.begin(name)
        obstacle = self.selection.obstacle(name)
        # A file that skips itself does not prove that it has a test of this name.
        if obstacle and (obstacle.failed or self.selection.listed):
            self.take(obstacle)
            self.accounted = self.selection.errors
        elif self.selection.listed:
            self.result.word = "GONE"
        else:
            self.result.word, self.result.message = "FAILED", f"not found: {name}"
        self.end(name)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        name = name_of(item)
        # Items that share an id are one test.
        namesakes = self.selection.items[name] if name in self.numbers else []
        if item in namesakes[:1]:
            self.begin(name)
        failures = item.session.testsfailed
        self.result.earlier = self.result.word, self.result.message
        outcome = yield
        if outcome.excinfo is not None or not namesakes:
            return
        if self.result.word == "FAILED":
            self.accounted += item.session.testsfailed - failures
        if self.result.prerequisite:
            self.result.word, self.result.message = "NEEDS", self.result.prerequisite
        else:
            self.prerequisites.judged.add(item)
        if item is namesakes[-1]:
            self.end(name)

    def begin(self, name: str) -> None:
        self.result = Result()
        self.log.mark("START", f"{self.numbers[name]} {name}")
        self.watch.note_progress(in_test=True)

    def end(self, name: str) -> None:
        result = self.result
        result.conclude()
        self.any_failed |= result.word == "FAILED"
        self.watch.note_progress(in_test=False)
        message = next(iter(result.message.strip().splitlines()), "")
        seconds, line = max(result.seconds - result.waited, 0), self.locate(name)
        self.log.mark(result.word, f"{self.numbers[name]} {seconds:.4f}s{line} {message}")

    def locate(self, name: str) -> str:
        """Returns the suffix for the test's line. Also marks the test's file if its name has another, as when inherited."""
        item = next(iter(self.selection.items.get(name, ())), None)
        if item is None or item.location[1] is None or item.location[1] < 0:
            return ""
        if not item.nodeid.startswith(item.location[0] + "::"):
            file = relative(self.config.rootpath / item.location[0], self.config.invocation_params.dir)
            self.log.mark("FILE", json.dumps(file))
        return f"@{item.location[1] + 1}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        # While a test runs, descriptors 1 and 2 are the files in which pytest captures the test's output.
        if self.shared_capture:
            return
        with suppress(OSError):
            if not os.path.sameopenfile(1, self.log.file.fileno()):
                self.watch.notify(CAPTURE, 1, 2)
        self.shared_capture = True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Wrapper:
        if call.excinfo and call.excinfo.errisinstance((pytest.skip.Exception, pytest.fail.Exception)):
            self.result.prerequisite = self.prerequisites.missing(item, call.excinfo.tb)
        outcome = yield
        # The flaky plugin never logs the report of a try that it repeats.
        if outcome.excinfo is None and outcome.get_result().failed:
            self.result.note_failure(outcome.get_result())

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Wrapper:
        with self.muted:
            yield
        self.take(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logstart(self) -> Wrapper:
        with self.muted:
            yield

    pytest_runtest_logfinish = pytest_runtest_logstart

    def take(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self.result.add(report)
        # Each report repeats the sections of the earlier reports.
        sections = [it for it in report.sections if it not in self.result.sections]
        self.result.sections.update(sections)
        if not report.passed and not report.skipped:
            sections.append(("Traceback" if report.failed else "Traceback of an earlier try", report.longreprtext))
        for title, text in sections:
            most = max(min(self.budget, SECTION_CHARACTERS), 200 if report.passed else 4096)
            self.log.section(title, text, most)
            self.budget -= min(len(text), most)
        if self.has_records:
            self.has_records = False
            with suppress(OSError):
                self.watch.records.truncate(0)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Wrapper:
        # Every traceback is in the log already.
        session.config.option.tbstyle = "no"
        if session.exitstatus == pytest.ExitCode.TESTS_FAILED and session.testsfailed == self.accounted > 0:
            session.exitstatus = Untouched(session.exitstatus)
        yield

    def exit_code(self, code: int) -> int:
        if self.session is None:
            return code
        explained = code == pytest.ExitCode.TESTS_FAILED and isinstance(self.session.exitstatus, Untouched)
        nothing_to_run = code == pytest.ExitCode.NO_TESTS_COLLECTED and not self.session.items
        if code and not explained and not nothing_to_run:
            return code
        if not self.any_failed:
            return 0
        in_doubt = self.teardowns.failed or (explained and may_hide_more(self.config))
        return ONLY_FAILURES if len(self.numbers) > 1 and not in_doubt else 1
