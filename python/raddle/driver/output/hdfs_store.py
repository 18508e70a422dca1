"""HDFS as a `Store`. All but writing bytes is a call to the NameNode, which needs no extra."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import TypeVar

from raddle.base.errors import InputError, UnreachableError
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.sasl import AuthenticationError
from raddle.hadoop.tokens import Token
from raddle.hdfs.messages import hdfs
from raddle.hdfs.namenode import FileSystem, NameNode

_UMASK = "fs.permissions.umask-mode"
_PASSING = "SafeModeException", "RetriableException"

Result = TypeVar("Result")


class HdfsStore:
    """`Store` says what each method does.

    Args:
        tokens: Gives the application's delegation tokens, for a job that outlives the user's ticket.
    """

    def __init__(
        self, file_system: FileSystem, configuration: Configuration, tokens: Callable[[], Iterable[Token]]
    ) -> None:
        self.prefix = str(file_system)
        self._configuration, self._tokens = configuration, tokens
        self._mode = folder_mode(configuration)
        self._name_node = NameNode(file_system, configuration, patient=True)

    def entries(self, folder: str) -> dict[str, bool] | None:
        """The folder's entries, in order of name."""
        with suppress(FileNotFoundError):
            found = self._call(lambda node: list(node.list(folder, locations=False)))
            return {entry.path.decode(): entry.file_type == hdfs.FileType.IS_DIR for entry in found}
        return None

    def make_folder(self, path: str, *, parents: bool) -> None:
        """Make the folder, under the site's umask."""
        self._call(lambda node: node.make_folder(path, self._mode, parents=parents))

    def write(self, path: str, pieces: Iterable[bytes] | None = None) -> None:
        """An empty file gets the site's umask, and any other is private."""
        if pieces is None:
            self._call(lambda node: node.make_empty_file(path, self._mode & 0o666))
            return
        transfer = import_module("raddle.hdfs.transfer")
        with transfer.create(self._name_node.file_system, self._configuration, path) as file:
            for piece in pieces:
                file.write(piece)

    def rename(self, source: str, target: str) -> None:
        """A call that was repeated after a failover may find that the first took effect."""
        try:
            self._call(lambda node: node.rename(source, target))
        except RemoteError:
            if self.entries(source) is not None or self.entries(target) is None:
                raise

    def remove(self, path: str) -> None:
        """Remove the path, without moving it to the trash."""
        self._call(lambda node: node.remove(path))

    def remove_if_empty(self, path: str) -> None:
        """Remove the folder if it is empty, in one atomic step."""
        with suppress(RemoteError):
            self._call(lambda node: node.remove(path, recursive=False))

    def close(self) -> None:
        """Close the connections. The store cannot be used afterwards."""
        self._name_node.close()

    def _call(self, call: Callable[[NameNode], Result]) -> Result:
        try:
            try:
                return call(self._name_node)
            except AuthenticationError:
                if not self._name_node.use_token_among(self._tokens()):
                    raise
                return call(self._name_node)
        except RemoteError as error:
            if error.exception in _PASSING:
                raise UnreachableError(str(error)) from None
            raise


def folder_mode(configuration: Configuration) -> int:
    """The mode of a new folder under Hadoop's umask, which is octal or lists what is allowed: ``u=rwx,g=rx,o=``."""
    text = configuration.get(_UMASK, "022")
    if re.fullmatch(r"[0-7]{3,4}", text):
        return 0o777 & ~int(text, 8)
    mode = 0
    for clause in text.split(","):
        if not (match := re.fullmatch(r"\s*([ugoa]*)=([rwx]*)\s*", clause)):
            raise InputError(f"{_UMASK} in {configuration.origin} must be like 027 or u=rwx,g=rx,o=")
        allowed = sum(bit for letter, bit in zip("rwx", (4, 2, 1), strict=True) if letter in match[2])
        for shift, whom in zip((6, 3, 0), "ugo", strict=True):
            if whom in match[1] or match[1] in ("", "a"):
                mode = mode & ~(7 << shift) | allowed << shift
    return mode
