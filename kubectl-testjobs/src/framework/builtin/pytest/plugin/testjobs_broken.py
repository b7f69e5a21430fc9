"""Reports the files that do not load while the tests are listed."""

from __future__ import annotations

import json
import re
import traceback
from pathlib import Path
from typing import Any

import pytest

from testjobs_log import Log
from testjobs_session import Wrapper, relative

DETAIL_CHARACTERS = 4096


class BrokenFiles:
    def __init__(self, log: Log) -> None:
        self.log, self.start = log, Path.cwd()
        # Whether plain pytest would run the other files' tests.
        self.carries_on = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        options = vars(early_config.known_args_namespace)
        self.carries_on = bool(options.get("continue_on_collection_errors") or options.get("numprocesses"))
        outcome = yield
        error: Any = outcome.excinfo and outcome.excinfo[1]
        if type(error).__name__ == "ConftestImportFailure":
            cause = error.__cause__
            frames = [
                it for it in traceback.extract_tb(cause.__traceback__) if not re.search("/_pytest/|^<", it.filename)
            ]
            summary = traceback.format_exception_only(type(cause), cause)
            self.report(Path(error.path), summary[-1], "".join([*traceback.format_list(frames), *summary]))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        outcome = yield
        if outcome.excinfo is None and outcome.get_result().failed:
            text = outcome.get_result().longreprtext
            # Of chained exceptions, the last is the one that ended the import.
            exceptions = re.findall(r"^E   ([\w.]+(?::.*)?)$", text, re.MULTILINE)
            conftest = collector.path / "conftest.py"
            self.report(
                conftest if conftest.is_file() else collector.path, exceptions[-1] if exceptions else text, text
            )

    def report(self, path: Path, message: str, details: str) -> None:
        lines = re.findall(rf'(?:^|[/"]){re.escape(path.name)}(?::|", line )([1-9]\d*)', details, re.MULTILINE)
        fields = [
            relative(path, self.start),
            int(lines[-1]) if lines else None,
            message[:500],
            details[-DETAIL_CHARACTERS:],
        ]
        # JSON can hold half of a surrogate pair, which the driver could not read.
        text = json.dumps(fields, ensure_ascii=False).encode(errors="replace").decode()
        self.log.write(f"{self.log.prefix}BROKEN {text}")
