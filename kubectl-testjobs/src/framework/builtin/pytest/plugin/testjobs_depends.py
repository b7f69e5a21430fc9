"""Detects a test that pytest-dependency or pytest-depends gave up on only because its prerequisite is elsewhere."""

from __future__ import annotations

import os
import traceback
from types import FrameType, TracebackType
from typing import Any

import pytest

from testjobs_select import Selection

SCOPES: dict[str, Any] = {
    "module": pytest.Module,
    "class": pytest.Class,
    "package": pytest.Package,
    "session": pytest.Session,
}


class Prerequisites:
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        # The tests that got a true verdict in this process.
        self.judged: set[pytest.Item] = set()

    def missing(self, item: pytest.Item, trace: TracebackType) -> str | None:
        """The absent prerequisite, if any. Neither plugin has an API for this, so their stack frames are inspected."""
        for frame, _ in traceback.walk_tb(trace):
            place = (frame.f_globals.get("__name__"), frame.f_code.co_name)
            try:
                if place == ("pytest_dependency", "checkDepend"):
                    return self._of_dependency(item, frame)
                if place == ("pytest_depends", "pytest_runtest_call"):
                    return self._of_depends(item, frame)
            except (AttributeError, KeyError):
                return "another test"
        return None

    def _of_dependency(self, item: pytest.Item, frame: FrameType) -> str | None:
        manager = frame.f_locals["self"]
        kind = SCOPES[manager.scope]
        known: dict[str, pytest.Item | None] = {}
        earlier = True
        for other in self.selection.neighbours:
            earlier = earlier and other is not item
            mark = other.get_closest_marker("dependency")
            if (mark or frame.f_globals["_automark"]) and other.getparent(kind) is item.getparent(kind):
                own = other.nodeid.split("::", {"module": 1, "class": 2}.get(manager.scope, 0))[-1]
                known.setdefault((mark and mark.kwargs.get("name")) or own, other if earlier else None)
        unmet = [
            it for it in frame.f_locals["depends"] if not (it in manager.results and manager.results[it].isSuccess())
        ]
        wide = manager.scope in ("session", "package")
        absent = (self._absent(known[it]) if it in known else wide and self._elsewhere(item, it) for it in unmet)
        return unmet[0] if unmet and all(absent) else None

    def _of_depends(self, item: pytest.Item, frame: FrameType) -> str | None:
        manager = frame.f_locals["manager"]
        unknown, failed = sorted(manager.get_missing(item)), sorted(manager.get_failed(item))
        absent = all(self._absent(manager.nodeid_to_item[it]) for it in failed)
        return (
            next(iter(failed + unknown), None) if absent and all(self._elsewhere(item, it) for it in unknown) else None
        )

    def _absent(self, other: pytest.Item | None) -> bool:
        return other is not None and other not in self.judged and not other.get_closest_marker("skip")

    def _elsewhere(self, item: pytest.Item, name: str) -> bool:
        """Whether `name` may be in a file that was not collected. A name that is not a node id could be anywhere."""
        if "::" not in name and not name.endswith(".py"):
            return True
        path = item.config.rootpath / name.partition("::")[0]
        return os.path.exists(path) and path not in self.selection.files
