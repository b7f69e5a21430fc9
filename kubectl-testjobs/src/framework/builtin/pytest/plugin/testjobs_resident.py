"""A worker: one session that collects every test, and then runs those that its driver hands it."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

# By name, since tests replace what is in `time`.
from time import monotonic
from typing import Any, Callable

import pytest

from testjobs_keeper import Keeper
from testjobs_log import Log
from testjobs_orders import Orders, Turn
from testjobs_run import OUTPUT_BUDGET, Run
from testjobs_select import Selection
from testjobs_session import Settings, Wrapper, write_list
from testjobs_watch import Watch

# How long a test's teardown waits to hear what follows it.
WANT_SECONDS = 2
# What collecting, and ending the session, may take beyond a test's timeout.
MARGIN_SECONDS = 600


def serve(log: Log, timeout: float, arguments: list[str], plugins: list[Any]) -> int:
    orders, keeper = Orders(), Keeper(log, timeout + MARGIN_SECONDS)
    watch = Watch(log, timeout, keeper)
    watch.fork()
    resident = Resident(log, watch, Everything(), orders, keeper)
    plugins += [Settings(log, collectonly=False, continue_on_collection_errors=True), resident.selection, resident]
    return resident.exit_code(int(pytest.main(arguments, plugins)))


class Everything(Selection):
    """Collects just what the listing does."""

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
    """As the next test, it has all torn down but the session's fixtures."""

    module = cls = function = instance = None

    def runtest(self) -> None:
        raise NotImplementedError


class Next:
    """Stands for the next test, which is chosen only when a teardown asks what it needs."""

    def __init__(self, choose: Callable[[], pytest.Item]) -> None:
        self.chosen = lru_cache(maxsize=None)(choose)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.chosen(), name)


class Memory:
    """Tells whether the kernel has killed a process of this container for memory."""

    def __init__(self) -> None:
        self.counters = []
        for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"):
            with suppress(OSError):
                self.counters.append(os.open(path, os.O_RDONLY))
        self.before = self._kills()

    def _kills(self) -> list[bytes]:
        lines = (line for it in self.counters for line in os.pread(it, 4096, 0).splitlines())
        return [line for line in lines if line.startswith(b"oom_kill ")]

    def ran_out(self) -> bool:
        return self._kills() != self.before


class Resident(Run):
    def __init__(self, log: Log, watch: Watch, selection: Selection, orders: Orders, keeper: Keeper) -> None:
        super().__init__(log, watch, selection)
        self.orders, self.keeper, self.memory = orders, keeper, Memory()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:  # type: ignore[override]
        write_list(self.log, session)
        self.log.write("[testjobs-worker] collected")
        self.nothing = Nothing.from_parent(session, name="testjobs")
        self.keeper.note(limit=math.inf)
        self.keeper.introduce(self.orders.greeting())
        self.keeper.frame("ready")
        while self.keeper.token and not self.memory.ran_out():
            turn = self.orders.next()
            if turn is None:
                break
            self.take_turn(turn, session)
            if session.shouldfail or session.shouldstop:
                raise session.Failed(session.shouldfail or session.shouldstop)
        self.keeper.note(limit=monotonic() + self.watch.patience + MARGIN_SECONDS)
        self.keeper.frame("leaving")
        # Each failure is some turn's. What fails from here on is the session's, and its checks expect a clean slate.
        session.testsfailed = self.accounted = 0
        self.any_failed = False
        return True

    def items_of(self, turn: Turn | None) -> list[pytest.Item]:
        """Empty unless all its tests were collected."""
        known = self.selection.items
        if turn is None or not all(name in known for name in turn.names):
            return []
        return [item for name in dict.fromkeys(turn.names) for item in known[name]]

    def take_turn(self, turn: Turn, session: pytest.Session) -> None:
        self.keeper.frame(f"begin {turn.number} {turn.label}")
        self.keeper.note(hand=turn.hand, due=monotonic() + turn.patience, limit=monotonic() + turn.limit)
        # Each turn's log is read alone, and its first mark shows the token.
        self.log.mark("PYTEST", pytest.__version__)
        self.numbers = {name: number for number, name in enumerate(dict.fromkeys(turn.names), 1)}
        self.any_failed, self.budget = False, OUTPUT_BUDGET
        items, failures = self.items_of(turn), session.testsfailed
        following = Next(lambda: self.choose_next(turn, items))
        for item, nextitem in zip(items, [*items[1:], following]):
            # An earlier iteration's output is not this one's.
            getattr(item, "_report_sections", []).clear()
            # A doctest empties its namespace as it ends, and may get another turn.
            namespace = getattr(getattr(item, "dtest", None), "globs", {})
            before = dict(namespace)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
            namespace.update(before)
        following.chosen()
        code = int(self.any_failed or session.testsfailed > failures)
        self.keeper.frame(f"end {turn.number} {'oom' if self.memory.ran_out() else code if items else 'unable'}")
        self.keeper.note(over=turn.number, limit=math.inf)

    def choose_next(self, turn: Turn, items: list[pytest.Item]) -> pytest.Item:
        due = self.keeper.due
        self.keeper.note(due=math.inf)
        start = monotonic()
        if start >= due:
            self.orders.give_back(turn.hand)
            self.keeper.frame(f"yield {turn.hand}")
        following = self.orders.after(turn, 0)
        if following is None and not self.orders.ended:
            self.keeper.frame(f"want {turn.number}")
            following = self.orders.after(turn, WANT_SECONDS)
            self.result.waited += monotonic() - start
        first = next(iter(self.items_of(following)), self.nothing)
        # pytest would keep the fixtures of a test that follows itself.
        return self.nothing if first in items[-1:] else first
