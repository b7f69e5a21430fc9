"""Collects with the listing's configuration, but only the files that are needed, and selects tests by name."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from testjobs_session import Wrapper, name_of


class Selection:
    def __init__(self, names: list[str], *, listed: bool, narrowed: bool) -> None:
        self.names = list(dict.fromkeys(names))
        self.listed = listed
        # Filters such as -k have already been applied to the listing, and must not deselect any of its tests again.
        self.overrule_deselection = listed or narrowed
        self.start = Path.cwd()
        self.files = dict.fromkeys(self.path_of(name) for name in self.names)
        self.folders = {folder for file in self.files for folder in file.parents}
        self.items: dict[str, list[pytest.Item]] = {}
        # The tests of these files that plain pytest would run, in pytest's order.
        self.neighbours: list[pytest.Item] = []
        self.uncollected: dict[Path, pytest.CollectReport] = {}
        self.errors = 0

    def path_of(self, name: str) -> Path:
        return Path(os.path.normpath(self.start / name.partition("::")[0]))

    def leads_to_a_test(self, path: Path) -> bool:
        # pytest 7 represents a package by its __init__.py.
        return path in self.files or (path.parent if path.name == "__init__.py" else path) in self.folders

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Wrapper:
        config = session.config
        if self.listed:
            paths = {argument: self.path_of(argument) for argument in config.args}
            # An argument that is not a path names a module, for --pyargs.
            config.args = [it for it, path in paths.items() if self.leads_to_a_test(path) or not os.path.exists(path)]
        else:
            # pytest reads a bracket in an argument as the start of a test's parameters.
            nameable = (next(it for it in (file, *file.parents) if "[" not in str(it)) for file in self.files)
            config.args = [str(path) for path in dict.fromkeys(nameable) if os.path.exists(path)]
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return None if self.leads_to_a_test(collection_path) else True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        outcome = yield
        if outcome.excinfo is None and not outcome.get_result().passed:
            report = self.uncollected[collector.path] = outcome.get_result()
            self.errors += report.failed

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Wrapper:
        collected = list(items)
        yield
        self.index(items)
        for item in collected if self.overrule_deselection else []:
            self.items.setdefault(name_of(item), [item])
        items[:] = [item for name in self.names for item in self.items.get(name, [])]
        chosen = set(items)
        config.hook.pytest_deselected(items=[item for item in self.neighbours if item not in chosen])

    def index(self, items: list[pytest.Item]) -> None:
        self.neighbours = list(items)
        for item in items:
            self.items.setdefault(name_of(item), []).append(item)

    def obstacle(self, name: str) -> pytest.CollectReport | None:
        """The error or skip that kept this test's file or folder from being collected."""
        path = self.path_of(name)
        places = (path, *path.parents, *(folder / "__init__.py" for folder in path.parents))
        return next((self.uncollected[place] for place in places if place in self.uncollected), None)
