"""Puts --source in place before the user's session starts, and serves the rounds of a worker that --watch keeps."""

from __future__ import annotations

import base64
import hashlib
import os
import signal
import sys
from pathlib import Path

from testjobs_installed import python_path
from testjobs_overlay import Overlay, refuse


def prepare() -> None:
    """Takes each step of TESTJOBS_SOURCE: the stored source's digest, and then perhaps "rounds".

    With "rounds", this returns in a new process each round.
    """
    steps = os.environ.pop("TESTJOBS_SOURCE", "").split()
    must_restart = bool(steps) and has_loaded_the_project()
    for step in steps:
        serve_rounds() if step == "rounds" else overlay_stored(step)
    path = python_path()
    if path:
        os.environ["PYTHONPATH"] = path
    if must_restart or path:
        os.execv(sys.executable, Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1])


def overlay_stored(digest: str) -> None:
    folder = Path(os.environ.get("TESTJOBS_SOURCE_FOLDER", "/testjobs-source"))
    archive = b"".join(chunk.read_bytes() for chunk in sorted(folder.glob("[0-9]*")))
    if hashlib.sha256(archive).hexdigest() != digest:
        refuse("its content is not what its digest says")
    Overlay().apply(archive)


def has_loaded_the_project() -> bool:
    """Whether the image's copy of a project module is already imported.

    That happens through a wrapper script, PYTEST_PLUGINS, or an entry point before pytest 8.4.
    """
    here = os.path.join(os.getcwd(), "")
    installed = (os.path.dirname(os.__file__), os.path.join(sys.prefix, "bin"), "/testjobs-")
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    own = (it for it in files if isinstance(it, str) and not it.startswith(installed) and "-packages/" not in it)
    return any(os.path.realpath(it).startswith(here) for it in own)


def serve_rounds() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    overlay = Overlay()
    # A round replaces only files that the source has put there.
    overlay.protects_volume = False
    commands = open(0, "rb", buffering=0, closefd=False)  # noqa: SIM115
    for line in commands:
        command, *words = line.decode().split()
        if command != "round":
            continue
        token, encoded, length = words[0], b"", int(words[1]) + 1
        while len(encoded) < length:
            encoded += commands.read(length - len(encoded)) or sys.exit()
        os.write(1, f"[testjobs {token}] round\n".encode())
        overlay.apply(base64.b64decode(encoded))
        child = os.fork()
        if not child:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            return
        pid = status = 0
        while pid != child:
            pid, status = os.wait()
        code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        # If the process failed before it collected its tests, `collected` ends the wait for the collection.
        os.write(1, f"[testjobs -] collected\n[testjobs {token}] exited {code}\n".encode())
    os._exit(0)
