"""A user's packed environments in HDFS, kept by content beside the folders of the applications.

A layer is uploaded into its application's folder, and renamed into the store once it is whole. Its name there has
that application's id too, so no two runs write to one place. Nothing needs a lock:

- An application marks each layer that it uses, in its own folder. So the mark lasts as long as the application.
- A layer is removed only a day after it has become too old to be chosen. So none is chosen and removed at once.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from raddle.backend.packing.digests import digest_of
from raddle.backend.packing.layer import Layer
from raddle.backend.packing.progress import progress, under_way
from raddle.base.errors import ClusterError, InputError
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.sasl import own_name
from raddle.hdfs.namenode import NameNode

_DAY = 24 * 3600
_CHOSEN_SECONDS = 7 * _DAY
_KEPT_SECONDS = _CHOSEN_SECONDS + _DAY
_CHUNK_BYTES = 4 * 2**20
_ARCHIVE = "layer.tar.gz"
_MARK = "uses-"
_LAYER = re.compile(r"[0-9a-f]{32}-application_[0-9_]+")


class EnvironmentStore:
    """The store under `parent`, the path at which a user's applications have their folders.

    Each layer has a folder, whose time is that of its last use. Its archive's time must not change: YARN checks it.
    """

    def __init__(self, name_node: NameNode, configuration: Configuration, parent: str) -> None:
        self._name_node, self._configuration, self._parent = name_node, configuration, parent
        self._folder = f"{parent}/environments-{own_name(configuration)}"  # Users may share a parent.

    def provide(self, layer: Layer, application_id: str, check: Callable[[], None]) -> str:
        """The path of a layer's archive, which is uploaded if need be. `check` may raise, to break off."""
        own_folder = f"{self._parent}/{application_id}"
        with under_way():
            digest = digest_of(layer, check)
            try:
                self._name_node.make_private_folder(self._folder)
                name = self._find(digest)
                if name is None:
                    self._upload(layer, digest, draft := f"{own_folder}/{digest}", check)
                    name = self._find(digest)  # Another run may have been quicker.
                    if name is None:
                        self._name_node.rename(
                            draft, f"{self._folder}/{(name := f'{digest}-{application_id}')}"
                        )
                self._name_node.make_private_folder(f"{own_folder}/{_MARK}{name}")
                self._name_node.set_modified(f"{self._folder}/{name}", time.time())
            except RemoteError as error:
                where = f"{self._name_node.file_system}{self._folder}"
                raise ClusterError(f"cannot keep the environment in {where}: {error}") from None
        return f"{self._folder}/{name}/{_ARCHIVE}"

    def sweep(self) -> None:
        """Remove the layers that have long been unused, and that no application has marked."""
        with suppress(RemoteError):
            if old := {name for name, age in self._ages().items() if age > _KEPT_SECONDS}:
                for name in old - self._marked():
                    self._name_node.remove(f"{self._folder}/{name}")

    def _find(self, digest: str) -> str | None:
        for name, age in self._ages().items():
            if name.startswith(digest) and age < _CHOSEN_SECONDS:
                with suppress(InputError):  # Someone has removed the archive.
                    self._name_node.file_status(f"{self._folder}/{name}/{_ARCHIVE}")
                    return name
        return None

    def _ages(self) -> dict[str, float]:
        """The seconds since each layer was last chosen."""
        return {name: age for name, age in self._list(self._folder).items() if _LAYER.fullmatch(name)}

    def _marked(self) -> set[str]:
        marks: set[str] = set()
        for name in self._list(self._parent):
            if name.startswith("application_"):
                try:
                    marks.update(self._list(f"{self._parent}/{name}"))
                except RemoteError as error:
                    if error.exception != "AccessControlException":  # Then it is another user's.
                        raise
        return {mark.removeprefix(_MARK) for mark in marks}

    def _list(self, folder: str) -> dict[str, float]:
        try:
            entries = list(self._name_node.list(folder, locations=False))
        except FileNotFoundError:
            return {}
        return {each.path.decode(): time.time() - each.modification_time / 1000 for each in entries}

    def _upload(self, layer: Layer, digest: str, folder: str, check: Callable[[], None]) -> None:
        archives, transfer = map(import_module, ("raddle.backend.packing.archives", "raddle.hdfs.transfer"))
        self._name_node.make_private_folder(folder)
        with (
            archives.packed(layer, digest, check) as path,
            path.open("rb") as archive,
            progress(f"uploading {layer.label}", path.stat().st_size, check) as advance,
            transfer.create(self._name_node.file_system, self._configuration, f"{folder}/{_ARCHIVE}") as file,
        ):
            while chunk := archive.read(_CHUNK_BYTES):
                file.write(chunk)
                advance(len(chunk))
