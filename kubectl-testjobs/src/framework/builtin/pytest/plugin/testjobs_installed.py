"""Keeps tests from importing an installed copy of the project that differs from the source.

An image that was built with `pip install .` has such a copy. This module is also run as a script, for commands other
than pytest, and then prints the PYTHONPATH to use.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator, NoReturn

REMEDY = "Install the source with --setup 'pip install -e .', or rebuild the image"
NAME = re.compile(r"""(?m)(?:^|[(,])\s*name\s*=\s*["']?([\w.-]+)""")
# A build writes or rewrites such a file, so the installed copy differs even if the source has not changed.
GENERATED = re.compile(r"_*(version|config)_*\.py$")


def fail(why: str) -> NoReturn:
    """Ends the container. observe/pod.rs recognises this failure by the beginning of the message."""
    message = f"--source cannot be {why}\n"
    os.write(2, message.encode(errors="replace"))
    if os.path.exists("/dev/termination-log"):
        Path("/dev/termination-log").write_bytes(message.encode(errors="replace"))
    os._exit(78)


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def text_of(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""


class Distribution:
    """An installed project, as its .dist-info folder describes it."""

    def __init__(self, info: Path) -> None:
        self.info = info
        name, _, self.version = info.stem.partition("-")
        self.name = normalised(name)

    def origin(self) -> str:
        url: str = json.loads(text_of(self.info / "direct_url.json") or "{}").get("url", "")
        return url

    def modules(self) -> set[str]:
        """The top-level modules and packages. The files that make an editable install work are left out."""
        paths = (line.rsplit(",", 2)[0] for line in text_of(self.info / "RECORD").splitlines())
        names = {re.sub(r"\.py$", "", path.split("/")[0]) for path in paths if path.endswith(".py")}
        return {name for name in names if name.isidentifier() and not name.startswith(("__editable__", "_editable"))}

    def is_from_this_setup(self) -> bool:
        """Whether --setup has just installed the source. Under --watch, the source goes on changing."""
        began, record = Path("/testjobs-scratch/began"), self.info / "RECORD"
        is_current = "TESTJOBS_ROUNDS" not in os.environ and began.exists() and record.exists()
        return is_current and record.stat().st_mtime >= began.stat().st_mtime


def installed_at(module: str) -> Path | None:
    """The file or folder that an import of `module` would load."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(module)
        place = next(iter(spec.submodule_search_locations or []), spec.origin) if spec else None
        if place and os.path.exists(place):
            return Path(place).resolve()
    return None


def in_source(project: Path, module: str) -> Path | None:
    folders = [project / "src", project, *sorted(project.glob("[!.]*/"))]
    places = [folder / name for folder in folders for name in (module, f"{module}.py")]
    return next((it for it in places if it.is_file() and it.suffix == ".py" or any(it.glob("**/*.py"))), None)


def differences(copy: Path, source: Path) -> Iterator[Path]:
    """The files of the installed copy that the source has changed or lacks."""
    for file in sorted(copy.rglob("*")) if copy.is_dir() else [copy]:
        twin = source / file.relative_to(copy)
        if not file.is_file() or file.suffix == ".pyc":
            continue
        if twin.is_file():
            if twin.read_bytes() != file.read_bytes() and b"versioneer" not in file.read_bytes():
                yield file
        elif not is_compiled(file) and not (file.name.startswith("_") and GENERATED.match(file.name)):
            yield file


def is_compiled(file: Path) -> bool:
    return ".so" in file.suffixes


def stale_folders(project: Path, own: list[Distribution], names: set[str]) -> Iterator[Path]:
    """The folders that must come first on the path, so that the source's modules are imported."""
    recorded = {module for distribution in own for module in distribution.modules()}
    sources = {module: in_source(project, module) for module in sorted(recorded | names)}
    is_ours = any(sources.values()) or any(it.origin() == project.as_uri() for it in own)
    for module, source in sources.items():
        copy = installed_at(module)
        if not copy or not is_ours:
            continue
        if not source:
            if module in recorded:
                fail(f"tested: the source has no module {module}, but tests would import {copy}. {REMEDY}")
            continue
        changed = next(differences(copy, source), None)
        if changed is None:
            continue
        # Python merges the folders of a namespace package, and the source has no compiled modules.
        is_namespace = source.is_dir() and not (source / "__init__.py").exists()
        if is_namespace or any(
            is_compiled(it) and not (source / it.relative_to(copy)).exists() for it in copy.rglob("*")
        ):
            fail(f"tested: tests would import {changed}, which differs from the source. {REMEDY}")
        yield source.parent


def check_dependencies(project: Path, own: Distribution, installed: dict[str, Distribution]) -> None:
    """Fails if the project has gained a dependency that the image lacks. pytest brings both libraries used here."""
    try:
        toml: Any = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")
        from packaging.requirements import Requirement

        wanted = toml.loads(text_of(project / "pyproject.toml")).get("project", {}).get("dependencies", [])
        requirements = [Requirement(line) for line in wanted]
        built = re.findall(r"(?m)^Requires-Dist: (.*)", text_of(own.info / "METADATA"))
        known = {(normalised(it.name), it.specifier) for it in map(Requirement, built) if "extra" not in str(it.marker)}
    except (ImportError, ValueError):
        return
    for it in requirements:
        name = normalised(it.name)
        if (name, it.specifier) in known or (it.marker and not it.marker.evaluate()):
            continue
        if name not in installed or not it.specifier.contains(installed[name].version, prereleases=True):
            fail(f"tested: pyproject.toml now needs {it}, which the image lacks. {REMEDY}")


def python_path() -> str:
    """The PYTHONPATH with which the source's modules are imported, or an empty string if none is needed."""
    projects = [Path(line) for line in os.environ.pop("TESTJOBS_PROJECTS", "").splitlines()]
    if not projects:
        return ""
    current = os.environ.get("PYTHONPATH", "")
    # A test's subprocess may not have the working directory on its path, as `python -m pytest` does.
    original = sys.path[:]
    sys.path[:] = [entry for entry in original if os.path.abspath(entry) != os.getcwd() or entry in current.split(":")]
    infos = [info for entry in reversed(sys.path) for info in Path(entry).glob("*.dist-info")]
    installed = {it.name: it for it in map(Distribution, infos)}
    folders: list[Path] = []
    for project in projects:
        manifests = (text_of(project / name) for name in ("pyproject.toml", "setup.cfg", "setup.py"))
        names = {normalised(name) for text in manifests for name in NAME.findall(text)[:1]}
        own = [installed[name] for name in names if name in installed]
        # A project further down may be a fixture, or a vendored copy of a library that came from an index.
        if project != Path.cwd() and not any(it.origin().startswith("file:") for it in own):
            continue
        if not any(it.is_from_this_setup() for it in own):
            for distribution in own:
                check_dependencies(project, distribution, installed)
            folders += stale_folders(project, own, names)
    sys.path[:] = original
    new = [folder for folder in dict.fromkeys(map(str, folders)) if folder not in current.split(":")]
    return ":".join([*new, current] if new and current else new)


if __name__ == "__main__":
    sys.stdout.write(python_path())
