"""Speaks for a resident process while its test runs. It is a thread of pytest's parent, which no test can hold up."""

from __future__ import annotations

import json
import math
import os
import select
import signal
import threading
import time

from testjobs_log import Log

ALIVE_SECONDS = 5
TICK_SECONDS = 0.25


class Lines:
    """Reads a pipe by lines, with a timeout."""

    def __init__(self, descriptor: int, most: int = 1 << 16) -> None:
        """It reads up to `most` bytes beyond a line."""
        self.descriptor, self.most = descriptor, most
        self.lines: list[bytes] = []
        self.rest = b""

    def next(self, seconds: float) -> bytes | None:
        """None if no line came in time. Raises EOFError at the end, where a line that was cut short is none."""
        while not self.lines:
            if not select.select([self.descriptor], [], [], seconds)[0]:
                return None
            more = os.read(self.descriptor, self.most)
            if not more:
                raise EOFError
            *whole, self.rest = (self.rest + more).split(b"\n")
            self.lines = whole[::-1]
        return self.lines.pop()


class Keeper:
    """Both processes have one. ../../../../worker/frame.rs reads its frames."""

    def __init__(self, log: Log, seconds_to_collect: float) -> None:
        self.log = log
        self.inbox, self.outbox = os.pipe()
        self.receipt_in, self.receipt_out = os.pipe()
        self.token = ""
        # The last turn that is over, and the hand of the one that runs.
        self.over = self.hand = 0
        # When to give that hand back, and when to give up on the process.
        self.due = math.inf
        self.limit = time.monotonic() + seconds_to_collect

    def frame(self, text: str) -> None:
        if self.token:
            self.log.write(f"[testjobs-worker {self.token}] {text}")

    def note(self, **fields: object) -> None:
        """Sets fields here and in the parent."""
        vars(self).update(fields)
        os.write(self.outbox, json.dumps(fields).encode() + b"\n")

    def introduce(self, token: str) -> None:
        """Returns once the parent has the token, without which it could not announce a stop."""
        self.note(token=token)
        os.read(self.receipt_in, 1)

    def start(self, child: int) -> None:
        threading.Thread(target=self._keep, args=(child,), daemon=True).start()

    def stopping(self) -> None:
        self.frame("stopping")

    def _keep(self, child: int) -> None:
        notes, spoke = Lines(self.inbox), time.monotonic()
        while True:
            # Read before the pipe is found empty: if this finds the hand due, so will the child.
            now = time.monotonic()
            note = notes.next(TICK_SECONDS)
            if now >= spoke + ALIVE_SECONDS:
                spoke = now
                self.frame(f"alive {self.over}")
            if note is not None:
                fields = json.loads(note)
                vars(self).update(fields)
                if "token" in fields:
                    os.write(self.receipt_out, b".")
            elif now >= self.limit:
                os.kill(child, signal.SIGKILL)
                return
            elif now >= self.due:
                self.due = math.inf
                self.frame(f"yield {self.hand}")
