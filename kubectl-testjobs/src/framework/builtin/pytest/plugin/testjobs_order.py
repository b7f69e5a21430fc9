"""Finds out whether a plugin or a hook has chosen the order of the tests, and which tests must share a process."""

from __future__ import annotations

from typing import Any, Generator

import pytest

from testjobs_log import printable

# The order of these plugins matters even where it happens to be the order in which the tests were collected.
ORDERING_PLUGINS = ("django", "pytest_order", "pytest_ordering")
# The marks of pytest-dependency and pytest-depends.
DEPENDENCY_MARKS = ("dependency", "depends")


class Order:
    def __init__(self) -> None:
        self.collected: list[pytest.Item] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        self.collected = list(items)
        yield

    def is_chosen(self, session: pytest.Session) -> bool:
        plugins = session.config.pluginmanager
        if any(plugins.has_plugin(name) for name in ORDERING_PLUGINS):
            return True
        selected = set(session.items)
        in_order = [item for item in self.collected if item in selected]
        if session.items == in_order:
            return False
        # pytest itself groups the tests that share a fixture's parameter, before or after some are deselected.
        fixtures: Any = plugins.get_plugin("funcmanage")
        for items in (in_order, list(self.collected)):
            fixtures.pytest_collection_modifyitems(items)
            if session.items == [item for item in items if item in selected]:
                return False
        return True


def xdist_group(item: pytest.Item) -> str | None:
    marks = item.iter_markers("xdist_group")
    groups = {str(mark.args[0] if mark.args else mark.kwargs.get("name", "default")) for mark in marks}
    return "_".join(sorted(groups)) if groups else None


def units_of(items: list[pytest.Item]) -> list[str | None]:
    """For each item, the name of the group whose tests must share its process.

    A file with dependencies between its tests is a group, unless the user has made groups in that file.
    """
    groups = [xdist_group(item) for item in items]
    marks = [(item.path, mark) for item in items for mark in item.iter_markers() if mark.name in DEPENDENCY_MARKS]
    files = {path for path, _ in marks} - {item.path for item, group in zip(items, groups) if group}
    # Both plugins name a test of another file by its node id.
    crosses_files = any(".py" in str(mark.kwargs) or mark.kwargs.get("scope") == "session" for _, mark in marks)
    for at, item in enumerate(items):
        if item.path in files:
            groups[at] = "dependencies" if crosses_files else f"dependencies in {item.path}"
    return [group and printable(group) for group in groups]
