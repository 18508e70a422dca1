"""How an application treats waiting, failures and drains."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any, Literal, Self

from raddle._core import allocator as core
from raddle.base.arguments import host_list, whole_number
from raddle.base.errors import InputError
from raddle.base.units import Duration, parse_duration

logger = logging.getLogger("raddle")

_DEFAULT = core.Policy()
_TO_FETCH_AND_START = timedelta(minutes=10)  # Hundreds of nodes may read one archive from its three replicas.
_CEILINGS = {"heartbeat": "idle_heartbeat", "backoff": "max_backoff"}
_OF_ONE_GROUP = (
    *("locality_wait", "strategy", "window", "max_failures", "max_attempts", "stable_after"),
    *("backoff", "max_backoff", "start_limit", "grace", "loss_reason_wait", "gather_for"),
)


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Settings for an `Application` or a group. Times are given with a unit, or as timedeltas, and kept as those.

    Attributes:
        locality_wait: How long a worker stays on each rung of the locality ladder.
        strategy: ``"plan"``, or ``"spark"`` to ask as Spark does, for comparison.
        heartbeat: The pause between heartbeats while something is awaited.
        idle_heartbeat: The longest pause between heartbeats. Left alone, it is at least `heartbeat`.
        listing_interval: How often the nodes are listed while workers wait.
        give_up_after: How long a resource manager may be silent before its cluster is given up. None is 15
            minutes, or 20 seconds if no manager has ever answered.
        window: How long a failure counts. None is for ever.
        max_failures: A group fails at this many in the window. None is twice its highest target, at least 3,
            and for a gang `max_attempts`.
        max_attempts: A job fails when one of its workers has failed this often.
        max_failures_per_node: One more than this, charged to a node in the window, excludes it.
        exclude_for: How long that exclusion lasts.
        exclude: Hosts never to use.
        exclude_on_failure: If false, failures keep no worker away from any node.
        stable_after: A worker that stays up this long has its earlier failures charged to their nodes.
        backoff: The pause before a failed worker is asked for again. It doubles with each failure in a row.
        max_backoff: The longest such pause. Left alone, it is at least `backoff`.
        start_limit: How long a worker may take to launch and, if it should, to check in. Unless it is given,
            a worker that must fetch shipped files before it checks in gets 10 minutes.
        grace: How long a worker that catches SIGTERM has to exit when it is stopped, before it is killed.
        loss_reason_wait: How long after a disconnect the reason is given as unknown.
        gather_for: How long a gang that is not whole holds its grants, before it gives them back and pauses.
        drain_on_notice: If false, notices are ignored and workers stay until their node goes.
        migrate_for: A worker on a vanishing node is told to migrate this long before it is abandoned, or at once.
        migrate_at: In place of that, when it is told, as a share of the notice.
        abandon_at: When it is abandoned, as a share of the notice. None is `drain_margin` before the deadline.
        short_notice: With less notice than this, it is told at once and abandoned `drain_margin` later.
        drain_margin: A leaving node's workers are abandoned this long before its deadline.
        forget_after: A terminated node that nobody reports on may be used again after this long.
    """

    locality_wait: Duration = _DEFAULT.locality_wait
    strategy: Literal["plan", "spark"] = "plan"
    heartbeat: Duration = _DEFAULT.heartbeat
    idle_heartbeat: Duration = _DEFAULT.idle_heartbeat
    listing_interval: Duration = _DEFAULT.listing_interval
    give_up_after: Duration | None = _DEFAULT.give_up_after
    window: Duration | None = _DEFAULT.health.window
    max_failures: int | None = _DEFAULT.max_failures
    max_attempts: int = _DEFAULT.max_attempts
    max_failures_per_node: int = _DEFAULT.health.max_failures_per_node
    exclude_for: Duration = _DEFAULT.health.exclude_for
    exclude: Sequence[str] = ()
    exclude_on_failure: bool = _DEFAULT.health.exclude_on_failure
    stable_after: Duration = _DEFAULT.stable_after
    backoff: Duration = _DEFAULT.backoff
    max_backoff: Duration = _DEFAULT.max_backoff
    start_limit: Duration = _DEFAULT.start_limit
    grace: Duration = _DEFAULT.grace
    loss_reason_wait: Duration = _DEFAULT.loss_reason_wait
    gather_for: Duration = _DEFAULT.gather_for
    drain_on_notice: bool = _DEFAULT.drain_on_notice
    migrate_for: Duration = _DEFAULT.drain.migrate_for
    migrate_at: float | None = _DEFAULT.drain.migrate_at
    abandon_at: float | None = _DEFAULT.drain.abandon_at
    short_notice: Duration = _DEFAULT.drain.short_notice
    drain_margin: Duration = _DEFAULT.drain.margin
    forget_after: Duration = _DEFAULT.drain.forget_after

    def __new__(cls, **given: object) -> Self:
        """Note which settings are given, since one of a group may equal its default and still override."""
        self = super().__new__(cls)
        vars(self)["_given"] = tuple(given)
        return self

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(
                self, field.name, _checked(field.name, getattr(self, field.name), field.default)
            )
        for pause, ceiling in _CEILINGS.items():
            if getattr(self, pause) > getattr(self, ceiling):
                if getattr(self, ceiling) == getattr(_DEFAULT, ceiling):
                    object.__setattr__(self, ceiling, getattr(self, pause))
                elif getattr(self, pause) != getattr(_DEFAULT, pause):
                    logger.warning("%s is cut short by %s, which is the longest pause", pause, ceiling)
        self._to_core().validate()

    def to_dict(self) -> dict[str, Any]:
        """Every setting, as data that `json.dumps` takes and `from_dict` reads back equal."""
        return {
            name: f"{value // timedelta(microseconds=1)}us" if isinstance(value, timedelta) else value
            for name, value in self._settings().items()
        }

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Read settings by name. Those left out keep their defaults."""
        known = [field.name for field in fields(cls)]
        for name in settings:
            if name not in known:
                raise InputError(f"a policy has no setting {name!r:.80}; it has {', '.join(known)}")
        return cls(**settings)

    def _settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _given_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in vars(self)["_given"]}

    def _with(self, **changes: Any) -> Self:
        """A changed copy. Unlike `dataclasses.replace`, it does not count the other settings as given."""
        return type(self)(**self._given_settings() | changes)

    def _with_time_to_fetch(self) -> Self:
        """For workers that check in only after their nodes have fetched and unpacked the shipped files."""
        return (
            self if "start_limit" in self._given_settings() else self._with(start_limit=_TO_FETCH_AND_START)
        )

    def _over(self, application: Self) -> Self:
        """The policy of a group that was given this one: its settings, and for the rest the application's."""
        given = self._given_settings()
        for name, value in given.items():
            if name not in _OF_ONE_GROUP and value != getattr(application, name):
                raise InputError(
                    f"{name} concerns the whole application, so set it in Application(policy=). "
                    f"A group's policy can set {', '.join(_OF_ONE_GROUP)}"
                )
        return application._with(**given)

    def _to_core(self) -> core.Policy:
        policy = core.Policy()
        given = self._settings() | {
            "strategy": core.Strategy.__members__[self.strategy],
            "margin": self.drain_margin,
        }
        for name, value in given.items():
            for part in policy, policy.health, policy.drain:
                if hasattr(part, name):
                    setattr(part, name, value)
        return policy

    def __repr__(self) -> str:
        changed = (
            f"{f.name}={value!r}" for f in fields(self) if (value := getattr(self, f.name)) != f.default
        )
        return f"Policy({', '.join(changed)})"


def _checked(name: str, value: Any, default: object) -> object:
    """A setting in the form in which it is kept. Its default shows what kind it is."""
    if value is None and (default is None or name == "window"):
        return None
    if isinstance(default, timedelta) or name == "give_up_after":
        return parse_duration(value, name)
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise InputError(f"{name} must be true or false, got {value!r:.80}")
        return value
    if name in ("migrate_at", "abandon_at"):
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InputError(f"{name} must be a number from 0 to 1, got {value!r:.80}")
        return float(value)
    if name == "strategy":
        if not isinstance(value, str) or value not in core.Strategy.__members__:
            raise InputError(f'strategy must be "plan" or "spark", got {value!r:.80}')
        return value
    return tuple(host_list(value, name)) if name == "exclude" else whole_number(value, name)
