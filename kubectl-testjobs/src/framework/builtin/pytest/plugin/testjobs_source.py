"""Lays --source over the working directory, in an image that may have only Python. ../../../../job/lay.sh is its twin."""

from __future__ import annotations

import base64
import hashlib
import importlib
import io
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    import tarfile


def prepare(how: str) -> None:
    """`how` is the digest of the stored source, or "rounds". It then returns once in each round, in a new process."""
    is_stale = has_loaded_the_project()
    if how == "rounds":
        serve_rounds()
    else:
        archive = b"".join(chunk.read_bytes() for chunk in sorted(Path("/testjobs-source").glob("[0-9]*")))
        if hashlib.sha256(archive).hexdigest() != how:
            refuse("its content is not what its digest says")
        lay(archive)
    if is_stale:
        os.execv(sys.executable, Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1])


def has_loaded_the_project() -> bool:
    """A wrapper script, PYTEST_PLUGINS, or an entry point before pytest 8.4 brings in the image's copy of it."""
    here = os.path.join(os.getcwd(), "")
    installed = (os.path.dirname(os.__file__), os.path.join(sys.prefix, "bin"), "/testjobs-")
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    own = (it for it in files if isinstance(it, str) and not it.startswith(installed) and "-packages/" not in it)
    return any(os.path.realpath(it).startswith(here) for it in own)


def refuse(why: str) -> NoReturn:
    Path("/dev/termination-log").write_text(f"--source cannot be laid over {os.getcwd()}: {why}\n")
    os._exit(78)


def lay(archive: bytes) -> None:
    # Every Job loads this module, and few need this.
    import tarfile

    if not os.access(".", os.W_OK):
        refuse("the container's user cannot write there. Choose another --workdir, or --run-as-user")
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as entries:
            for entry in entries:
                file = entries.extractfile(entry) if entry.isfile() else None
                content = file.read() if file else b""
                if entry.name == ".testjobs-removed":
                    for name in content.split(b"\n")[:-1]:
                        remove(Path(os.fsdecode(name)))
                else:
                    put(entry, content)
    except OSError as error:
        refuse(str(error))
    importlib.invalidate_caches()


def remove(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
        # An empty folder would still import.
        with suppress(OSError):
            os.removedirs(path.parent)


def put(entry: tarfile.TarInfo, content: bytes) -> None:
    path = Path(entry.name)
    before = path.lstat() if os.path.lexists(path) else None
    # A file that stays as it is keeps its bytecode.
    if before and entry.isfile() and before.st_mode == 0o100000 | entry.mode and path.read_bytes() == content:
        return
    if before:
        path.unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    if entry.issym():
        path.symlink_to(entry.linkname)
        return
    path.write_bytes(content)
    path.chmod(entry.mode)
    # Bytecode counts as current while its source has the same size and the same whole second.
    if before and int(path.stat().st_mtime) <= int(before.st_mtime):
        os.utime(path, (before.st_mtime + 1, before.st_mtime + 1))


def serve_rounds() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    orders = open(0, "rb", buffering=0, closefd=False)  # noqa: SIM115
    for line in orders:
        order, *words = line.decode().split()
        if order != "round":
            continue
        token, encoded, length = words[0], b"", int(words[1]) + 1
        while len(encoded) < length:
            encoded += orders.read(length - len(encoded)) or sys.exit()
        os.write(1, f"[testjobs-worker {token}] round\n".encode())
        lay(base64.b64decode(encoded))
        child = os.fork()
        if not child:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            return
        pid = status = 0
        while pid != child:
            pid, status = os.wait()
        code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        # If it has failed before it could collect, nobody is to wait for that.
        os.write(1, f"[testjobs-worker] collected\n[testjobs-worker {token}] exited {code}\n".encode())
    os._exit(0)
