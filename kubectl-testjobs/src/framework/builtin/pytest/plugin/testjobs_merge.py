"""A pytest session that runs no test, and has pytest-cov report on the data of all the run's processes."""

from __future__ import annotations

import filecmp
import gzip
import io
import json
import os
import re
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator

import pytest

from testjobs_coverage import COLLECTED, Coverage, read_records
from testjobs_log import Log
from testjobs_session import Muted, Settings, Wrapper

# ../../../coverage.rs describes these folders and the result.
DATA = Path("/testjobs-coverage-data")
REPORTS = Path("/testjobs-coverage-reports")
WAIT_SECONDS = 600

# The setting that names each kind of report, unless `--cov-report` does.
DESTINATIONS = {"html": "html_dir", "xml": "xml_output", "json": "json_output", "lcov": "lcov_output"}


def merge(log: Log, arguments: list[str], plugins: list[Any], *, is_complete: bool) -> int:
    plugin = Merge(log, is_complete=is_complete)
    pytest.main([*arguments, "--assert=plain"], [*plugins, Settings(collectonly=False), plugin])
    if plugin.result is None:
        return 1
    send = [sys.executable, "-I", str(Path(__file__).with_name("testjobs_send.py")), str(REPORTS)]
    log.write(f"[testjobs -] merged {json.dumps({**plugin.result, 'send': send})}")
    time.sleep(WAIT_SECONDS)
    return 1


def stored_records() -> Iterator[list[Any]]:
    packed = b"".join(chunk.read_bytes() for chunk in sorted(DATA.glob("[0-9]*")))
    with gzip.open(io.BytesIO(packed)) as lines:
        yield from map(json.loads, lines)


