"""What a driver needs of a resource manager and its nodes."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal, Protocol, Self

from raddle._core.allocator import Quota
from raddle._core.cluster import Node
from raddle._core.protocol import Call, Exit, Registration, Reply
from raddle.backend.launch import LaunchSpec
from raddle.base.arguments import as_path, name_list
from raddle.base.errors import ClusterError, InputError

logger = logging.getLogger("raddle")

FinalStatus = Literal["succeeded", "failed", "killed"]
Stream = Literal["stdout", "stderr"]
Source = str | os.PathLike[str]
Files = Iterable[Source] | Mapping[str, Source]

ABORTED = -100
LOG_PIECE_BYTES = 2**16


class NotRegisteredError(ClusterError):
    """The manager has restarted or failed over, and took none of the call. Register again."""


class AskRefusedError(ClusterError):
    """The manager took none of the call, because of an ask in it. The message says what to change."""


class StaleContainerError(ClusterError):
    """The container was granted before the manager restarted, and can no longer be launched."""


class NoLogError(ClusterError):
    """The node has no such log: the container has not started, or its logs were aggregated or deleted."""


@dataclass(frozen=True)
class Submission:
    """What a manager is told about the application that it serves.

    Attributes:
        name: The application's name.
        queue: Its queue, or None for the cluster's default.
        tags: Its application tags.
        tracking_url: The address of the driver's UI.
        files: For every worker's working folder: absolute paths or URLs, by the name that each gets there.
        environment: The absolute path or URL of an archive for every worker to run in.
        file_systems: The URLs of further file systems, for which workers get tokens under Kerberos.
        viewers: The users and ``@groups``, besides its owner, who may see it and read its logs.
        application_type: The type that the cluster lists, or None for raddle's own.
        remember: Takes what attaching would need, as JSON-ready data that may hold secrets. The manager
            calls it before it registers, and whenever that data changes. It returns once the data is safe.
        remembered: What `remember` was last given, to attach to that application instead of submitting one.
        wake: Asks for a heartbeat now, from any thread. For a manager that knows when it has news.
    """

    name: str
    queue: str | None = None
    tags: Sequence[str] = ()
    tracking_url: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    environment: str | None = None
    file_systems: Sequence[str] = ()
    viewers: Sequence[str] = ()
    application_type: str | None = None
    remember: Callable[[Mapping[str, Any]], None] = lambda _: None
    remembered: Mapping[str, Any] | None = field(default=None, repr=False)
    wake: Callable[[], None] = lambda: None

    @classmethod
    def checked(
        cls,
        name: str,
        queue: str | None,
        tags: Iterable[str],
        tracking_url: str | None,
        files: Files,
        environment: Source | None,
        file_systems: Iterable[str] = (),
        viewers: Iterable[str] = (),
        application_type: str | None = None,
    ) -> Self:
        """A submission from a user's arguments."""
        [name] = name_list([name], "an application's name")
        for what, text in ("queue", queue), ("tracking_url", tracking_url):
            if not isinstance(text, str | None):
                raise InputError(f"{what} must be a string, got {text!r:.80}")
        if application_type is not None and not (
            isinstance(application_type, str) and re.fullmatch(r"[ -~]{1,20}", application_type)
        ):
            raise InputError(
                f"an application's type is 1 to 20 ASCII characters, all that YARN keeps; got {application_type!r:.80}"
            )
        archive = None if environment is None else _located(environment, "an environment's archive")
        further = name_list(file_systems, "file_systems")
        for url in further:
            if not has_tokens(url):
                raise InputError(
                    f"file_systems takes hdfs:// and viewfs:// URLs; raddle gets no token for {url}"
                )
        tagged, allowed = name_list(tags, "tags"), viewer_list(viewers)
        return cls(
            name, queue, tagged, tracking_url, _named(files), archive, further, allowed, application_type
        )


def viewer_list(viewers: Iterable[str]) -> list[str]:
    """Users, ``@groups`` and ``*`` as a list, also from text with commas."""
    names = [name.strip() for text in name_list(viewers, "viewers") for name in text.split(",")]
    for name in names:
        # In YARN's ACL a space ends the users, so the word after it would let a group in.
        if not (name.isprintable() and re.fullmatch(r"\*|@[^\s*][^*]*|[^\s*@][^\s*]*", name)):
            raise InputError(f"a viewer is a user's name, @ and a group's, or * for all; got {name!r:.80}")
        if "@" in name[1:]:
            logger.warning("YARN knows users by their short names, so the viewer %s may match nobody", name)
    return names


