"""A resident worker: one pytest session that collects every test, and then runs the tests that a driver assigns."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path

# Imported by name, since tests may patch `time`.
from time import monotonic
from typing import Any, Callable

import pytest

from testjobs_broken import BrokenFiles
from testjobs_commands import Assignment, Commands
from testjobs_coverage import Delivery
from testjobs_heartbeat import Heartbeat, Progress
from testjobs_log import Log
from testjobs_order import Order
from testjobs_run import ONLY_FAILURES, OUTPUT_BUDGET, Run
from testjobs_select import Selection
from testjobs_session import Settings, Wrapper, write_list
from testjobs_watch import Watch

# How long a test's teardown waits to learn which test comes next.
WANT_SECONDS = 2
# How much longer than a test's timeout the collection, or the end of the session, may take.
MARGIN_SECONDS = 600


def serve(log: Log, timeout: float, arguments: list[str], plugins: list[Any]) -> int:
    commands, heartbeat = Commands(), Heartbeat(log, timeout + MARGIN_SECONDS)
    watch = Watch(log, timeout, heartbeat)
    watch.fork()
    resident = Resident(log, watch, Everything(), commands, heartbeat)
    plugins += [Settings(collectonly=False, continue_on_collection_errors=True), *resident.plugins]
    plugins += [Delivery(log, collects_everything=True), resident.broken]
    return resident.exit_code(int(pytest.main(arguments, plugins)))


class Everything(Selection):
    """Collects the same tests as the listing."""

    def __init__(self) -> None:
        super().__init__([], listed=False, narrowed=False)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Wrapper:
        yield
        self.index(session.items)
        self.files = dict.fromkeys(item.path for item in session.items)

    def leads_to_a_test(self, path: Path) -> bool:
        return True

    pytest_collection_modifyitems = None  # type: ignore[assignment]


class Nothing(pytest.Item):
    """A stand-in for the next test that makes pytest tear down everything but the session's fixtures."""

    module = cls = function = instance = None

    def runtest(self) -> None:
        raise NotImplementedError


class Next:
    """A proxy for the next test, which is chosen only when a teardown asks which fixtures to keep."""

    def __init__(self, choose: Callable[[], pytest.Item]) -> None:
        self.choose = choose
        self.choice: pytest.Item | None = None

    def chosen(self) -> pytest.Item:
        if self.choice is None:
            self.choice = self.choose()
        return self.choice

    def __getattr__(self, name: str) -> Any:
        return getattr(self.chosen(), name)


class Memory:
    """Detects whether the kernel has killed a process of this container for lack of memory."""

    def __init__(self) -> None:
        self.counters = []
        for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"):
            with suppress(OSError):
                self.counters.append(os.open(path, os.O_RDONLY))
        self.before = self._kills()
        self.has_run_out = False

    def _kills(self) -> list[bytes]:
        lines = (line for it in self.counters for line in os.pread(it, 4096, 0).splitlines())
        return [line for line in lines if line.startswith(b"oom_kill ")]

    def check(self) -> bool:
        self.has_run_out = self._kills() != self.before
        return self.has_run_out


class Resident(Run):
    def __init__(self, log: Log, watch: Watch, selection: Selection, commands: Commands, heartbeat: Heartbeat) -> None:
        super().__init__(log, watch, selection)
        self.commands, self.heartbeat, self.memory = commands, heartbeat, Memory()
        self.order, self.broken = Order(), BrokenFiles(log)
        self.plugins.append(self.order)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:  # type: ignore[override]
        write_list(self.log, session, self.order, self.broken)
        self.log.write("[testjobs -] collected")
        self.nothing = Nothing.from_parent(session, name="testjobs")
        self.heartbeat.publish(Progress())
        self.heartbeat.set_token(self.commands.wait_for_token())
        self.heartbeat.frame("ready")
        while self.heartbeat.token and not self.memory.has_run_out:
            assignment = self.commands.next()
            if assignment is None:
                break
            self.run_assignment(assignment, session)
            if session.shouldfail or session.shouldstop:
                raise session.Failed(session.shouldfail or session.shouldstop)
        limit = monotonic() + self.watch.hang_seconds + MARGIN_SECONDS
        self.heartbeat.publish(self.heartbeat.progress._replace(limit=limit))
        self.heartbeat.repeat_failures()
        self.heartbeat.frame("leaving")
        # Every failure so far belongs to an assignment. Later failures belong to the session, whose checks expect a
        # count of zero.
        session.testsfailed = self.accounted = 0
        self.any_failed = self.teardowns.failed = False
        return True

    def items_of(self, assignment: Assignment | None) -> list[pytest.Item]:
        """The items of the assignment's tests, or an empty list if any of the tests was not collected."""
        known = self.selection.items
        if assignment is None or not all(name in known for name in assignment.names):
            return []
        return [item for name in dict.fromkeys(assignment.names) for item in known[name]]

    def run_assignment(self, assignment: Assignment, session: pytest.Session) -> None:
        self.heartbeat.frame(f"begin {assignment.number} {assignment.label}")
        now, number = monotonic(), assignment.number
        last = self.heartbeat.progress.last_finished
        progress = Progress(now + assignment.steal_after, assignment.generation, now + assignment.limit, number, last)
        self.heartbeat.publish(progress, assignment.label)
        self.numbers = {name: number for number, name in enumerate(dict.fromkeys(assignment.names), 1)}
        self.any_failed, self.teardowns.failed, self.budget = False, False, OUTPUT_BUDGET
        items, unaccounted = self.items_of(assignment), session.testsfailed - self.accounted
        following = Next(lambda: self.choose_next(assignment, items))
        for item, nextitem in zip(items, [*items[1:], following]):
            # Drop the output of the test's earlier iterations.
            getattr(item, "_report_sections", []).clear()
            # A doctest clears its namespace when it ends, but may be assigned again.
            namespace = getattr(getattr(item, "dtest", None), "globs", {})
            before = dict(namespace)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
            namespace.update(before)
        following.chosen()
        if session.testsfailed - self.accounted > unaccounted or (self.any_failed and self.teardowns.failed):
            code = 1
        else:
            code = ONLY_FAILURES if self.any_failed else 0
        end = "oom" if self.memory.check() else str(code) if items else "unable"
        if end != "0":
            self.heartbeat.fail(assignment.number, end, assignment.label)
        clear = " clear" if self.teardowns.nothing_pending(session) else ""
        self.heartbeat.frame(f"end {number} {end}{clear}")
        self.heartbeat.publish(Progress(last_finished=number))

    def choose_next(self, assignment: Assignment, items: list[pytest.Item]) -> pytest.Item:
        yield_at = self.heartbeat.progress.yield_at
        self.heartbeat.publish(Progress(math.inf, *self.heartbeat.progress[1:]))
        start = monotonic()
        if start >= yield_at:
            self.commands.drop_generation(assignment.generation)
            self.heartbeat.frame(f"yield {assignment.generation}")
        following = self.commands.after(assignment, 0)
        if following is None and not self.commands.ended:
            self.heartbeat.frame(f"want {assignment.number}")
            following = self.commands.after(assignment, WANT_SECONDS)
            self.result.waited += monotonic() - start
        first = next(iter(self.items_of(following)), self.nothing)
        # If a test followed itself, pytest would keep the test's fixtures.
        return self.nothing if first in items[-1:] else first
