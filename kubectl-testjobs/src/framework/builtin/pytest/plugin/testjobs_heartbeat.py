"""The heartbeat thread of a resident worker. It runs in pytest's parent process, which no test can block."""

from __future__ import annotations

import json
import math
import mmap
import os
import select
import signal
import struct
import threading
import time
from collections import deque

# Imported by name, since tests may patch `os`.
from os import _exit
from typing import NamedTuple

from testjobs_log import Log
from testjobs_relay import Relay

ALIVE_SECONDS = 5
TICK_SECONDS = 0.25
REPEATED_FAILURES = 50
# The fields of `Progress`, and the room for an assignment's label after them.
LAYOUT = struct.Struct("dqdqq")
LABEL_BYTES = 1 << 20


class Lines:
    """Reads a pipe by lines, with a timeout."""

    def __init__(self, descriptor: int, most: int = 1 << 16) -> None:
        """`most` is the size of each read, and so limits how far the reader gets beyond a line."""
        self.descriptor, self.most = descriptor, most
        self.lines: list[bytes] = []
        self.rest = b""

    def next(self, seconds: float) -> bytes | None:
        """The next line, or None after `seconds`. Raises EOFError at the end, dropping an unfinished line."""
        while not self.lines:
            if not select.select([self.descriptor], [], [], seconds)[0]:
                return None
            more = os.read(self.descriptor, self.most)
            if not more:
                raise EOFError
            *whole, self.rest = (self.rest + more).split(b"\n")
            self.lines = whole[::-1]
        return self.lines.pop()


class Progress(NamedTuple):
    # When to yield the queued assignments of this generation.
    yield_at: float = math.inf
    generation: int = 0
    # When to give up on the pytest process.
    limit: float = math.inf
    # The number of the running assignment, or 0, and of the last assignment that has ended.
    running: int = 0
    last_finished: int = 0


class Heartbeat:
    """Writes frames for ../../../../worker/frame.rs. pytest and its parent each have a copy.

    The two share the memory that holds pytest's progress, since a message for each test would cost as much as a short
    test. The token and the failures go through a pipe.
    """

    def __init__(self, log: Log, seconds_to_collect: float) -> None:
        self.log, self.relay = log, Relay(log)
        self.inbox, self.outbox = os.pipe()
        self.receipt_in, self.receipt_out = os.pipe()
        self.token = ""
        # The latest `failed` frames.
        self.failures: deque[str] = deque(maxlen=REPEATED_FAILURES)
        self.shared = mmap.mmap(-1, LAYOUT.size + LABEL_BYTES)
        self.publish(Progress(limit=time.monotonic() + seconds_to_collect))

    def frame(self, text: str) -> None:
        if self.token:
            self.log.write(f"{self.log.stamp()}[testjobs {self.token}] {text}")

    def publish(self, progress: Progress, label: str = "") -> None:
        # A forked copy of the worker would steal commands, and report unfinished assignments as finished. The worker
        # calls this method before it reads any command, so a forked copy exits here.
        if not self.log.is_writer():
            _exit(1)
        self.progress = progress
        packed = LAYOUT.pack(*progress) + (f"{label}\n".encode() if label else b"")
        self.shared[: len(packed)] = packed

    def _published(self) -> Progress:
        # Two equal readings show that neither was in the middle of a write.
        while True:
            packed = self.shared[: LAYOUT.size]
            if packed == self.shared[: LAYOUT.size]:
                return Progress(*LAYOUT.unpack(packed))

    def note(self, **fields: str) -> None:
        """Sets fields in this process and in the parent's copy."""
        self._apply(fields)
        os.write(self.outbox, json.dumps(fields).encode() + b"\n")

    def _apply(self, fields: dict[str, str]) -> None:
        self.token = self.relay.token = fields.get("token", self.token)
        if "failure" in fields:
            self.failures.append(fields["failure"])

    def fail(self, number: int, end: str, label: str) -> None:
        text = f"failed {number} {end} {label}"
        self.frame(text)
        self.note(failure=text)

    def repeat_failures(self) -> int:
        """Repeats the `failed` frames, which log rotation may have removed unread. Returns their number."""
        failures = self.failures.copy()
        for text in failures:
            self.frame(text)
        return len(failures)

    def set_token(self, token: str) -> None:
        """Returns once the parent has the token, which the parent needs to announce a stop."""
        self.note(token=token)
        os.read(self.receipt_in, 1)
        self.relay.stamp_marks()

    def start(self, child: int) -> None:
        self.relay.enter_parent()
        threading.Thread(target=self._run, args=(child,), daemon=True).start()

    def stopping(self) -> None:
        self.repeat_failures()
        self.frame("stopping")

    def _run(self, child: int) -> None:
        notes, last_beat, yielded = Lines(self.inbox), time.monotonic(), None
        while True:
            # Read the clock before the progress. Then, if the time to yield has come here, the child will see that too.
            now, progress = time.monotonic(), self._published()
            # A failure is in the pipe before its assignment counts as finished.
            note = notes.next(0)
            if note is not None:
                fields = json.loads(note)
                self._apply(fields)
                if "token" in fields:
                    os.write(self.receipt_out, b".")
                continue
            if now >= last_beat + ALIVE_SECONDS:
                last_beat = now
                self.frame(f"alive {progress.last_finished} {self.repeat_failures()}")
            if now >= progress.limit:
                # A test that hangs noisily may have pushed its `begin` frame out of the log.
                if progress.running:
                    label = self.shared[LAYOUT.size :].partition(b"\n")[0].decode()
                    self.failures.append(f"failed {progress.running} timeout {label}")
                os.kill(child, signal.SIGKILL)
                return
            if now >= progress.yield_at and progress != yielded:
                yielded = progress
                self.frame(f"yield {progress.generation}")
            select.select([self.inbox], [], [], TICK_SECONDS)
