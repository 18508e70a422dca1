"""Says once if workers on YARN leave files in their working folders, which the nodes remove."""

import logging
import os
from contextlib import suppress
from functools import partial
from typing import cast

from raddle.backend.manager import Stream
from raddle.base.errors import RaddleError
from raddle.base.threads import Queues
from raddle.driver.runner import Runner
from raddle.model.workers import Worker

logger = logging.getLogger("raddle")

LEFT_FILES = "raddle-left-files"
"""The log in which a worker's epilogue lists them."""

_WORKERS_ASKED = 64  # Of each job. Each costs a call to its node.
_NODES_AT_ONCE = 8
_NAMES_SHOWN = 3
_LONGEST_LIST = 2**16
_WAIT_S = 3


class LeftFiles:
    """Reads those lists in the background."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._queues = Queues("raddle-left-files", _NODES_AT_ONCE)
        self._has_told = False  # The runner's lock guards its setting.

    def looks_at(self, site: int, index: int) -> bool:
        """Whether such a worker of a job should make a list."""
        return index < _WORKERS_ASKED and not self._has_told and self._runner.is_real(site)

    def check(self, worker: Worker, *, has_output: bool) -> None:
        """Look into a worker that has succeeded. It does not block."""
        if self.looks_at(self._runner.sites.index(worker.site), worker.index):
            with suppress(RuntimeError):  # The process is exiting.
                self._queues.put((worker.site, worker.host), partial(self._read, worker, has_output))

    def wait(self) -> None:
        """Give the reads a moment to end, before the nodes remove the logs."""
        self._queues.wait(_WAIT_S)
        self._queues.cancel()

    def _read(self, worker: Worker, has_output: bool) -> None:
        listed = b""
        with suppress(RaddleError, OSError):
            log = cast(Stream, LEFT_FILES)
            pieces = self._runner.stream_log(worker.site, worker.container or "", log, _LONGEST_LIST, 0)
            listed = b"" if self._has_told else b"".join(pieces)
        with self._runner.lock:
            if self._has_told or not listed:
                return
            self._has_told = True
        names = listed.split(b"\0")[:-1]
        shown = ", ".join(repr(os.fsdecode(name)) for name in names[:_NAMES_SHOWN])
        logger.warning(
            "%s left %s%s in its working folder, and YARN has removed that. To keep files, %swrite them with "
            "raddle.worker.open_output() or under $RADDLE_OUTPUT%s",
            worker.name,
            shown,
            f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN),
            "" if has_output else "give the job output= or --output, and ",
            ", which is in the job's output=" if has_output else "",
        )
