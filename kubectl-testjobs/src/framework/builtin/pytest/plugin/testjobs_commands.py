"""Reads a resident worker's commands, which ../../../../worker/command.rs writes, into a prefetch queue."""

from __future__ import annotations

import json
import os
from collections import deque
from typing import NamedTuple

from testjobs_heartbeat import Lines

# After this long without a command, the worker assumes that its driver is gone.
IDLE_SECONDS = 90


class Assignment(NamedTuple):
    number: int
    generation: int
    steal_after: float
    limit: float
    label: str
    names: list[str]


class Commands:
    def __init__(self) -> None:
        """Takes over standard input, so that tests cannot read the commands."""
        # Under --watch, read byte by byte, because the input after `leave` is for the next round's process.
        self.lines = Lines(os.dup(0), 1 if os.environ.pop("TESTJOBS_ROUNDS", None) else 1 << 16)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self.queue: deque[Assignment] = deque()
        self.token = ""
        self.yielded_generation = self.rest_after = 0
        self.ended = False

    def wait_for_token(self) -> str:
        """Waits for the token. Returns an empty string if no driver came."""
        while not self.token and self._take(IDLE_SECONDS):
            pass
        return self.token

    def next(self) -> Assignment | None:
        while not self.queue and self._take(IDLE_SECONDS):
            pass
        return self.queue.popleft() if self.queue else None

    def after(self, assignment: Assignment, seconds: float) -> Assignment | None:
        """Waits up to `seconds` for the next assignment, and returns it without taking it off the queue."""
        while not self.queue and self.rest_after != assignment.number and self._take(seconds):
            pass
        return self.queue[0] if self.queue else None

    def drop_generation(self, generation: int) -> None:
        self.yielded_generation = generation
        self.queue = deque(assignment for assignment in self.queue if assignment.generation > generation)

    def _take(self, seconds: float) -> bool:
        """Reads one command. Returns False on a timeout, or once the worker has been told to leave."""
        try:
            line = None if self.ended else self.lines.next(seconds)
        except EOFError:
            line = b"leave"
        if line is None:
            return False
        command, *words = line.decode().split(" ", 6)
        if command == "turn" and int(words[1]) > self.yielded_generation:
            number, generation, steal_after, limit = map(int, words[:4])
            self.queue.append(
                Assignment(number, generation, steal_after / 100, limit / 100, words[4], json.loads(words[5]))
            )
        elif command == "token":
            self.token = words[0]
        elif command == "rest":
            self.rest_after = int(words[0])
        self.ended = command == "leave"
        return not self.ended
