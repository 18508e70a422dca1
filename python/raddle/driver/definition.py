"""All that is fixed about a group: what its workers run, and where they may go."""

import base64
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from raddle._core import allocator as core
from raddle.backend.launch import BLOCKS_VARIABLE, LaunchSpec, check_fits_yarn, runtime_requests
from raddle.backend.manager import Submission
from raddle.backend.shipping import with_shipped_files
from raddle.base.arguments import flag, is_text
from raddle.base.errors import InputError
from raddle.model.blocks import Blocks
from raddle.model.constraints import Constraint, parse_constraint
from raddle.model.resources import Resources, check_size

Command = Sequence[str | os.PathLike[str]]

_BLOCKS_FILE = "raddle-blocks.json"
OWN_VARIABLES = [f"RADDLE_{name}" for name in ("WORKER", "INDEX", "COUNT", "ATTEMPT", "HOST", "FILES")]


@dataclass(frozen=True)
class GroupDefinition:
    """A group's checked arguments. Only a job has `blocks`: a service's are a hint that changes."""

    name: str
    is_job: bool
    process: LaunchSpec
    size: Resources
    where: Constraint
    blocks: Blocks | None
    check_in: bool
    signal_on_drain: bool
    visible_tags: bool

    def __post_init__(self) -> None:
        if not is_text(self.name):
            raise InputError(f"a group's name must be a string, got {self.name!r:.80}")
        check_size(self.size)

    def check_new(self, count: int, on_yarn: Submission | None) -> None:
        """Refuse what a group that is being added could not honour. One from a journal is past that."""
        for name in "check_in", "signal_on_drain", "visible_tags":
            flag(getattr(self, name), name)
        env = self.process.env
        for name in (*OWN_VARIABLES, *([] if self.blocks is None else [BLOCKS_VARIABLE])):
            # A driver that is itself a worker may pass on all of its own.
            if name in env and env[name] != os.environ.get(name):
                raise InputError(f"env cannot set {name}: raddle sets it for each worker")
        if on_yarn is not None:
            typical_share = range(0, len(self.blocks or ()), max(count, 1))
            check_fits_yarn(with_shipped_files(self._process_with({}, typical_share), on_yarn).encode())

    def to_core(self) -> core.GroupSpec:
        """The allocator's part."""
        kind = core.GroupKind.job if self.is_job else core.GroupKind.service
        flags = {
            "checks_in": self.check_in,
            "signal_on_drain": self.signal_on_drain,
            "visible_tags": self.visible_tags,
        }
        return core.GroupSpec(
            name=self.name, kind=kind, size=dict(self.size), constraint=self.where._core, **flags
        )

    def launch_spec(self, action: core.Action, count: int) -> LaunchSpec:
        """The process of one attempt, in a group of `count`."""
        attempt = action.attempt
        env = {
            "RADDLE_WORKER": attempt.worker,
            "RADDLE_INDEX": str(attempt.index),
            "RADDLE_COUNT": str(count),
            "RADDLE_ATTEMPT": str(attempt.number),
            "RADDLE_HOST": attempt.host,
        }
        return self._process_with(env, action.blocks)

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
            "signal_on_drain": self.signal_on_drain,
            "visible_tags": self.visible_tags,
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
            stored["signal_on_drain"],
            stored["visible_tags"],
        )


def process_of(
    command: Command, env: Mapping[str, str] | None, private_files: Mapping[str, str | bytes] | None
) -> LaunchSpec:
    """Check and copy what a user gave for a group's process."""
    if isinstance(command, str | bytes) or not isinstance(command, Sequence):
        raise InputError('a command is a list, such as ["python", "work.py"]: no shell splits it for you')
    for name, given in ("env", env), ("private_files", private_files):
        if not isinstance(given, Mapping | None):
            raise InputError(f"{name} must be a mapping by name, got {type(given).__name__}")
    files: dict[str, tuple[str | None, bytes]] = {}
    for name, content in (private_files or {}).items():
        if name == _BLOCKS_FILE or not isinstance(content, str | bytes):
            raise InputError(f"the private file {name!r} needs another name, or text or bytes as its content")
        files[name] = None, content.encode(errors="surrogateescape") if isinstance(content, str) else content
    words = tuple(os.fspath(word) if isinstance(word, os.PathLike) else word for word in command)
    return LaunchSpec(words, dict(env or {}), files)
