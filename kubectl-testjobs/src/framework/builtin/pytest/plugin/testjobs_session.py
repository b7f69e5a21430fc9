"""What listing and running have in common, and the listing."""

from __future__ import annotations

import io
import itertools
import json
import os
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Generator, Iterator

import pytest

from testjobs_log import Log, printable

Wrapper = Generator[None, Any, None]
NAMES_IN_A_LINE = 200


@lru_cache(maxsize=None)
def relative(path: Path, start: Path) -> str:
    return printable(os.path.relpath(path, start))


def name_of(item: pytest.Item) -> str:
    """Its id, with the path taken from the working directory, wherever pytest has its root."""
    _, colons, rest = item.nodeid.partition("::")
    return relative(item.path, item.config.invocation_params.dir) + colons + printable(rest)


def tie_of(item: pytest.Item) -> str | None:
    marks = item.iter_markers("xdist_group")
    groups = {str(mark.args[0] if mark.args else mark.kwargs.get("name", "default")) for mark in marks}
    return printable("_".join(sorted(groups))) if groups else None


@contextmanager
def muted(config: pytest.Config) -> Iterator[None]:
    """Drops what pytest's terminal prints. Taking it out would break the plugins that use it."""
    writer: Any = getattr(config.pluginmanager.get_plugin("terminalreporter"), "_tw", None)
    if not hasattr(writer, "_file"):
        yield
        return
    file, writer._file = writer._file, io.StringIO()
    try:
        yield
    finally:
        writer._file = file


class Settings:
    """Overrules the options that only make sense for a whole suite in one process."""

    def __init__(self, log: Log, **options: object) -> None:
        self.log = log
        no_xdist: dict[str, object] = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}
        self.options = {"maxfail": 0, "color": "no", "usepdb": False, "looponfail": False, **no_xdist, **options}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        for name, value in self.options.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Wrapper:
        yield
        options: Any = getattr(session.config.pluginmanager.get_plugin("_cov"), "options", None)
        if getattr(options, "cov_fail_under", None) and not options.no_cov:
            self.log.mark("FLOOR", f"{options.cov_fail_under:g}% of coverage is not checked")
            options.cov_fail_under = 0


class Listing:
    def __init__(self, log: Log) -> None:
        self.log = log

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        # pytest-cov would slow the listing, and write to a folder of artifacts that only the tests' Jobs have.
        early_config.known_args_namespace.cov_source = []
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Wrapper:
        with muted(session.config):
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Wrapper:
        yield
        write_list(self.log, session)


def write_list(log: Log, session: pytest.Session) -> None:
    if session.testsfailed:
        return
    ties = {name_of(item): tie_of(item) for item in session.items}
    for (file, tie), names in itertools.groupby(ties, lambda name: (name.partition("::")[0], ties[name])):
        rests = [name[len(file) :] for name in names]
        for start in range(0, len(rests), NAMES_IN_A_LINE):
            tests = json.dumps([file, tie, rests[start : start + NAMES_IN_A_LINE]], separators=(",", ":"))
            log.write(f"{log.prefix}TESTS {tests}")
    log.mark("LISTED", str(len(ties)))
