"""Tracks the teardowns and closing hooks that outlast a test, since any earlier test can make them fail."""

from __future__ import annotations

import atexit
import sys
import threading
from contextlib import suppress
from typing import Any, Callable

import pytest

from testjobs_session import Wrapper

# The closing hooks of these packages never fail a run.
HARMLESS = ("_pytest", "xdist", "pytest_cov")

# Wrappers of the last two hooks continue after the last test.
CLOSING_HOOKS = (
    "pytest_sessionfinish",
    "pytest_terminal_summary",
    "pytest_unconfigure",
    "pytest_runtestloop",
    "pytest_cmdline_main",
)

Finalizer = Callable[[], object]


def is_harmless(module: object) -> bool:
    name = str(module).partition(".")[0]
    return name in HARMLESS or name.startswith("testjobs_")


def has_foreign_hook(config: pytest.Config, name: str) -> bool:
    hooks = getattr(config.hook, name).get_hookimpls()
    return not all(is_harmless(hook.function.__module__) for hook in hooks)


def limits_warnings(config: pytest.Config) -> bool:
    with suppress(ValueError):
        return config.getoption("max_warnings") is not None or config.getini("max_warnings") not in (None, "")
    return False


def may_hide_more(config: pytest.Config) -> bool:
    """Whether a session-wide check may have stayed silent because a test had already failed."""
    return has_foreign_hook(config, "pytest_sessionfinish") or limits_warnings(config)


def has_closing_checks(config: pytest.Config) -> bool:
    # When a session ends, pytest warns about exceptions in threads and destructors. A filter can turn those warnings
    # into errors.
    filters = [*config.getini("filterwarnings"), *(config.getoption("pythonwarnings", None) or ()), *sys.warnoptions]
    return (
        any(it.strip().startswith("e") for it in filters)
        or limits_warnings(config)
        or any(has_foreign_hook(config, name) for name in CLOSING_HOOKS)
    )


def is_bookkeeping(finalizer: Finalizer) -> bool:
    """Whether pytest itself added this finalizer, only to order the fixtures' teardowns."""
    function = getattr(finalizer, "func", finalizer)
    is_pytests = getattr(function, "__module__", None) == "_pytest.fixtures"
    return is_pytests and getattr(function, "__name__", None) != "_teardown_yield_fixture"


def has_custom_teardown(node: Any) -> bool:
    return not isinstance(node, pytest.Item) and not is_harmless(type(node).teardown.__module__)


def count_exit_handlers() -> int | None:
    count: Callable[[], int] | None = getattr(atexit, "_ncallbacks", None)
    return count() if count else None


class SharedTeardowns:
    """Counts pending shared teardowns. pytest has no hook around a finalizer, so each finalizer is wrapped."""

    def __init__(self) -> None:
        # Whether a shared teardown has failed. pytest blames that on whichever test happens to run last.
        self.failed = False
        self.pending = 0
        self.exit_handlers = count_exit_handlers()
        self.has_closing_checks: bool | None = None

    def follow(self, finalizer: Finalizer) -> Finalizer:
        if is_bookkeeping(finalizer):
            return finalizer

        def finalize() -> None:
            __tracebackhide__ = True
            try:
                finalizer()
            except BaseException:
                self.failed = True
                raise
            finally:
                self.pending -= 1

        self.pending += 1
        return finalize

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Wrapper:
        add = early_config.add_cleanup

        def add_cleanup(func: Finalizer) -> None:
            self.pending += not is_harmless(sys._getframe(1).f_globals.get("__name__"))
            add(func)

        early_config.add_cleanup = add_cleanup
        yield

    def pytest_plugin_registered(self) -> None:
        self.has_closing_checks = None

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: Any) -> None:
        add = session._setupstate.addfinalizer

        def addfinalizer(finalizer: Finalizer, node: object) -> None:
            add(finalizer if isinstance(node, pytest.Item) else self.follow(finalizer), node)

        session._setupstate.addfinalizer = addfinalizer

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: pytest.FixtureRequest) -> Wrapper:
        if request.scope != "function" and "addfinalizer" not in vars(fixturedef):
            add = fixturedef.addfinalizer
            fixturedef.addfinalizer = lambda finalizer: add(self.follow(finalizer))
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Wrapper:
        outcome = yield
        if outcome.excinfo is not None and any(map(has_custom_teardown, item.listchain())):
            self.failed = True

    def nothing_pending(self, session: pytest.Session) -> bool:
        """Whether the process could be killed now without losing any check."""
        if self.has_closing_checks is None:
            self.has_closing_checks = has_closing_checks(session.config)
        return not (
            self.pending
            or self.has_closing_checks
            or self.exit_handlers is None
            or self.exit_handlers != count_exit_handlers()
            or any(map(has_custom_teardown, session._setupstate.stack))
            # The process would wait for a non-daemon thread before exiting.
            or sum(not thread.daemon for thread in threading.enumerate()) > 1
        )
