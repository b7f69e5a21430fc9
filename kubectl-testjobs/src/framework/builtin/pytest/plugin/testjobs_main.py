"""Starts the user's pytest session from inside a first session, which only serves to load this plugin.

The command is `PROGRAM [ARGUMENT...] LAUNCH... REQUEST [TEST...]`, where LAUNCH is the lines of launch.args. Those
arguments keep the first session from reading the user's configuration. The second session never gets a test's name as
an argument, so it finds the same root, ini file and conftests in every process.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest

from testjobs_broken import BrokenFiles
from testjobs_coverage import Delivery
from testjobs_log import Log
from testjobs_order import Order
from testjobs_run import Run
from testjobs_select import Selection
from testjobs_session import Listing, Settings
from testjobs_source import prepare
from testjobs_watch import Watch


def main(manager: pytest.PytestPluginManager, folder: str) -> int:
    outer: Any = manager.get_plugin("pytestconfig")
    words = list(outer.invocation_params.args)
    launch = next(at for at, word in enumerate(words) if word.startswith(f"--override-ini=addopts={folder} "))
    encoded, *names = words[words.index("--", launch) + 1 :]
    request = json.loads(encoded)
    arguments = words[:launch] + request["arguments"]
    plugins = list(outer.invocation_params.plugins or ())
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not outer.pluginmanager.rewrite_hook]
    sys.argv[1:] = arguments

    # The container runtime keeps lines in order only within one stream.
    os.dup2(1, 2)
    prepare()
    ensure_temporary_folder()
    log = Log()
    log.mark("PYTEST", pytest.__version__)
    timeout = float(Path(folder, "timeout").read_text())
    if request.get("resident"):
        # Only a worker's bundle has this module.
        from testjobs_resident import serve

        return serve(log, timeout, arguments, plugins)
    if request.get("merge"):
        merge = runpy.run_path("/testjobs-coverage/testjobs_merge.py")["merge"]
        return int(merge(log, arguments, plugins, is_complete=request["complete"]))
    if not names:
        # Rewriting assertions would take most of a listing's time, and only helps to explain a failure.
        order, broken = Order(), BrokenFiles(log)
        plugins += [Settings(collectonly=True, verbose=-2), order, Listing(log, order, broken), broken]
        return int(pytest.main([*arguments, "--assert=plain"], plugins))

    watch = Watch(log, timeout, alone=len(names) == 1)
    watch.fork()
    selection = Selection(names, listed=request["listed"], narrowed=request["narrowed"])
    run = Run(log, watch, selection)
    plugins += [Settings(collectonly=False, continue_on_collection_errors=True), *run.plugins]
    plugins.append(Delivery(log, collects_everything=False))
    return run.exit_code(int(pytest.main(arguments, plugins)))


def ensure_temporary_folder() -> None:
    """pytest needs a temporary folder to capture output, and a read-only root file system may have none."""
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        os.environ["TMPDIR"] = "/dev/shm"
