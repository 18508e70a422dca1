"""All that is fixed about a group: what its workers run, and where they may go."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NamedTuple, Self

from raddle._core import allocator as core
from raddle.backend.launch import EPILOGUE, PORT_FILE, LaunchSpec, check_fits_yarn, runtime_requests
from raddle.backend.manager import Submission
from raddle.backend.shipping import with_shipped_files
from raddle.base.arguments import flag, is_text
from raddle.base.errors import InputError
from raddle.driver.rendezvous import GANG_VARIABLES, PORT_VARIABLE, rendezvous_variables
from raddle.model.blocks import Blocks
from raddle.model.constraints import Constraint, parse_constraint
from raddle.model.policy import Policy
from raddle.model.resources import Resources, check_size
from raddle.worker.output import OUTPUT_VARIABLE
from raddle.worker.share import BLOCKS_VARIABLE

Command = Sequence[str | os.PathLike[str]]

_BLOCKS_FILE = "raddle-blocks.json"
_FLAGS = "signal_on_drain", "visible_tags", "together", "keep_going", "port"
OWN_VARIABLES = [f"RADDLE_{name}" for name in ("WORKER", "INDEX", "COUNT", "ATTEMPT", "HOST", "FILES")]


class Claim(NamedTuple):
    """A job's hold on its output folder.

    Attributes:
        folder: An absolute path, or an ``hdfs://`` URL that names its file system.
        token: Tells this job's attempts from those of any other that was given the folder.
    """

    folder: str
    token: str


@dataclass(frozen=True)
class GroupDefinition:
    """A group's checked arguments. Only a job has `blocks`: a service's are a hint that changes.

    A `policy` is whole: it has the application's settings where the group gave none.
    """

    name: str
    is_job: bool
    process: LaunchSpec
    size: Resources
    where: Constraint
    blocks: Blocks | None
    check_in: bool
    signal_on_drain: bool
    visible_tags: bool
    together: bool = False
    keep_going: bool = False
    port: bool = False
    time_limit: timedelta | None = None
    policy: Policy | None = None
    output: Claim | None = None

    def __post_init__(self) -> None:
        if not is_text(self.name):
            raise InputError(f"a group's name must be a string, got {self.name!r:.80}")
        check_size(self.size)

    def check_new(self, count: int, on_yarn: Submission | None) -> None:
        """Refuse what a group that is being added could not honour. One from a journal is past that."""
        for name in "check_in", *_FLAGS:
            flag(getattr(self, name), name)
        env = self.process.env
        ours = [BLOCKS_VARIABLE] * (self.blocks is not None) + [PORT_VARIABLE] * self.port
        ours += [OUTPUT_VARIABLE] * (self.output is not None)
        for name in (*OWN_VARIABLES, *ours, *GANG_VARIABLES * self.together):
            # A driver that is itself a worker may pass on all of its own.
            if name in env and env[name] != os.environ.get(name):
                raise InputError(f"env cannot set {name}: raddle sets it for each worker")
        if on_yarn is not None:
            typical_share = range(0, len(self.blocks or ()), max(count, 1))
            check_fits_yarn(with_shipped_files(self._process_with({}, typical_share), on_yarn).encode())

    def to_core(self) -> core.GroupSpec:
        """The allocator's part."""
        return core.GroupSpec(
            name=self.name,
            kind=core.GroupKind.job if self.is_job else core.GroupKind.service,
            size=dict(self.size),
            constraint=self.where._core,
            checks_in=self.check_in,
            time_limit=self.time_limit,
            policy=self.policy and self.policy._to_core(),
            **{name: getattr(self, name) for name in _FLAGS},
        )

    def launch_spec(self, action: core.Action, count: int, *, on_this_machine: bool) -> LaunchSpec:
        """The process of one attempt, in a group of `count`."""
        attempt = action.attempt
        env = {
            "RADDLE_WORKER": attempt.worker,
            "RADDLE_INDEX": str(attempt.index),
            "RADDLE_COUNT": str(count),
            "RADDLE_ATTEMPT": str(attempt.number),
            "RADDLE_HOST": attempt.host,
            **rendezvous_variables(action, on_this_machine=on_this_machine),
        }
        process = self._process_with(env, action.blocks)
        if attempt.port is None:
            return process
        return replace(
            process, private_files={**process.private_files, PORT_FILE: (None, b"%d" % attempt.port)}
        )

    def _process_with(self, env: Mapping[str, str], share: Iterable[int]) -> LaunchSpec:
        files = dict(self.process.private_files)
        if self.blocks is not None:
            files[_BLOCKS_FILE] = BLOCKS_VARIABLE, self.blocks.to_json(share)
        return replace(self.process, env={**self.process.env, **env}, private_files=files)

    def to_dict(self) -> dict[str, Any]:
        """Everything, secrets included, as data that `json.dumps` takes."""
        files = self.process.private_files
        return {
            "name": self.name,
            "is_job": self.is_job,
            "command": self.process.command,
            "env": dict(self.process.env),
            "private_files": {
                name: base64.b64encode(content).decode() for name, (_, content) in files.items()
            },
            "size": dict(self.size),
            "where": str(self.where),
            "blocks": None if self.blocks is None else self.blocks.to_dict(),
            "check_in": self.check_in,
            **{name: getattr(self, name) for name in _FLAGS},
            "time_limit_us": self.time_limit and self.time_limit // timedelta(microseconds=1),
            "policy": self.policy and self.policy.to_dict(),
            "output": self.output,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Read back what `to_dict` gave."""
        files = {name: base64.b64decode(content) for name, content in stored["private_files"].items()}
        # A journal of format 1 may hold requests for a runtime, which its workers have been running without.
        unmet = runtime_requests(stored["env"])
        env = {name: value for name, value in stored["env"].items() if name not in unmet}
        return cls(
            stored["name"],
            stored["is_job"],
            process_of(stored["command"], env, files),
            Resources.from_amounts(stored["size"]),
            parse_constraint(stored["where"]),
            None if stored["blocks"] is None else Blocks.from_dict(stored["blocks"]),
            stored["check_in"],
            **{name: stored.get(name, False) for name in _FLAGS},
            time_limit=timedelta(microseconds=limit) if (limit := stored.get("time_limit_us")) else None,
            policy=Policy.from_dict(policy) if (policy := stored.get("policy")) else None,
            output=Claim(*output) if (output := stored.get("output")) else None,
        )


def process_of(
    command: Command, env: Mapping[str, str] | None, private_files: Mapping[str, str | bytes] | None
) -> LaunchSpec:
    """Check and copy what a user gave for a group's process."""
    if callable(command):
        raise InputError(
            'a command is a program, such as ["python", "work.py"], and not a function. To map a function over '
            "values, use Dask on raddle's workers: distributed.Client(raddle.dask.RaddleCluster(...)).map(f, values)"
        )
    if isinstance(command, str | bytes) or not isinstance(command, Sequence):
        raise InputError('a command is a list, such as ["python", "work.py"]: no shell splits it for you')
    for name, given in ("env", env), ("private_files", private_files):
        if not isinstance(given, Mapping | None):
            raise InputError(f"{name} must be a mapping by name, got {type(given).__name__}")
    files: dict[str, tuple[str | None, bytes]] = {}
    for name, content in (private_files or {}).items():
        if (
            name in (_BLOCKS_FILE, PORT_FILE)
            or str(name).startswith(EPILOGUE)
            or not isinstance(content, str | bytes)
        ):
            raise InputError(f"the private file {name!r} needs another name, or text or bytes as its content")
        files[name] = None, content.encode(errors="surrogateescape") if isinstance(content, str) else content
    words = tuple(os.fspath(word) if isinstance(word, os.PathLike) else word for word in command)
    return LaunchSpec(words, dict(env or {}), files)
