"""Prints the files of a folder, as ../../../coverage.rs describes."""

import shutil
import sys
from pathlib import Path

folder, out = Path(sys.argv[1]), sys.stdout.buffer
for path in filter(Path.is_file, folder.rglob("*")):
    out.write(f"{path.stat().st_size} {path.relative_to(folder)}\n".encode())
    with path.open("rb") as file:
        shutil.copyfileobj(file, out)
out.write(b"end\n")
