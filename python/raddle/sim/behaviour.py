"""What a modelled worker does in place of running its command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from raddle._core import sim as core
from raddle.base.units import Duration
from raddle.model.workers import Worker
from raddle.sim.section import Parser, Section, duration, flag, period, text, whole

BEHAVIOUR_SETTINGS: dict[str, Parser[Any]] = {
    **dict.fromkeys(
        ["run_time", "check_in", "exit_on_signal", "exit_without_peer", "confirmed_after"], duration
    ),
    "exit_code": whole(-1000, 255),
}
SAVE_SETTINGS: dict[str, Parser[Any]] = {
    "save_every": period,
    "save_on_signal": flag,
    "save_time": duration,
    "restart_time": duration,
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
        save_every: In a job, how much work it does between two saves. With this or one of the next three,
            `run_time` is the work to do, and each attempt goes on from the last save.
        save_on_signal: Whether on a drain's signal it saves, and then exits with 143.
        save_time: How long a save takes. No work is done meanwhile.
        restart_time: How long after each start, of the whole gang if it is in one, it begins to work.
    """

    run_time: Duration | None = None
    exit_code: int = 0
    check_in: Duration | None = None
    exit_on_signal: Duration | None = None
    exit_without_peer: Duration | None = None
    confirmed_after: Duration = "0s"
    stdout: str = ""
    stderr: str = ""
    save_every: Duration | None = None
    save_on_signal: bool = False
    save_time: Duration = "0s"
    restart_time: Duration = "0s"

    def __post_init__(self) -> None:
        self._to_core()

    def _to_core(self) -> core.Behaviour:
        behaviour, section = core.Behaviour(), Section(vars(self))
        section.require("stdout", text)
        section.fill(behaviour, stderr=text, **BEHAVIOUR_SETTINGS)
        read_saving(section, behaviour)
        if behaviour.exit_code and self.run_time is None:
            section.has_no_effect("exit_code", NEVER_EXITS)
        return behaviour


def read_saving(section: Section, behaviour: core.Behaviour) -> None:
    """Set how `behaviour` saves its work."""
    section.fill(behaviour, **SAVE_SETTINGS)
    if behaviour.saves() and "run_time" not in section:
        section.refuse("a worker that saves needs run_time, which is how much work it has to do")
    if behaviour.save_on_signal and "exit_on_signal" in section:
        section.refuse(
            "give save_on_signal or exit_on_signal, not both: it exits when it has saved", "exit_on_signal"
        )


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
