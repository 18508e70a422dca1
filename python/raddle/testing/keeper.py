"""A script that runs a server and sees to it that nothing outlives its owner.

    python keeper.py OWNER_PID FOLDER COMMAND...

When the owner or the server ends, however it ends, or on SIGTERM, it kills every descendant and removes the
folder, unless that is "". As a subreaper it inherits the containers that left their parent or their session.
The owner must be its parent.
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.1


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.name))
    return found


def _kill_descendants() -> None:
    while children := _children():
        for child in children:
            os.kill(child, signal.SIGKILL)
        for child in children:
            os.waitpid(child, 0)


def _keep(owner: int, command: list[str]) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, notify = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(notify)
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    server = subprocess.Popen(command)
    # It polls, because old kernels and conda's Pythons have no pidfd to wait on.
    while os.getppid() == owner:
        if select.select([signals], [], [], _POLL_SECONDS)[0] and signal.SIGTERM in os.read(signals, 4096):
            return
        while ended := os.waitpid(-1, os.WNOHANG)[0]:
            if ended == server.pid:
                return


if __name__ == "__main__":
    try:
        _keep(int(sys.argv[1]), sys.argv[3:])
    finally:
        _kill_descendants()
        shutil.rmtree(sys.argv[2], ignore_errors=True)
