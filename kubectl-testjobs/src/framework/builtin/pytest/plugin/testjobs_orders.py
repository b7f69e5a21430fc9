"""The turns that a resident process has in hand. ../../../../worker/order.rs writes them."""

from __future__ import annotations

import json
import os
from collections import deque
from typing import NamedTuple

from testjobs_keeper import Lines

# With no word from a driver for this long, there is none.
IDLE_SECONDS = 90


class Turn(NamedTuple):
    number: int
    hand: int
    patience: float
    limit: float
    label: str
    names: list[str]


class Orders:
    def __init__(self) -> None:
        """Takes standard input away from the tests."""
        # Under --watch, what follows this process's orders is for the next.
        self.lines = Lines(os.dup(0), 1 if os.environ.pop("TESTJOBS_ROUNDS", None) else 1 << 16)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self.turns: deque[Turn] = deque()
        self.token = ""
        self.given_back = self.rest_after = 0
        self.ended = False

    def greeting(self) -> str:
        """The token, or nothing if no driver came."""
        while not self.token and self._take(IDLE_SECONDS):
            pass
        return self.token

    def next(self) -> Turn | None:
        while not self.turns and self._take(IDLE_SECONDS):
            pass
        return self.turns.popleft() if self.turns else None

    def after(self, turn: Turn, seconds: float) -> Turn | None:
        """The turn that follows this one, which stays in hand."""
        while not self.turns and self.rest_after != turn.number and self._take(seconds):
            pass
        return self.turns[0] if self.turns else None

    def give_back(self, hand: int) -> None:
        self.given_back = hand
        self.turns = deque(turn for turn in self.turns if turn.hand > hand)

    def _take(self, seconds: float) -> bool:
        """Whether there was an order."""
        try:
            line = None if self.ended else self.lines.next(seconds)
        except EOFError:
            line = b"leave"
        if line is None:
            return False
        order, *words = line.decode().split(" ", 6)
        if order == "turn" and int(words[1]) > self.given_back:
            number, hand, patience, limit = map(int, words[:4])
            self.turns.append(Turn(number, hand, patience / 100, limit / 100, words[4], json.loads(words[5])))
        elif order == "token":
            self.token = words[0]
        elif order == "rest":
            self.rest_after = int(words[0])
        self.ended = order == "leave"
        return not self.ended
