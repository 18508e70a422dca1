"""Which worker each container was, and on which node. YARN knows no workers, and forgets a container when it ends.

So each container adds a line to a file that its node keeps for the application. The file is filed as the log of a
container that cannot exist. So the node serves it to those who may read the application's logs, and deletes it
with them.
"""

import functools
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from raddle.backend.launch import PROLOGUE, LaunchSpec
from raddle.backend.manager import NoLogError
from raddle.yarn.ids import application_of, container_message
from raddle.yarn.log_source import LogSource

FILE = "raddle-roster"
DRIVER, STAND_IN = "driver", "stand-in"
"""What masters' containers are called. No worker is, since a worker's name ends in a number."""

_LINE = re.compile(
    rb"^(container_(?:e[0-9]{1,6}_)?[0-9]{1,18}(?:_[0-9]{1,9}){3}) ([!-~]*) ([0-9]{0,9})\n", re.MULTILINE
)
_LONGEST = 2**26  # Of a file that workers can write to, only so many bytes at its end are read.


class Role(NamedTuple):
    """What ran in a container. Both fields are None if its launch did not say."""

    worker: str | None = None
    attempt: int | None = None

    def order(self) -> tuple[bool, str, int, int]:
        """A key that sorts masters first, and then by group, index and attempt."""
        numbered = re.fullmatch(r"(.*)-([0-9]{1,18})", self.worker or "", re.DOTALL)
        group, index = (numbered[1], int(numbered[2])) if numbered else ("", 0)
        return self.worker not in (DRIVER, STAND_IN), group, index, self.attempt or 0


def signing(spec: LaunchSpec, master: str | None) -> LaunchSpec:
    """The launch, made to sign the roster first: as that kind of `master`, or else as the worker that it is."""
    worker, attempt = (
        (master, "") if master else (spec.env.get(f"RADDLE_{n}", "") for n in ("WORKER", "ATTEMPT"))
    )
    number = attempt if re.fullmatch("[0-9]{1,9}", attempt) else ""
    line = f"sign_roster '{quote(worker, safe='', errors='replace')} {number}'\n"
    _, rest = spec.private_files.get(PROLOGUE, (None, b""))
    return replace(
        spec, private_files={**spec.private_files, PROLOGUE: (None, _script() + line.encode() + rest)}
    )


def read_roster(source: LogSource, node: str, application_id: str) -> dict[str, Role]:
    """By id, the application's containers that have started on a node, unless it has given up their logs."""
    nobody = f"container_{application_id.removeprefix('application_')}_00_000000"
    try:
        return roles_in(b"".join(source.from_node(node, nobody, FILE, _LONGEST)), application_id)
    except NoLogError:
        return {}


def read_role(source: LogSource, node: str, container: str) -> Role:
    """Read a container's role from its own logs, wherever they are."""
    try:
        text = b"".join(source.stream(node, container, FILE, _LONGEST))
    except NoLogError:
        return Role()
    return roles_in(text, application_of(container)).get(container, Role())


def roles_in(text: bytes, application_id: str) -> dict[str, Role]:
    """A roster's lines. Those that are unfinished, or not of this application, are left out."""
    roles = {}
    for fields in _LINE.findall(text):
        container, worker, attempt = (each.decode() for each in fields)
        if application_of(container) != application_id:
            continue
        if worker in (DRIVER, STAND_IN):  # YARN counts their attempts from 1.
            attempt = container_message(container).app_attempt_id.attempt_id - 1
        roles[container] = Role(unquote(worker) or None, None if attempt == "" else int(attempt))
    return roles


@functools.cache
def _script() -> bytes:
    return Path(__file__).with_name("roster.sh").read_bytes()
