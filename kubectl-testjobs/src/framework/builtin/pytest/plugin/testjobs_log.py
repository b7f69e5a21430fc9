"""Writes the marks that ../../../marks/log.rs reads."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress

# Imported by name, since tests may patch `os`.
from os import getpid
from typing import Callable

LINE_CHARACTERS = 900
UNPRINTABLE = re.compile("[\0-\x1f\x7f\ud800-\udfff]")


def printable(text: str) -> str:
    """Escapes `text` so that it fits on one line and in a command's argument."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


class Log:
    """Writes to the container's log, however pytest and the tests redirect their own output."""

    def __init__(self) -> None:
        self.file = os.fdopen(os.dup(1), "wb")
        self.prefix = f"[testjobs {os.urandom(4).hex()}] "
        self.pid = getpid()
        # A worker replaces both: see testjobs_relay.py.
        self.send: Callable[[bytes], None] = self.send_now
        self.stamp: Callable[[], str] = str

    def adopt(self) -> None:
        """Makes this process the only writer, because a test's forked child must not report."""
        self.pid = getpid()

    def is_writer(self) -> bool:
        return getpid() == self.pid

    def mark(self, word: str, text: str = "") -> None:
        self.write(f"{self.stamp()}{self.prefix}{word} {printable(text[:LINE_CHARACTERS])}".rstrip())

    def section(self, title: str, text: str, most: int) -> None:
        if text.strip():
            self.mark("----", title)
            cut = f"({len(text) - most} earlier characters are left out)\n" if len(text) > most else ""
            self.write(cut + text[-most:].rstrip("\n"))

    def write(self, line: str) -> None:
        if not self.is_writer():
            return
        for stream in (sys.__stdout__, sys.__stderr__):
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()  # type: ignore[union-attr]
        self.send(line.encode(errors="backslashreplace") + b"\n")

    def send_now(self, data: bytes) -> None:
        self.file.write(data)
        self.file.flush()