class Merge(Coverage):
    def __init__(self, log: Log, *, is_complete: bool) -> None:
        super().__init__(log)
        self.root, self.is_complete = Path.cwd(), is_complete
        self.result: dict[str, Any] | None = None
        self.tracers: dict[str, str] = {}
        # The lines or arcs that ran, by kind and context, and then by file.
        self.ran: dict[tuple[str, str], dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
        self.analyses: dict[str, Any] = {}
        self.is_collected = False
        for record in stored_records():
            self.add(record)

    def add(self, record: list[Any]) -> None:
        if record == COLLECTED:
            self.is_collected = True
        elif record[0] == "file":
            self.tracers[record[1]] = record[2] or self.tracers.get(record[1], "")
        else:
            kind, file, context, values = record
            self.ran[kind, context][file].update(map(tuple, values) if kind == "arcs" else values)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        """A plain run also imports the files in which no test is selected, and no batch has done that."""
        return True if self.is_collected or not self.is_complete else None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Wrapper:
        with Muted(session.config):
            yield

    def started(self) -> None:
        options, controller = self.plugin.options, self.plugin.cov_controller
        configured = options.cov_report if isinstance(options.cov_report, dict) else dict.fromkeys(options.cov_report)
        reports = {kind: self.destination(kind, place) for kind, place in configured.items()}
        # With no report to write and no floor, pytest-cov would compute no figure.
        options.cov_report = controller.cov_report = reports or {"term": None}
        options.no_cov_on_fail = False

    def destination(self, kind: str, place: str | None) -> str | None:
        if kind.startswith("term"):
            return place
        name = place or getattr(self.plugin.cov_controller.cov.config, DESTINATIONS.get(kind, ""), kind)
        return str(REPORTS / Path(name).name)

    def finished(self, coverage: Any) -> None:
        data = coverage.get_data()
        for record in read_records(data.data_filename()):
            self.add(record)
        data.erase()
        (data.add_arcs if coverage.config.branch else data.add_lines)({})
        for (kind, context), files in self.ran.items():
            data.set_context(context)
            (data.add_arcs if kind == "arcs" else data.add_lines)(files)
        for file, tracer in self.tracers.items():
            data.touch_file(file, tracer)
        # Otherwise the XML report would name each file from its source folder, and not from the repository's root.
        for option in ("source", "source_dirs"):
            setattr(coverage.config, option, [])
        self.analyses = remember_analyses(coverage)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Wrapper:
        session.items, session.testsfailed = [], 0
        terminal: Any = session.config.pluginmanager.get_plugin("terminalreporter")
        said: list[str] = []
        terminal.write = lambda text, **_: said.append(text.strip())
        outcome = yield
        del terminal.write
        if outcome.excinfo is not None or self.plugin is None:
            return
        self.log.write("\n".join(said))
        coverage = self.plugin.cov_controller.cov
        if not self.analyses and self.tracers:
            # Before 7.1, pytest-cov makes no text report unless one is asked for.
            with suppress(Exception):
                coverage.report(file=io.StringIO(), ignore_errors=True)
        has_branches = coverage.config.branch
        with suppress(FileExistsError), (REPORTS / "lcov.info").open("x", encoding="utf-8") as report:
            for file, analysis in sorted(self.analyses.items()):
                report.writelines(f"{line}\n" for line in lcov(file, analysis, has_branches=has_branches))
        floor = self.plugin.options.cov_fail_under
        self.result = {
            "percent": self.plugin.cov_total,
            "floor": f"{floor:g}%" if floor else None,
            "failure": "\n".join(said) if session.testsfailed else None,
            "root": str(self.root),
            "copies": installed_copies(self.root, list(self.tracers)),
        }


def remember_analyses(coverage: Any) -> dict[str, Any]:
    """Returns the analysis of each file that the text report will have, by the file's path in reports.

    Analysing files takes most of a merge's time, and pytest-cov asks for the text report twice.
    """
    analyse, report = coverage._analyze, coverage.report
    analyses: dict[str, Any] = {}

    def analyse_once(reporter: Any, *others: Any, **named: Any) -> Any:
        file = reporter if hasattr(reporter, "relative_filename") else coverage._get_file_reporter(reporter)
        if file.relative_filename() not in analyses:
            analyses[file.relative_filename()] = analyse(reporter, *others, **named)
        return analyses[file.relative_filename()]

    def report_with_memory(*arguments: Any, **named: Any) -> Any:
        coverage._analyze = analyse_once
        try:
            return report(*arguments, **named)
        finally:
            del coverage._analyze

    coverage.report = report_with_memory
    return analyses


def lcov(file: str, analysis: Any, *, has_branches: bool) -> Iterator[str]:
    """coverage.py's own lcov report would analyse each file again."""
    yield f"SF:{file}"
    yield from (f"DA:{line},{int(line not in analysis.missing)}" for line in sorted(analysis.statements))
    yield from (f"LF:{len(analysis.statements)}", f"LH:{len(analysis.statements) - len(analysis.missing)}")
    for line, (exits, taken) in sorted(analysis.branch_stats().items()) if has_branches else ():
        yield from (f"BRDA:{line},0,{number},{int(number < taken)}" for number in range(exits))
    yield "end_of_record"


def installed_copies(root: Path, files: list[str]) -> list[tuple[str, str]]:
    """Pairs the path of each measured package that is installed with that package's path in the repository."""
    copies: dict[str, str] = {}
    for file in files:
        found = re.fullmatch(r"(.*/(?:site|dist)-packages/)([^/]+/?)(.*)", str(root / file))
        if not found or found[1] + found[2] in copies or Path(found[1]) in (root, *root.parents):
            continue
        folder, package, rest = found.groups()
        if not os.path.isfile(found[0]):
            continue
        places = [root, root / "src", *sorted(it for it in root.iterdir() if it.is_dir())]
        originals = (it for it in places if (it / package / rest).is_file())
        place = next((it for it in originals if filecmp.cmp(it / package / rest, found[0], shallow=False)), root)
        # An image may hold no copy of the repository, whose root is then the best guess.
        original = os.path.relpath(place / package, root) + ("/" if rest else "")
        copies[folder + package] = copies[os.path.relpath(folder, root) + "/" + package] = original
    return list(copies.items())
