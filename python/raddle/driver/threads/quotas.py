"""The thread that reads the queues' limits while a gang waits, since that can take a web server seconds."""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta

from raddle._core import allocator as core
from raddle.backend.manager import Manager
from raddle.base.errors import RaddleError
from raddle.driver.runner import Runner

logger = logging.getLogger("raddle")

_FRESH_FOR = timedelta(minutes=1)  # Limits are shares of the cluster, so they grow with it.


def watch_quotas(runner: Runner, managers: Callable[[], Sequence[Manager]]) -> None:
    """Keep the allocator's quotas fresh while it needs them, and drop them in between. It ends with the application."""

    def is_needed() -> bool:
        return runner.error is None and runner.allocator.needs_quotas()

    def tell(site: int, quotas: list[core.Quota]) -> None:
        with runner.step() as now:
            runner.allocator.set_quotas(now, site, quotas)

    while runner.wait(lambda: runner.error is not None or is_needed(), None) and runner.error is None:
        for site, manager in enumerate(managers()):
            try:
                tell(site, manager.quotas())
            except RaddleError as error:
                logger.debug("the queue's limits are not known: %s", error)
        if runner.wait(lambda: not is_needed(), _FRESH_FOR):
            for site in range(len(runner.sites)):
                tell(site, [])
