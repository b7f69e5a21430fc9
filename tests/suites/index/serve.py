"""serve.py FOLDER: serves a folder of wheels and npm tarballs on port 80, as a package index.

/simple/NAME/ is a project's page for pip and uv, /npm/NAME its packument, and /files/FILE a download.
"""

import base64
import hashlib
import json
import re
import sys
import tarfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

FILES = {path.name: path for path in sorted(Path(sys.argv[1]).iterdir())}


def normalize(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def link(wheel: Path) -> str:
    return f'<a href="/files/{wheel.name}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}">{wheel.name}</a>'


def manifest(tarball: Path) -> dict[str, Any]:
    """Returns the tarball's package.json, with the checksum that a registry adds."""
    with tarfile.open(tarball) as archive:
        file = archive.extractfile(next(it for it in archive if re.fullmatch(r"[^/]+/package\.json", it.name)))
        assert file
        package: dict[str, Any] = json.load(file)
    digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
    return {**package, "dist": {"integrity": f"sha512-{digest}"}}


LINKS = {name: link(path) for name, path in FILES.items() if name.endswith(".whl")}
MANIFESTS = {name: manifest(path) for name, path in FILES.items() if name.endswith(".tgz")}


def project_page(project: str) -> str | None:
    return "\n".join(it for file, it in LINKS.items() if normalize(file.split("-")[0]) == normalize(project)) or None


def packument(name: str, host: str) -> dict[str, Any] | None:
    versions = {
        it["version"]: {**it, "dist": {**it["dist"], "tarball": f"http://{host}/npm/{name}/-/{file}"}}
        for file, it in MANIFESTS.items()
        if it["name"] == name
    }
    if not versions:
        return None
    latest = max(versions, key=lambda version: [int(number) for number in re.findall(r"\d+", version)])
    return {"name": name, "dist-tags": {"latest": latest}, "versions": versions}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    # The head and the body are written apart, and the body would otherwise wait for the client's delayed ACK.
    disable_nagle_algorithm = True

    def find(self) -> tuple[str, bytes] | None:
        """Returns the content type and the body for the request's path."""
        path = unquote(self.path)
        # pnpm and Corepack work out a tarball's path themselves, so a file is found by its name alone.
        if file := FILES.get(path.rpartition("/")[2]):
            return "application/octet-stream", file.read_bytes()
        if path.startswith("/simple/") and (page := project_page(path.split("/")[2])):
            return "text/html", page.encode()
        if path.startswith("/npm/") and (package := packument(path.removeprefix("/npm/"), self.headers["Host"])):
            return "application/json", json.dumps(package).encode()
        return None

    def do_GET(self) -> None:
        found = self.find()
        kind, body = found or ("text/plain", b"")
        self.send_response(200 if found else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def do_POST(self) -> None:
        """Answers npm's audit with no advisories. After an error, npm would wait and try again."""
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")


if __name__ == "__main__":
    ThreadingHTTPServer(("", 80), Handler).serve_forever()
