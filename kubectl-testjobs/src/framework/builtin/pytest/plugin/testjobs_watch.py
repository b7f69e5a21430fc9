"""Shows what a test was doing when it hung or crashed. A parent process does this, since pytest cannot."""

from __future__ import annotations

import array
import faulthandler
import fcntl
import math
import mmap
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

# Imported by name, since tests may patch `time`.
from time import monotonic
from typing import IO, TYPE_CHECKING, NoReturn

from testjobs_log import Log

if TYPE_CHECKING:
    from testjobs_heartbeat import Heartbeat

# How early to dump the stack. The driver reads the log at the timeout, counted from a start time that is rounded down
# to a second.
SECONDS_AHEAD = 3
FRAMES_OF_A_THREAD = 15
NOT_THE_TESTS = re.compile(r'  File "(.*/(_pytest|pytest|pluggy|testjobs-pytest)/|.*/bin/pytest"|<frozen )')
PROGRESS, CAPTURE, EXITED = b"p", b"c", b"x"
# Waking the parent for each test would slow short tests. So a stack may be dumped this much too early.
PROGRESS_SECONDS = 0.1


class Watch:
    def __init__(self, log: Log, timeout: float, heartbeat: Heartbeat | None = None, *, alone: bool = False) -> None:
        """Only a worker has a heartbeat. A test that is `alone` in its Job is timed from the container's start."""
        self.log, self.heartbeat, self.alone = log, heartbeat, alone
        self.hang_seconds = max(timeout - SECONDS_AHEAD, timeout / 2)
        self.inbox, self.outbox = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.inbox.setblocking(True)
        self.outbox.setblocking(True)
        self.stacks = scratch_file()
        self.records = scratch_file()
        self.captured = {"log": self.records.fileno()}
        # One byte, which the child sets while a test runs.
        self.in_test = mmap.mmap(-1, 1)
        self.noted_at = -math.inf

    def fork(self) -> None:
        """Forks, and returns only in the child. The parent supervises the child, and exits with the child's code."""
        self.child = os.fork()
        self.log.adopt()
        if self.child:
            self._supervise()
        self.inbox.close()
        if self.heartbeat:
            self.heartbeat.relay.enter_child()
        faulthandler.register(signal.SIGRTMAX - 1, self.stacks)
        self.catch_crashes()

    def catch_crashes(self) -> None:
        faulthandler.enable(self.stacks)

    def note_progress(self, *, in_test: bool) -> None:
        if not self.log.is_writer():
            return
        self.in_test[0], now = in_test, monotonic()
        if now >= self.noted_at + PROGRESS_SECONDS:
            self.noted_at = now
            self.notify(PROGRESS)

    def notify(self, event: bytes, *descriptors: int) -> None:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))]
        if not self.log.is_writer():
            return
        with suppress(OSError):
            self.outbox.sendmsg([event], rights if descriptors else [])

    def _pass_on(self, number: int, _frame: object) -> None:
        if self.heartbeat:
            self.heartbeat.stopping()
        os.kill(self.child, number)

    def _supervise(self) -> NoReturn:
        signal.signal(signal.SIGTERM, self._pass_on)
        if self.heartbeat:
            self.heartbeat.start(self.child)
        # A test may send these signals to its whole process group.
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
        listener = threading.Thread(target=self._listen)
        listener.start()
        pid = status = 0
        while pid != self.child:
            pid, status = os.wait()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.notify(EXITED)
        listener.join()
        killed = os.WIFSIGNALED(status)
        if killed or self.in_test[0]:
            self._show("Stack at the crash" if killed else None)
        if self.heartbeat:
            self.heartbeat.repeat_failures()
            # Nothing can fail after the container's first process.
            if status == 0 and os.getpid() == 1:
                self.heartbeat.frame("exited 0")
        self.log.send(b"")
        os._exit(128 + os.WTERMSIG(status) if killed else os.WEXITSTATUS(status))

    def _listen(self) -> None:
        # Close the socket on the way out. If the socket stayed open with no reader, the child would block.
        with self.inbox:
            self._follow_tests()

    def _follow_tests(self) -> None:
        """Dumps the stack before the running test's deadline, and before the container's deadline.

        In a batch, the container's deadline only applies until the first test begins.
        """
        whole = math.inf if self.heartbeat else time.monotonic() + self.hang_seconds - container_age()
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
            now = time.monotonic()
            # A test that starts after the early dump may still be running when the container times out.
            late = [whole + SECONDS_AHEAD / 2] if now < whole + SECONDS_AHEAD / 2 else []
            containers = [whole] if whole in deadlines else late
            deadlines = [now + self.hang_seconds, *(containers if self.alone else [])]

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
        # Reports show only the end of the log, where one stream must not crowd out the other.
        most = 800 if sum(map(bool, texts.values())) > 1 else 1 << 16
        for name, text in texts.items():
            self.log.section(f"Captured {name} so far", text, most)
        if stack_title:
            self.log.section(stack_title, own_frames(end_of(self.stacks.fileno())), 1 << 16)
        self.stacks.truncate(0)


def scratch_file() -> IO[bytes]:
    """A file that can be truncated and written again. TemporaryFile ignores the "a" of its mode."""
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
    """Seconds since the session leader started. That is the container's first process, perhaps a slow wrapper.

    The time that --setup took is left out.
    """
    try:
        ticks = int(Path(f"/proc/{os.getsid(0)}/stat").read_bytes().rpartition(b")")[2].split()[19])
        uptime = float(Path("/proc/uptime").read_bytes().split()[0])
    except (OSError, IndexError, ValueError):
        return 0
    setup = int(os.environ.get("TESTJOBS_SETUP_MS", "0")) / 1000
    return max(uptime - ticks / os.sysconf("SC_CLK_TCK") - setup, 0) if ticks else 0
