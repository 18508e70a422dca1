"""What a submitter tells the driver's container."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from raddle.base.errors import InputError
from raddle.yarn.ids import application_of, container_message

FILE = ".raddle-orders.json"

_FORMAT = 1


@dataclass(frozen=True)
class Orders:
    """What each attempt of a submitted driver is to run. It is a private file, as the command and tokens are secret.

    Attributes:
        command: The driver's.
        on: The ways in which the submitter named the cluster.
        user: The short name of the application's owner.
        queue, tags, viewers, file_systems, application_type: As submitted.
        environment, files: What workers get by default, as a `Submission` has them.
        spelling: The environment as the submitter gave it.
        staging: As `Staging.to_dict` gives it, with the resources for those two.
    """

    command: Sequence[str] = field(repr=False)
    on: Sequence[str]
    user: str
    queue: str | None
    tags: Sequence[str]
    viewers: Sequence[str]
    file_systems: Sequence[str]
    environment: str | None
    spelling: str | None
    files: Mapping[str, str]
    staging: Mapping[str, Any] = field(repr=False)
    application_type: str | None = None

    def encode(self) -> bytes:
        """The content of `FILE`."""
        return json.dumps(asdict(self) | {"format": _FORMAT}).encode()

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the orders from the container's private files."""
        stored = json.loads((folder / FILE).read_bytes())
        if stored.pop("format") != _FORMAT:
            raise InputError(
                "the driver's environment and the submitting machine have different releases of raddle"
            )
        return cls(**stored)


def this_attempt() -> tuple[str, int]:
    """The id of this container's application, and the number of its attempt, from 1."""
    container = os.environ["CONTAINER_ID"]
    return application_of(container), container_message(container).app_attempt_id.attempt_id
