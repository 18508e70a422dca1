"""An application's private folder in HDFS, from which the nodes fetch its workers' files."""

import logging
import os
import posixpath
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from importlib import import_module
from importlib.util import find_spec
from typing import IO, Any, cast

from raddle.backend.packing.layer import Layer
from raddle.backend.shipping import ShippedFile
from raddle.base.errors import ApplicationEndedError, ClusterError, InputError, RaddleError
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.sasl import AuthenticationError, own_name, uses_kerberos
from raddle.hadoop.tokens import Token
from raddle.hdfs import viewfs
from raddle.hdfs.namenode import FileSystem, NameNode, default_url
from raddle.yarn.client import Client, UnknownApplicationError
from raddle.yarn.delegation import TokenKeeper, file_systems_of, tokens_to_submit
from raddle.yarn.environment_store import EnvironmentStore
from raddle.yarn.ids import application_text
from raddle.yarn.launch_context import LocalResource, Shipment
from raddle.yarn.settings import Settings

logger = logging.getLogger(__name__)

_PARENT_VARIABLE = "RADDLE_STAGING_DIR"
_REMOVAL_SECONDS = 10.0
_LONGEST_UPLOAD_SECONDS = 24 * 3600


class Staging:
    """Ships one application's files, and removes them on `close`. Making one does no network I/O.

    Under Kerberos it also holds the tokens with which nodes fetch those files, and workers reach HDFS.

    Args:
        settings: The cluster's.
        files: What every worker gets.
        file_systems: The URLs of further file systems that workers need tokens for.
        on_change: Called from another thread when `to_dict` has changed after the submission.
        for_driver: Whether a driver in the cluster keeps its journal there, so that it needs a folder in any case.
    """

    def __init__(
        self,
        settings: Settings,
        files: Sequence[ShippedFile],
        file_systems: Sequence[str] = (),
        on_change: Callable[[], None] = lambda: None,
        *,
        for_driver: bool = False,
    ) -> None:
        self._file_systems, self._on_change = file_systems, on_change
        file_systems_of(file_systems, settings.configuration)  # Refuses bad ones at once.
        self._resources: dict[str, LocalResource] = {}
        self._tokens = TokenKeeper(settings.configuration)
        self._settings, self._configuration, self._files = settings, settings.configuration, files
        self._parent: str | None = None
        if for_driver or any(not isinstance(shipped.source, str) for shipped in files):
            self._transfer = import_module("raddle.hdfs.transfer")
            self._parent = _parent_folder(self._configuration, own_name(self._configuration))
            if self._parent is None:
                purpose = "submitting a driver" if for_driver else "shipping files"
                raise InputError(
                    f"{purpose} needs HDFS, and fs.defaultFS in {self._configuration.origin} is not one; "
                    f"set {_PARENT_VARIABLE} to a folder such as hdfs://namenode/tmp/{own_name(self._configuration)}"
                )
        self._closed = False
        self._lock = threading.Lock()  # Guards the folder.
        self._folder: str | None = None

    @property
    def to_submit(self) -> Shipment:
        """What the submission carries: the tokens that the manager is to renew."""
        return Shipment(self._resources, self._tokens.to_submit)

    @property
    def shipment(self) -> Shipment:
        """What a launch needs now."""
        return Shipment(self._resources, self._tokens.newest)

    def keep_tokens_up(self) -> None:
        """Begin replacing tokens as they age, once the application is ours."""
        self._tokens.start()

    def stage(self) -> str | None:
        """Upload and get tokens, anew each time. Returns the id to submit under, if a folder bears it."""
        with self._lock:
            self._remove_folder()
            self._check_open()
            application_id = None if self._parent is None else self._make_folder(self._parent)
            resources = self._resources = self._upload("")
            if uses_kerberos(self._configuration):
                urls = [*(each.url for each in resources.values()), *self._file_systems]
                self._keep(tokens_to_submit(self._settings, urls), [])
            return application_id

    def add(self, prefix: str) -> None:
        """After `take_over`, upload our own files too. Their names in the folder begin with `prefix`."""
        with self._lock:
            self._check_open()
            self._resources = self._resources | self._upload(prefix)

    def close(self, *, remove: bool = True) -> None:
        """Break off an upload, and remove the folder. Call it before the application's end cancels the token."""
        self._closed = True
        with self._lock:
            self._tokens.close()
            if remove:
                self._remove_folder()

    def detach(self) -> None:
        """Leave all to a later driver."""
        self._tokens.close()

    def to_dict(self) -> dict[str, Any]:
        """What a later driver needs to carry on, tokens included, as data that `json.dumps` takes."""
        return {
            "folder": self._folder,
            "resources": {name: asdict(resource) for name, resource in self._resources.items()},
            "tokens": [token.to_text() for token in self._tokens.submitted],
            "later_tokens": [token.to_text() for token in self._tokens.later],
        }

    def take_over(self, stored: Mapping[str, Any]) -> None:
        """Carry on from what `to_dict` gave."""
        self._folder = stored["folder"]
        self._resources = {name: LocalResource(**fields) for name, fields in stored["resources"].items()}
        self._keep(*(list(map(Token.from_text, stored.get(key, []))) for key in ("tokens", "later_tokens")))

    def _keep(self, submitted: Sequence[Token], later: Sequence[Token]) -> None:
        self._tokens = TokenKeeper(self._configuration, submitted, later, self._on_change)

    def _make_folder(self, parent: str) -> str:
        with closing(Client(self._settings)) as client, _at(parent, self._configuration) as (name_node, path):
            application_id = application_text(client.new_application().application_id)
            folder = f"{name_node.file_system}{path}/{application_id}"
            try:
                name_node.make_private_folder(f"{path}/{application_id}")
            except RemoteError as error:
                raise ClusterError(
                    f"cannot make the staging folder {folder}: {error}. {_PARENT_VARIABLE} can name another place"
                ) from None
            self._folder = folder
            _sweep(name_node, path, client, application_id)
            EnvironmentStore(name_node, self._configuration, path).sweep()
        return application_id

    def _upload(self, prefix: str) -> dict[str, LocalResource]:
        return {each.name: self._resource(f"{prefix}{n}", each) for n, each in enumerate(self._files)}

    def _resource(self, stem: str, shipped: ShippedFile) -> LocalResource:
        is_in_hdfs = isinstance(shipped.source, str)
        url = str(shipped.source) if is_in_hdfs else f"{self._folder}/{stem}{shipped.suffix}"
        with _at(url, self._configuration) as (name_node, path):
            if isinstance(shipped.source, Layer):
                parent, application_id = posixpath.split(posixpath.dirname(path))
                store = EnvironmentStore(name_node, self._configuration, parent)
                path = store.provide(shipped.source, application_id, self._check_open)
            elif not is_in_hdfs:
                logger.info("uploading %s", url)
                with self._transfer.create(name_node.file_system, self._configuration, path) as file:
                    shipped.write_to(cast(IO[bytes], _Interruptible(file, self)))
            status = name_node.file_status(path)
        url = f"{name_node.file_system}{path}"
        return LocalResource(url, status.length, status.modification_time, bool(shipped.suffix))

    def _remove_folder(self) -> None:
        folder, self._folder = self._folder, None
        if folder is not None:
            _remove(folder, self._configuration, self.shipment.tokens)

    def _check_open(self) -> None:
        if self._closed:
            raise ApplicationEndedError("the application has been closed")


