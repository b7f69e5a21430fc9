"""Packs a worker's marks into few lines, on their way from pytest through its parent process to the log.

Each line of a log costs the container runtime, the kubelet and the API server as much as a short test takes. All of
pytest's output takes this way, so that the order holds and a crash loses nothing.
"""

from __future__ import annotations

import fcntl
import os
import re
import select
import threading
from contextlib import suppress

# Imported by name, since tests may patch `time`.
from time import monotonic_ns, sleep

from testjobs_log import Log

# How long marks gather. If the whole container is killed, this much of its log is lost.
PAUSE_SECONDS = 0.025
# The container runtime splits longer lines, and log rotation could then come between the parts.
LINE_BYTES = 15_000
# The marks between two slow tests stay as they are, for people who read the pod's log.
MOST_UNPACKED = 4
PIPE_BYTES = 1 << 16


class Relay:
    def __init__(self, log: Log) -> None:
        self.log, self.token = log, ""
        self.reader, self.writer = os.pipe()
        # In the pipe, this text and the time come before each mark.
        self.opening = f"\x1e{os.urandom(4).hex()}"
        self.stamped = re.compile(self.opening.encode() + rb"(\d+) ([^\n]*)\n")
        self.unfinished, self.is_busy = b"", False
        self.lock = threading.RLock()

    def enter_child(self) -> None:
        for descriptor in (1, 2, self.log.file.fileno()):
            os.dup2(self.writer, descriptor, inheritable=descriptor <= 2)
        os.close(self.reader)
        os.close(self.writer)

    def stamp_marks(self) -> None:
        self.log.stamp = lambda: f"{self.opening}{monotonic_ns() // 1000} "

    def enter_parent(self) -> None:
        fcntl.fcntl(self.reader, fcntl.F_SETFL, os.O_NONBLOCK)
        self.log.send = self.send
        threading.Thread(target=self._run, daemon=True).start()

    def send(self, data: bytes) -> None:
        """Writes all that the child has written so far, and then the parent's own `data`."""
        with self.lock:
            text, self.unfinished = self.unfinished, b""
            with suppress(BlockingIOError):
                text += os.read(self.reader, 16 * PIPE_BYTES)
            # A mark whose line has not ended waits for the rest.
            cut = text.find(self.opening.encode(), text.rfind(b"\n") + 1)
            if cut >= 0:
                text, self.unfinished = text[:cut], text[cut:]
            self.log.send_now(self._pack(text) + data)
            self.is_busy = len(text) >= PIPE_BYTES // 2

    def _run(self) -> None:
        while select.select([self.reader], [], []):
            self.send(b"")
            if not self.is_busy:
                sleep(PAUSE_SECONDS)

    def _pack(self, text: bytes) -> bytes:
        pieces: list[bytes] = []
        marks: list[tuple[bytes, bytes]] = []
        size = end = 0
        for found in self.stamped.finditer(text):
            size += len(found[0])
            if found.start() > end or size > LINE_BYTES:
                pieces += [self._line(marks), text[end : found.start()]]
                marks, size = [], len(found[0])
            marks.append((found[1], found[2]))
            end = found.end()
        return b"".join([*pieces, self._line(marks), text[end:]])

    def _line(self, marks: list[tuple[bytes, bytes]]) -> bytes:
        if len(marks) <= MOST_UNPACKED:
            return b"".join(mark + b"\n" for _, mark in marks)
        now = monotonic_ns() // 1000
        packed = b"\t".join(b"%d %s" % (now - int(time), mark) for time, mark in marks)
        return b"[testjobs %s] packed %s\n" % (self.token.encode(), packed)
