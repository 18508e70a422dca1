"""Workers on Hadoop YARN for Python drivers: near their data, under constraints, with no JVM."""

# The driver's names load at their first use, since each worker that imports raddle.worker would pay for them.

import atexit
import logging  # noqa: F401 (its exit handler must be older than ours, which logs)
import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from raddle._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name in ("events", "worker"):  # The driver's own modules ask for these while they load.
            return import_module(f"raddle.{name}")
        if name == "__all__" or not name.startswith("_"):
            public = import_module("raddle._public")
            for each in ("__all__", *public.__all__):
                globals().setdefault(each, getattr(public, each))
        if name not in globals():
            raise AttributeError(f"module 'raddle' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*{*__getattr__("__all__"), *globals()}]


@atexit.register  # Now, so that handlers which the program adds later still find its applications open.
def _at_exit() -> None:
    if lifetime := sys.modules.get("raddle.driver.lifetime"):
        lifetime.at_exit()