class _Interruptible:
    """A file that refuses more bytes once the application is closed."""

    def __init__(self, file: IO[bytes], staging: Staging) -> None:
        self._file, self._staging = file, staging

    def write(self, data: bytes) -> int:
        self._staging._check_open()
        return self._file.write(data)


def can_upload(configuration: Configuration) -> bool:
    """Whether this machine's files can be shipped to the cluster."""
    return bool(find_spec("hdfs_native") and _parent_folder(configuration, own_name(configuration)))


def discard(
    configuration: Configuration, application_id: str, user: str, read_journal: Callable[[str], None]
) -> None:
    """Remove the folder of a user's application that has ended, if it is where this process would put it.

    If a submitted driver kept its journal there, `read_journal` first gets the folder's URL.
    """
    if not (parent := _parent_folder(configuration, user)):
        return
    folder = f"{parent}/{application_id}"
    with (
        _warning_if_left(folder),
        _at(folder, configuration) as (name_node, path),
        suppress(FileNotFoundError),
    ):
        if any(entry.path.startswith(b"journal-") for entry in name_node.list(path, locations=False)):
            read_journal(folder)
        name_node.remove(path, time.monotonic() + _REMOVAL_SECONDS)


def _remove(folder: str, configuration: Configuration, tokens: Sequence[Token]) -> None:
    deadline = time.monotonic() + _REMOVAL_SECONDS
    with _warning_if_left(folder), _at(folder, configuration) as (name_node, path):
        try:
            name_node.remove(path, deadline)
        except AuthenticationError:  # The application may have outlived the ticket.
            if not name_node.use_token_among(tokens):
                raise
            name_node.remove(path, deadline)


@contextmanager
def _warning_if_left(folder: str) -> Iterator[None]:
    try:
        yield
    except RaddleError as error:
        logger.warning("%s may be left until the next application that ships files: %s", folder, error)


def _sweep(name_node: NameNode, parent: str, client: Client, new_id: str) -> None:
    """Remove the folders of drivers that were killed. Those of other clusters that share the HDFS stay."""
    issued_here = new_id.rpartition("_")[0] + "_"
    with suppress(RemoteError):  # A shared parent may not be ours to list.
        for entry in list(name_node.list(parent, locations=False)):
            name = entry.path.decode()
            if name == new_id or not re.fullmatch(r"application_[0-9]{1,18}_[0-9]{4,9}", name):
                continue
            with suppress(RemoteError):  # Nor another user's folder ours to remove.
                try:
                    is_over = client.status(name).ended
                except UnknownApplicationError:  # Forgotten, or still being uploaded.
                    age = time.time() - entry.modification_time / 1000
                    is_over = name.startswith(issued_here) and age > _LONGEST_UPLOAD_SECONDS
                if is_over:
                    name_node.remove(f"{parent}/{name}")


@contextmanager
def _at(url: str, configuration: Configuration) -> Iterator[tuple[NameNode, str]]:
    file_system, path = FileSystem.of(url, configuration)
    with closing(NameNode(file_system, configuration)) as name_node:
        yield name_node, posixpath.normpath(path).rstrip("/")


def _parent_folder(configuration: Configuration, user: str) -> str | None:
    """The URL under which a user's applications have their folders. None on a cluster without HDFS."""
    default, chosen = default_url(configuration), os.environ.get(_PARENT_VARIABLE)
    mounted_homes = viewfs.homes(default, configuration)
    if chosen:
        scheme = ("viewfs://" if mounted_homes else "hdfs://") if chosen.startswith("/") else ""
        return viewfs.resolve(scheme + chosen, configuration)
    homes = mounted_homes or f"hdfs://{configuration.get('dfs.user.home.dir.prefix', '/user')}"
    with suppress(InputError):  # Nothing is mounted there.
        parent = viewfs.resolve(f"{homes}/{user}/.raddle", configuration)
        if (parent if mounted_homes else default).lower().startswith("hdfs://"):
            return parent
    return None
