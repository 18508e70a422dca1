"""What a modelled worker does in place of running its command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from raddle._core import sim as core
from raddle.base.units import Duration
from raddle.model.workers import Worker
from raddle.sim.section import Parser, Section, duration, text, whole

BEHAVIOUR_SETTINGS: dict[str, Parser[Any]] = {
    **dict.fromkeys(
        ["run_time", "check_in", "exit_on_signal", "exit_without_peer", "confirmed_after"], duration
    ),
    "exit_code": whole(-1000, 255),
}
NEVER_EXITS = "without run_time, since the worker then never exits by itself"


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    """One process's life. Times count from its start.

    Attributes:
        run_time: When it exits by itself. With None it runs until it is ended.
        exit_code: With what. YARN's negative statuses may be given too.
        check_in: When it checks in, without the driver calling `Group.check_in`. It then also disconnects
            when it ends.
        exit_on_signal: How long after a drain's signal it exits, with 143. With None it carries on.
        exit_without_peer: In a gang, how long after another worker's bad end it exits with 1, as a collective
            does. With None it carries on.
        confirmed_after: How long its node takes to confirm the launch.
        stdout: What `Group.logs` gives.
        stderr: The same, and the diagnostics of a failure.
    """

    run_time: Duration | None = None
    exit_code: int = 0
    check_in: Duration | None = None
    exit_on_signal: Duration | None = None
    exit_without_peer: Duration | None = None
    confirmed_after: Duration = "0s"
    stdout: str = ""
    stderr: str = ""

    def __post_init__(self) -> None:
        self._to_core()

    def _to_core(self) -> core.Behaviour:
        behaviour, section = core.Behaviour(), Section(vars(self))
        section.require("stdout", text)
        section.fill(behaviour, stderr=text, **BEHAVIOUR_SETTINGS)
        if behaviour.exit_code and self.run_time is None:
            section.has_no_effect("exit_code", NEVER_EXITS)
        return behaviour


@dataclass(frozen=True)
class Launch:
    """A process that is about to start, for a model to judge.

    Attributes:
        worker: Whose it is, and where.
        command: What a real cluster would run.
        env: Its variables, raddle's own included.
        blocks: The indexes of a job's worker's blocks.
        application: The name of the application that it belongs to.
    """

    worker: Worker
    command: Sequence[str]
    env: Mapping[str, str]
    blocks: Sequence[int]
    application: str = ""
