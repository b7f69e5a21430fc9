"""Unpacks the pytest plugin of kubectl-testjobs from plugin.b64, and lets the plugin take over this process."""

import base64
import json
import sys
import types
import warnings
import zlib
from pathlib import Path

import pytest


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    folder = Path(__file__).parent
    sys.modules.pop(__name__, None)
    sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
    for name, source in json.loads(zlib.decompress(base64.b64decode((folder / "plugin.b64").read_bytes()))):
        module = sys.modules[name] = types.ModuleType(name)
        exec(compile(source, f"{folder}/{name}.py", "exec"), vars(module))  # noqa: S102
    code = sys.modules["testjobs_main"].main(pluginmanager, str(folder))
    # On pytest 7, pluggy would warn about exiting from inside a hook.
    warnings.filterwarnings("ignore", "A plugin raised an exception during an old-style hookwrapper")
    sys.exit(code)
