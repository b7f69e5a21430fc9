"""Delivers what pytest-cov has measured. A process runs only some tests, so it writes no report and judges no floor."""

from __future__ import annotations

import base64
import gzip
import itertools
import json
import os
import tempfile
from contextlib import closing
from typing import Any, Iterable, Iterator

import pytest

from testjobs_log import Log
from testjobs_session import NO_XDIST, Wrapper

# ../../../../evidence/coverage.rs reads these marks.
PREFIX = "[testjobs -] coverage"
LINE_BYTES = 2250

# The record of a process that has imported every test file.
COLLECTED = ["collected"]

# The script of ours that a process starts with is in this folder, and a bare `--cov` measures it too.
OURS = ("/testjobs-pytest/", "/testjobs-coverage/")


class Coverage:
    """Calls `finished` once pytest-cov has stopped measuring, and has added the data of subprocesses."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.plugin: Any = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        options = early_config.known_args_namespace
        if getattr(options, "cov_source", None):
            # The working directory may be read-only, or shared with other pods.
            os.environ.setdefault("COVERAGE_FILE", os.path.join(tempfile.mkdtemp(), ".coverage"))
            vars(options).update(NO_XDIST)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Wrapper:
        yield
        plugin: Any = session.config.pluginmanager.get_plugin("_cov")
        controller = getattr(plugin, "cov_controller", None)
        if controller:
            self.plugin, finish = plugin, controller.finish

            def finish_and_continue() -> None:
                finish()
                self.finished(controller.cov)

            controller.finish = finish_and_continue
            self.started()

    def started(self) -> None:
        raise NotImplementedError

    def finished(self, coverage: Any) -> None:
        raise NotImplementedError


class Delivery(Coverage):
    def __init__(self, log: Log, *, collects_everything: bool) -> None:
        super().__init__(log)
        self.notes = [COLLECTED] if collects_everything else []

    def started(self) -> None:
        self.plugin.options.cov_report, self.plugin.options.cov_fail_under = {}, 0
        self.log.write(f"{PREFIX} measuring")

    def finished(self, coverage: Any) -> None:
        records = itertools.chain(self.notes, read_records(coverage.get_data().data_filename()))
        packed = gzip.compress("".join(json.dumps(it, separators=(",", ":")) + "\n" for it in records).encode(), 6)
        pieces = (base64.b64encode(packed[at : at + LINE_BYTES]) for at in range(0, len(packed), LINE_BYTES))
        for text in itertools.chain(["begin"], (f"| {piece.decode()}" for piece in pieces), ["end"]):
            self.log.write(f"{PREFIX} {text}")


def read_records(path: str) -> Iterator[list[Any]]:
    """Records of the form `[KIND, FILE, ...]`, from a data file with coverage.py's documented schema."""
    # An image whose tests measure no coverage may have neither module.
    import sqlite3

    from coverage.numbits import numbits_to_nums

    if not os.path.exists(path):
        return
    with closing(sqlite3.connect(path)) as database:

        def rows(table: str, columns: str) -> Iterable[Any]:
            joins = "JOIN file ON file.id = file_id JOIN context ON context.id = context_id"
            query = f"SELECT path, context, {columns} FROM {table} {joins} ORDER BY path, context, {columns}"
            return (row for row in database.execute(query) if not row[0].startswith(OURS))

        for file, tracer in database.execute("SELECT path, tracer FROM file LEFT JOIN tracer ON id = file_id"):
            if not file.startswith(OURS):
                yield ["file", file, tracer or ""]
        for file, context, bits in rows("line_bits", "numbits"):
            yield ["lines", file, context, numbits_to_nums(bits)]
        for (file, context), arcs in itertools.groupby(rows("arc", "fromno, tono"), lambda row: row[:2]):
            yield ["arcs", file, context, [arc[2:] for arc in arcs]]
