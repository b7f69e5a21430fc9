"""Runs the plugin as a Job would, but in a local folder."""

from __future__ import annotations

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import zlib
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "kubectl-testjobs/src/framework/builtin/pytest"
ONLY_FAILURES = 86


@dataclass
class Ran:
    code: int
    log: str
    names: list[str]

    def marks(self) -> list[tuple[str, str]]:
        prefix = re.findall(r"\[testjobs \w{8}\] ", self.log)
        assert prefix, self.log
        return re.findall(re.escape(prefix[0]) + r"(\S+) ?(.*)", self.log)

    def words(self) -> str:
        """The last status mark of each test, in the order of the names."""
        last = {text.split()[0]: word for word, text in self.marks() if text}
        return " ".join(last.get(str(number + 1), "-") for number in range(len(self.names)))

    def tests(self) -> dict[str, str | None]:
        """The listed tests, each with its unit."""
        lines = [json.loads(text) for word, text in self.marks() if word == "TESTS"]
        tests = {file + rest: unit for file, unit, rests in lines for rest in rests}
        assert ("LISTED", str(len(tests))) in self.marks(), self.log
        return tests


class Suite:
    def __init__(self, folder: Path) -> None:
        self.root = self.workdir = folder / "suite"
        self.bundle = folder / "testjobs-pytest"
        self.bundle.mkdir()
        names = re.findall(r'"(testjobs_\w+)"', (SOURCE / "bundle.rs").read_text())
        modules = [(name, (SOURCE / f"plugin/{name}.py").read_text()) for name in names]
        (self.bundle / "plugin.b64").write_bytes(base64.b64encode(zlib.compress(json.dumps(modules).encode())))
        shutil.copy(SOURCE / "plugin/conftest.py", self.bundle)
        self.program = [str(Path(sys.executable).with_name("pytest"))]
        self.list_args: list[str] = []
        self.timeout = 600.0
        # Each test enables only the plugins that it needs.
        self.env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def write(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(textwrap.dedent(text))

    def use(self, *plugins: str) -> None:
        self.env["PYTEST_PLUGINS"] = ",".join(plugins)

    def start(self, *names: str, listed: bool = True, resident: bool = False) -> subprocess.Popen[str]:
        (self.bundle / "timeout").write_text(str(self.timeout))
        launch = (SOURCE / "plugin/launch.args").read_text().replace("/testjobs-pytest", str(self.bundle))
        narrowed = bool(self.list_args)
        request = json.dumps(
            {"arguments": self.list_args, "listed": listed, "narrowed": narrowed, "resident": resident}
        )
        return subprocess.Popen(
            [*self.program, *launch.splitlines(), request, *names],
            cwd=self.workdir,
            env=self.env,
            stdin=subprocess.PIPE if resident else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *names: str, listed: bool = True) -> Ran:
        process = self.start(*names, listed=listed)
        log, _ = process.communicate(timeout=300)
        print(log)
        return Ran(process.returncode, log, list(names))

    def listing(self) -> list[str]:
        ran = self.run()
        assert ran.code == 0
        return list(ran.tests())

    def batch(self) -> tuple[str, int]:
        """Lists the tests, and runs them in one process."""
        ran = self.run(*self.listing())
        return ran.words(), ran.code
