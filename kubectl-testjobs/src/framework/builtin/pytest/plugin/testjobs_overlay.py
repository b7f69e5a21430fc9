"""Makes the working directory equal to --source, in an image that may have Python but no shell.

../../../../source/steps.rs explains the steps that an archive holds. job/overlay.sh is the twin of this module, and
source/overlay_tests.rs tests both.
"""

from __future__ import annotations

import glob
import hashlib
import importlib
import io
import os
import re
import shutil
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from testjobs_installed import fail

if TYPE_CHECKING:
    import tarfile

WORD = r" ((?:'[^']*'|\\')+)"


def refuse(why: str) -> NoReturn:
    fail(f"copied to {os.getcwd()}: {why}")


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


class Overlay:
    """Applies archives to the working directory. Paths begin with "./"."""

    def __init__(self) -> None:
        self.here = os.getcwd().rstrip("/")
        points = []
        with suppress(OSError):
            lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
            points = [re.sub(r"\\(\d{3})", lambda it: chr(int(it[1], 8)), line.split(" ")[4]) for line in lines]
        self.mounts = [f".{it[len(self.here) :]}/" for it in points if it != "/" and it.startswith(f"{self.here}/")]
        is_on_volume = any(f"{self.here}/".startswith(f"{it}/") for it in points)
        self.protects_volume = is_on_volume and not os.environ.get("TESTJOBS_OWN_WORKDIR")
        self.system_folders = self.prefix = ""
        self.ignore_rules: list[str] = []
        self.is_copy = False

    def apply(self, archive: bytes) -> None:
        # Imported late, because every Job loads this module and few Jobs need tarfile.
        import tarfile

        if not os.access(".", os.W_OK):
            refuse("the container's user cannot write there. Choose another --workdir, or --run-as-user")
        try:
            with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as entries:
                for entry in entries:
                    file = entries.extractfile(entry) if entry.isfile() else None
                    content = file.read() if file else b""
                    if entry.name == ".testjobs-removed":
                        self.remove_all(os.fsdecode(content).split("\n")[:-1])
                    elif entry.name == ".testjobs-steps":
                        self.take_steps(os.fsdecode(content))
                    else:
                        put(entry, content)
        except OSError as error:
            refuse(str(error))
        importlib.invalidate_caches()

    def remove_all(self, names: list[str]) -> None:
        for path in (f"./{name}" for name in names):
            if os.path.lexists(path) and not is_folder(path) and not self.is_mounted(path):
                self.keep_volume(path)
                self.remove(path)

    def take_steps(self, steps: str) -> None:
        for verb, *words in re.findall(rf"(\w+){WORD}(?:{WORD})?\n", steps):
            getattr(self, verb)(*(word[1:-1].replace("'\\''", "'") for word in words if word))

    def is_mounted(self, path: str) -> bool:
        return f"{path}/".startswith(tuple(self.mounts))

    def is_system(self, path: str) -> bool:
        return not self.here and f"/{path.split('/')[1]}/" in self.system_folders

    def keep_volume(self, path: str) -> None:
        if self.protects_volume and os.path.lexists(path):
            refuse(
                f"that folder is on a volume, which already has {path[2:]}. Nothing on a volume is replaced, so choose "
                "another --workdir"
            )

    def clear(self, path: str) -> None:
        """Removes what is in the way of a file or folder of the other kind."""
        if any(mount.startswith(f"{path}/") for mount in self.mounts):
            refuse(f"{path[2:]} holds a volume")
        if self.is_mounted(path):
            refuse(f"{path[2:]} is on a volume")
        shutil.rmtree(path) if is_folder(path) else os.unlink(path)

    def is_ignored(self, path: str) -> bool:
        """As in git, everything in an ignored folder is ignored."""
        return path != "." and (self.matches_rules(path) or self.is_ignored(os.path.dirname(path)))

    def matches_rules(self, path: str) -> bool:
        whole, name = self.prefix + path[2:], os.path.basename(path)
        names = [name, f"{name}/"] if is_folder(path) else [name]
        verdict = "include"
        for rule in zip(*[iter(self.ignore_rules)] * 4):
            if fnmatchcase(whole, rule[1]) and not fnmatchcase(whole, rule[3]):
                verdict = rule[0] if any(fnmatchcase(it, rule[2]) for it in names) else verdict
        return verdict == "ignore"

    def is_installation(self, path: str) -> bool:
        """Whether a folder is hidden, is a Python environment, or holds programs on the PATH."""
        if os.path.basename(path).startswith(".") and os.path.isdir(path):
            return True
        programs = (f"{entry}/" for entry in os.environ.get("PATH", "").split(":"))
        return os.path.exists(f"{path}/pyvenv.cfg") or any(it.startswith(f"{self.here}{path[1:]}/") for it in programs)

    def discard(self, path: str) -> None:
        """Removes a path that the checkout lacks, except for what the project ignores."""
        if self.is_mounted(path) or self.is_system(path) or self.is_ignored(path) or self.is_installation(path):
            return
        if not is_folder(path):
            return self.remove(path)
        self.discard_in(path)
        if os.path.isdir(f"{path}/__pycache__"):
            self.remove_if_empty(path)

    def discard_in(self, folder: str, wanted: frozenset[str] = frozenset()) -> None:
        for name in os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else []:
            if name not in wanted and os.path.lexists(f"{folder}/{name}"):
                self.discard(f"{folder}/{name}")

    def remove(self, path: str) -> None:
        os.unlink(path)
        self.remove_if_empty(os.path.dirname(path))

    def remove_if_empty(self, folder: str) -> None:
        """Python would import a folder that is empty, or has only bytecode, as a package."""
        while folder != "." and not self.is_mounted(folder) and set(os.listdir(folder)) <= {"__pycache__"}:
            shutil.rmtree(folder) if is_folder(folder) else os.unlink(folder)
            folder = os.path.dirname(folder)

    def stop(self, message: str) -> None:
        fail(f"tested: {message}")

    def lock(self, path: str, digest: str) -> None:
        if os.environ.get("TESTJOBS_HAS_SETUP") or not os.path.isfile(path):
            return
        if hashlib.sha256(Path(path).read_bytes().replace(b"\r", b"")).hexdigest() != digest:
            self.stop(
                f"{path[2:]} differs from the image's, so the image has other dependencies. Install them with --setup, "
                "or rebuild the image"
            )

    def pointer(self, path: str) -> None:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                if not file.read(64).startswith(b"version https://git-lfs"):
                    self.stop(
                        f"{path[2:]} is a Git LFS pointer, and would replace the image's real file. Run `git lfs pull`"
                    )

    def project(self, path: str) -> None:
        earlier = os.environ.get("TESTJOBS_PROJECTS", "").splitlines()
        os.environ["TESTJOBS_PROJECTS"] = "\n".join([*earlier, self.here + path[1:]])

    def system(self, names: str) -> None:
        self.system_folders = names

    def top(self, names: str) -> None:
        for name in sorted(os.listdir(".")):
            if f"/{name}/" in names and f"/{name}/" not in self.system_folders and not self.is_mounted(f"./{name}"):
                self.keep_volume(f"./{name}")
                self.is_copy = True

    def rules(self, prefix: str, rules: str) -> None:
        self.prefix, self.ignore_rules = prefix, rules.split("\n")

    def parent(self, path: str) -> None:
        if os.path.lexists(path) and not is_folder(path) and not self.is_system(path):
            self.keep_volume(path)
            self.clear(path)

    def file(self, path: str) -> None:
        self.keep_volume(path)
        if is_folder(path):
            self.clear(path)

    def folder(self, path: str, names: str) -> None:
        if self.is_copy:
            self.discard_in(path, frozenset(names.split("/")))


def put(entry: tarfile.TarInfo, content: bytes) -> None:
    path = Path(entry.name)
    before = path.lstat() if os.path.lexists(path) else None
    # Leave an unchanged file alone, so that its bytecode stays valid.
    if before and entry.isfile() and before.st_mode == 0o100000 | entry.mode and path.read_bytes() == content:
        return
    if before:
        path.unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".py":
        drop_bytecode(path)
    if entry.issym():
        path.symlink_to(entry.linkname)
    else:
        path.write_bytes(content)
        path.chmod(entry.mode)


def drop_bytecode(module: Path) -> None:
    """Python trusts bytecode if its source has the same size and the same time in whole seconds."""
    prefix = os.environ.get("PYTHONPYCACHEPREFIX")
    folder = f"{prefix}{module.parent.absolute()}" if prefix else f"{module.parent}/__pycache__"
    for cached in glob.glob(f"{glob.escape(f'{folder}/{module.stem}')}.*.pyc"):
        with suppress(PermissionError):
            os.unlink(cached)
