"""Lists tests, and holds the helpers that listing and running share."""

from __future__ import annotations

import io
import itertools
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generator

import pytest

from testjobs_log import Log, printable
from testjobs_order import Order, units_of

if TYPE_CHECKING:
    from testjobs_broken import BrokenFiles

Wrapper = Generator[None, Any, None]
NAMES_IN_A_LINE = 200
NO_XDIST: dict[str, object] = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}


@lru_cache(maxsize=None)
def relative(path: Path, start: Path) -> str:
    return printable(os.path.relpath(path, start))


def name_of(item: pytest.Item) -> str:
    """The item's node id, with a path relative to the working directory and not to pytest's root."""
    _, colons, rest = item.nodeid.partition("::")
    return relative(item.path, item.config.invocation_params.dir) + colons + printable(rest)


class Discard(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


class Muted:
    """Discards the terminal reporter's output. Unregistering the reporter would break plugins that use it."""

    def __init__(self, config: pytest.Config) -> None:
        self.plugins, self.nowhere = config.pluginmanager, Discard()
        self.saved: list[tuple[Any, object]] = []

    def __enter__(self) -> None:
        writer: Any = getattr(self.plugins.get_plugin("terminalreporter"), "_tw", None)
        file = getattr(writer, "_file", None)
        self.saved.append((writer, file))
        if file is not None:
            writer._file = self.nowhere

    def __exit__(self, *_: object) -> None:
        writer, file = self.saved.pop()
        if file is not None:
            writer._file = file


class Settings:
    """Overrides the options that only make sense when one process runs the whole suite."""

    def __init__(self, **options: object) -> None:
        self.options = {"maxfail": 0, "color": "no", "usepdb": False, "looponfail": False, **NO_XDIST, **options}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        for name, value in self.options.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        yield


class Listing:
    def __init__(self, log: Log, order: Order, broken: BrokenFiles) -> None:
        self.log, self.order, self.broken = log, order, broken

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        # pytest-cov would slow the listing, and would judge its floor by it.
        early_config.known_args_namespace.cov_source = []
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Wrapper:
        with Muted(session.config):
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Wrapper:
        yield
        write_list(self.log, session, self.order, self.broken)


def write_list(log: Log, session: pytest.Session, order: Order, broken: BrokenFiles) -> None:
    if session.testsfailed and not broken.carries_on:
        return
    units = dict(zip(map(name_of, session.items), units_of(session.items)))
    for (file, unit), names in itertools.groupby(units, lambda name: (name.partition("::")[0], units[name])):
        rests = [name[len(file) :] for name in names]
        for start in range(0, len(rests), NAMES_IN_A_LINE):
            tests = json.dumps([file, unit, rests[start : start + NAMES_IN_A_LINE]], separators=(",", ":"))
            log.write(f"{log.prefix}TESTS {tests}")
    if order.is_chosen(session):
        log.mark("ORDERED")
    log.mark("LISTED", str(len(units)))