def has_tokens(url: str) -> bool:
    """Whether the URL names a kind of file system that workers can be given a token for."""
    return url.lower().startswith(("hdfs://", "viewfs://"))


def _named(files: Files) -> dict[str, str]:
    if isinstance(files, Mapping):
        return {name: _located(source, "a file to ship") for name, source in files.items()}
    if isinstance(files, str) or not isinstance(files, Iterable):
        raise InputError(f"files must be a list, such as ['data.csv']; got {files!r:.80}")
    named: dict[str, str] = {}
    for source in (_located(each, "a file to ship") for each in files):
        if named.setdefault(name := PurePosixPath(source).name, source) != source:
            raise InputError(
                f"{named[name]} and {source} would both be named {name}: pass a mapping of names"
            )
    return named


def _located(source: Source, what: str) -> str:
    """A URL as it is, and a path as it would be found from any folder."""
    if isinstance(source, str) and "://" in source:
        return source
    path = as_path(source, what).absolute()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises where it may not look)
        raise InputError(f"cannot ship {os.fspath(source)}: there is no such file")
    return str(path.resolve() if path.name == ".." else path)  # Its last part is to be its name.


class Manager(Protocol):
    """One site's resource manager, as one application sees it. It translates, and decides nothing.

    Making one checks its settings and does no network I/O. `register`, `list_nodes`, `allocate` and
    `poll_exits` come from one heartbeat thread; the rest from any thread, at any time. Every call returns
    within a bounded time. UnreachableError means "try again later", and ApplicationEndedError, with the
    manager's diagnostics, that the application was killed or has expired.
    """

    @property
    def application_id(self) -> str | None:
        """The application's id, or None until the manager has given one."""

    def register(self) -> Registration:
        """Submit the application or attach to it, if that is still to do, and register as its master."""

    def list_nodes(self) -> list[Node]:
        """All nodes, in any state, one for each host."""

    def quotas(self) -> list[Quota]:
        """The most that the application may hold. It can be slow, and raises if that cannot be found out."""

    def allocate(self, call: Call) -> Reply:
        """Send one heartbeat. After UnreachableError, the same `call` object is passed again."""

    def keep_alive(self) -> None:
        """Keep the application alive in place of `allocate`, leaving the last reply's exits for a later driver."""

    def poll_exits(self, containers: Sequence[str]) -> list[Exit]:
        """Ask the nodes which of these have ended, while the manager is unreachable. Skips silent nodes."""

    def launch(self, container: str, spec: LaunchSpec) -> None:
        """Start the process. Doing so twice starts one, and is no error."""

    def signal(self, container: str) -> None:
        """Send SIGTERM to the bootstrap, which passes it to the processes that catch it."""

    def stop(self, container: str, *, gracefully: bool) -> Exit | None:
        """Have the container's processes killed or, `gracefully`, asked to stop. It may be repeated.

        Returns None while they run, and then the exit. Its status is ABORTED if the node does not know it.
        """

    def stream_log(
        self, container: str, stream: Stream, tail: int | None = None, start: int = 0
    ) -> Iterator[bytes]:
        """What a container has written from byte `start` on, or the last `tail` bytes. Also after it has ended.

        It comes in small pieces.
        Iterating raises NoLogError if there is no such log, and UnreachableError if it breaks off.
        """

    def ui_settings(self) -> Mapping[str, str]:
        """What a UI behind the cluster's proxy needs: ``proxy_base``, ``filter`` and the filter's parameters."""

    def set_tracking_url(self, url: str) -> None:
        """Have the cluster's page link to `url`, from the next heartbeat on."""

    def driver_address(self) -> str:
        """The IP address at which the site's nodes reach this machine."""

    def finish(self, status: FinalStatus, diagnostics: str) -> None:
        """End the application and all its containers, also in the middle of `register`. May be repeated."""

    def detach(self) -> None:
        """Drop all connections, and leave the application running."""
