"""An application's aggregated logs, unpacked into a folder."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from raddle.backend.log_reads import LogReads, keep_last_lines, log_path, pieces_of
from raddle.base.errors import RaddleError
from raddle.yarn import roster
from raddle.yarn.aggregated import NodeFile

_FILES_AT_ONCE = 8


class Uploads:
    """Reads each file once.

    Args:
        folder: Where to put the logs.
        files: What the nodes have uploaded.
        is_wanted: Which containers to unpack.
        names: Which of their logs.
        lines: Keep only so many of each log's last lines.

    Attributes:
        hosts: The host of each container that was found.
        roles: What ran in those that say so.
        faults: Why a host's files could not be read. None of their containers is then among `hosts`.
    """

    def __init__(
        self,
        folder: Path,
        files: Sequence[NodeFile],
        is_wanted: Callable[[str], bool],
        names: Sequence[str],
        lines: int | None = None,
    ) -> None:
        self.hosts: dict[str, str] = {}
        self.roles: dict[str, roster.Role] = {}
        self._folder, self._is_wanted, self._names, self._lines = folder, is_wanted, names, lines
        by_host: dict[str, list[NodeFile]] = {}
        for file in files:
            by_host.setdefault(file.host.lower(), []).append(file)
        reads = LogReads[str]()
        try:
            for index, (host, own) in enumerate(by_host.items()):
                reads.add(index % _FILES_AT_ONCE, host, partial(self._unpack, host, own))
            self.faults = {host: str(error) for host, error in reads.results(wait=True) if error}
        finally:
            reads.cancel()

    def read(self, container: str, name: str, start: int = 0) -> Iterator[bytes]:
        """A log, from that byte on. It is empty if it was not found."""
        host = self.hosts.get(container)
        if host and (path := log_path(self._folder / host, container, name)).exists():
            yield from pieces_of(path, start)

    def discard(self, container: str, name: str) -> None:
        """Free the room that a log takes."""
        if host := self.hosts.get(container):
            log_path(self._folder / host, container, name).unlink(missing_ok=True)

    def _unpack(self, host: str, files: Sequence[NodeFile]) -> None:
        folder, found, roles = self._folder / host, set[str](), dict[str, roster.Role]()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for file in files:
                read = file.read(self._is_wanted, [*self._names, roster.FILE])
                for (container, name), parts in groupby(read, lambda part: part[:2]):
                    found.add(container)
                    if name == roster.FILE:
                        signed = roster.roles_in(b"".join(part[2] for part in parts), file.application_id)
                        roles[container] = signed.get(container, roster.Role())
                        continue
                    with (path := log_path(folder, container, name)).open("ab") as log:
                        log.writelines(part[2] for part in parts)
                    if self._lines is not None:
                        keep_last_lines(path, self._lines)
        except Exception as error:
            for path in folder.glob("container_*"):
                path.unlink()
            if isinstance(error, OSError):
                raise RaddleError(
                    f"cannot hold the logs in {self._folder}: {error.strerror}; set TMPDIR"
                ) from None
            raise
        self.hosts.update(dict.fromkeys(found, host))
        self.roles.update(roles)
