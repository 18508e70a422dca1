"""What ``on=`` names: one site or several, each with a way to make its manager."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

from raddle.backend.manager import Manager, Submission
from raddle.base.errors import InputError
from raddle.driver.federation import Federation, OneSite
from raddle.driver.runner import Context, Runner
from raddle.hadoop.locator import absolute
from raddle.local.manager import Local


@runtime_checkable
class Simulated(Protocol):
    """A cluster that brings its own runner."""

    def _runner(self, context: Context) -> Runner: ...


On = OneSite | Federation | Simulated


@dataclass(frozen=True)
class SiteSpec:
    """How to reach one site, real or embedded.

    Attributes:
        manager: Makes its manager.
        weight: Its share among several.
        address: An ``on=`` that names it from any process. None if it does not outlive this one.
    """

    manager: Callable[[Submission], Manager]
    weight: float
    address: str | None


def sites_of(on: OneSite | Federation) -> dict[str, SiteSpec]:
    """The sites that `on` names, by name. Outside a federation, the one site's name is empty."""
    if isinstance(on, Federation):
        return {name: site_at(site, on.weights[name]) for name, site in on.members.items()}
    return {"": site_at(on, 1)}


def site_at(on: OneSite, weight: float) -> SiteSpec:
    """The one cluster that `on` names."""
    if isinstance(on, Local) or (isinstance(on, str) and on == "local"):
        return SiteSpec((on if isinstance(on, Local) else Local()).manager, weight, None)
    if not isinstance(on, str | os.PathLike):
        raise InputError(
            'on must be "local", "yarn", a configuration folder, an address, a Local, a Simulation or a '
            f"Federation; got {on!r:.80}"
        )
    from raddle.yarn.manager import YarnManager  # It loads protobuf, which only a real cluster needs.

    return SiteSpec(partial(YarnManager, on), weight, absolute(on))
