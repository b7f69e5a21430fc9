"""Shows what a test was doing when it hung or crashed. That takes another process: pytest's parent."""

from __future__ import annotations

import array
import faulthandler
import fcntl
import math
import os
import re
import select
import signal
import socket
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, NoReturn

from testjobs_log import Log

if TYPE_CHECKING:
    from testjobs_keeper import Keeper

# The client reads the log at the timeout, by a start time that is rounded down to a second.
SECONDS_AHEAD = 3
FRAMES_OF_A_THREAD = 15
NOT_THE_TESTS = re.compile(r'  File "(.*/(_pytest|pytest|pluggy|testjobs-pytest)/|.*/bin/pytest"|<frozen )')
STARTED, ENDED, CAPTURE, EXITED = b"s", b"e", b"c", b"x"


class Watch:
    def __init__(self, log: Log, timeout: float, keeper: Keeper | None = None) -> None:
        """Only a worker has a keeper."""
        self.log, self.keeper = log, keeper
        self.patience = max(timeout - SECONDS_AHEAD, timeout / 2)
        self.inbox, self.outbox = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.inbox.setblocking(True)
        self.outbox.setblocking(True)
        self.stacks = scratch_file()
        self.records = scratch_file()
        self.captured = {"log": self.records.fileno()}
        self.in_test = False

    def fork(self) -> None:
        """Returns in the child. The parent stays, and exits as the child does."""
        self.child = os.fork()
        self.log.adopt()
        if self.child:
            self._supervise()
        self.inbox.close()
        faulthandler.register(signal.SIGRTMAX - 1, self.stacks)
        self.catch_crashes()

    def catch_crashes(self) -> None:
        faulthandler.enable(self.stacks)

    def tell(self, event: bytes, *descriptors: int) -> None:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))]
        with suppress(OSError):
            self.outbox.sendmsg([event], rights if descriptors else [])

    def _pass_on(self, number: int, _frame: object) -> None:
        if self.keeper:
            self.keeper.stopping()
        os.kill(self.child, number)

    def _supervise(self) -> NoReturn:
        signal.signal(signal.SIGTERM, self._pass_on)
        if self.keeper:
            self.keeper.start(self.child)
        # A test may send these to its whole process group.
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
        listener = threading.Thread(target=self._listen)
        listener.start()
        pid = status = 0
        while pid != self.child:
            pid, status = os.wait()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.tell(EXITED)
        listener.join()
        killed = os.WIFSIGNALED(status)
        if killed or self.in_test:
            self._show("Stack at the crash" if killed else None)
        os._exit(128 + os.WTERMSIG(status) if killed else os.WEXITSTATUS(status))

    def _listen(self) -> None:
        # Were it left open with nobody reading, the child would block.
        with self.inbox:
            self._follow_tests()

    def _follow_tests(self) -> None:
        """Waits for two deadlines: the container's, and that of the test in hand."""
        whole = math.inf if self.keeper else time.monotonic() + self.patience - container_age()
        deadlines = [whole]
        while True:
            wait = min(max(min(deadlines) - time.monotonic(), 0), 3600) if deadlines else None
            if not select.select([self.inbox], [], [], wait)[0]:
                if min(deadlines) <= time.monotonic():
                    deadlines.remove(min(deadlines))
                    self._show_hang()
                continue
            event, rights, _, _ = self.inbox.recvmsg(1, socket.CMSG_SPACE(8))
            if event == EXITED:
                return
            if event == CAPTURE:
                self.captured.update(zip(("stdout", "stderr"), array.array("i", rights[0][2])))
                continue
            self.in_test = event == STARTED
            now = time.monotonic()
            # A test that starts after the container's deadline may still be the one that is timed out.
            late = [whole + SECONDS_AHEAD / 2] if now < whole + SECONDS_AHEAD / 2 else []
            deadlines = [now + self.patience, *([whole] if whole in deadlines else late)]

    def _show_hang(self) -> None:
        self.stacks.truncate(0)
        with suppress(ProcessLookupError):
            os.kill(self.child, signal.SIGRTMAX - 1)
        size = 0
        for _ in range(10):
            time.sleep(0.05)
            before, size = size, os.fstat(self.stacks.fileno()).st_size
            if size and size == before:
                break
        self._show("Stack shortly before the timeout")

    def _show(self, stack_title: str | None) -> None:
        texts = {name: end_of(descriptor) for name, descriptor in self.captured.items()}
        # Reports show the end of the log, where one stream must not crowd out another.
        most = 800 if sum(map(bool, texts.values())) > 1 else 1 << 16
        for name, text in texts.items():
            self.log.section(f"Captured {name} so far", text, most)
        if stack_title:
            self.log.section(stack_title, own_frames(end_of(self.stacks.fileno())), 1 << 16)
        self.stacks.truncate(0)


def scratch_file() -> IO[bytes]:
    """One that can be emptied and written again. TemporaryFile ignores the "a" of its mode."""
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    return file


def end_of(descriptor: int) -> str:
    most = 1 << 20
    return os.pread(descriptor, most, max(os.fstat(descriptor).st_size - most, 0)).decode(errors="replace")


def own_frames(dump: str) -> str:
    lines, depth = [], 0
    for line in dump.splitlines():
        if not NOT_THE_TESTS.match(line) and not line.startswith("Extension modules:"):
            depth = depth + 1 if line.startswith("  ") else 0
            if depth <= FRAMES_OF_A_THREAD:
                lines.append(line)
    return "\n".join(lines)


def container_age() -> float:
    """A container's first process leads its session. It may be a wrapper that took its time."""
    try:
        ticks = int(Path(f"/proc/{os.getsid(0)}/stat").read_bytes().rpartition(b")")[2].split()[19])
        uptime = float(Path("/proc/uptime").read_bytes().split()[0])
    except (OSError, IndexError, ValueError):
        return 0
    return max(uptime - ticks / os.sysconf("SC_CLK_TCK"), 0) if ticks else 0
