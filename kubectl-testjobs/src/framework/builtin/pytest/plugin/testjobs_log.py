"""The lines that testjobs reads. ../marks.rs is the other side."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress

# By name, since tests replace what is in `os`.
from os import getpid

LINE_CHARACTERS = 900


def printable(text: str) -> str:
    """On one line, and fit for an argument."""
    return re.sub("[\0-\x1f\x7f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


class Log:
    """The container's log, whatever pytest and the tests do to their own output."""

    def __init__(self) -> None:
        self.file = os.fdopen(os.dup(1), "wb")
        self.prefix = f"[testjobs {os.urandom(4).hex()}] "
        self.pid = getpid()

    def adopt(self) -> None:
        """Makes this process the one that writes. A test's forked child must not report."""
        self.pid = getpid()

    def mark(self, word: str, text: str = "") -> None:
        self.write(f"{self.prefix}{word} {printable(text[:LINE_CHARACTERS])}".rstrip())

    def section(self, title: str, text: str, most: int) -> None:
        if text.strip():
            self.mark("----", title)
            cut = f"({len(text) - most} earlier characters are left out)\n" if len(text) > most else ""
            self.write(cut + text[-most:].rstrip("\n"))

    def write(self, line: str) -> None:
        if getpid() != self.pid:
            return
        for stream in (sys.__stdout__, sys.__stderr__):
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()  # type: ignore[union-attr]
        self.file.write(line.encode(errors="backslashreplace") + b"\n")
        self.file.flush()
