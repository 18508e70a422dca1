"""The folder in which a driver keeps what another would need to take over. docs/journal.md has the format."""

import contextlib
import errno
import fcntl
import json
import logging
import os
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, Self

from raddle.base.errors import InputError, JournalError
from raddle.driver.recovery import format_1

logger = logging.getLogger("raddle")

FORMAT = 2

Entry = dict[str, Any]

_STATE, _LOG, _LOCK = "state.json", "log", "lock"
SHORTEST_REWRITE = 2**20  # In bytes. A shorter log is not worth compacting.


def journal_folder(application_id: str) -> Path:
    """Where an application's journal is, if it has one."""
    if not isinstance(application_id, str) or not re.fullmatch(r"application_[0-9]+_[0-9]+", application_id):
        raise InputError(
            f"only a YARN application, such as application_1_0001, has a journal: {application_id!r:.80}"
        )
    state_home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "raddle")
    parent = Path(os.environ.get("RADDLE_STATE_DIR") or state_home)
    try:
        return parent.expanduser().absolute() / application_id
    except RuntimeError:
        raise JournalError(f"there is no home folder for {parent}") from None


def discard(application_id: str) -> None:
    """Remove the journal of an application that has been killed, unless a driver holds it."""
    with contextlib.suppress(JournalError):
        Journal.open(application_id).close(remove=True)


def line_of(entry: Entry) -> bytes:
    """An entry as a log has it."""
    text = json.dumps(entry).encode()
    return _checksum(text) + text + b"\n"


def entries_in(log: bytes, damaged: Callable[[str], JournalError]) -> list[Entry]:
    """A log's entries, oldest first. It must have one."""
    # A last line with no end was cut short as it was written, so nothing was done on the strength of it.
    lines = log.split(b"\n")[:-1]
    for number, line in enumerate(lines or [b""], 1):
        if line[:9] != _checksum(line[9:]):
            raise damaged(f"line {number} of {_LOG} does not match its checksum")
    return [json.loads(line[9:]) for line in lines]


class Store(Protocol):
    """What a writer needs of a journal, on this machine or in HDFS. `Journal` says what each does."""

    @property
    def needs_rewrite(self) -> bool: ...  # noqa: D102
    def write(self, entry: Entry) -> None: ...  # noqa: D102
    def rename(self, application_id: str) -> None: ...  # noqa: D102
    def remove(self) -> None: ...  # noqa: D102
    def close(self, *, remove: bool) -> None: ...  # noqa: D102


class Journal:
    """A locked folder with a log of entries. The first is whole, and each later one says what has changed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._room = 0  # The bytes that may be appended before the log is written anew.
        self._lock: int | None = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
        _held.add(self)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self.release()
            raise

    @classmethod
    def create(cls, application_id: str) -> Self:
        """Start an empty journal. Raises OSError or JournalError."""
        folder = journal_folder(application_id)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700)
        _sync(folder.parent)
        return cls(folder)

    @classmethod
    def open(cls, application_id: str) -> Self:
        """Take over an existing journal."""
        folder = journal_folder(application_id)
        try:
            return cls(folder)
        except FileNotFoundError:
            raise JournalError(
                f"{application_id} has no journal in {folder.parent}: it has been closed, or another user or "
                "machine started it"
            ) from None
        except BlockingIOError:
            raise JournalError(f"another driver is attached to {application_id}") from None
        except OSError as error:
            raise JournalError(f"cannot open the journal {folder}: {error.strerror}") from None

    def read(self) -> list[Entry]:
        """The entries, oldest first."""
        try:
            state = json.loads(self._read(_STATE))
            if state["format"] == 1:
                return [format_1.migrate(state, self._read)]
            if state["format"] != FORMAT:
                raise JournalError(
                    f"the journal {self.folder} has format {state['format']!r:.20}, and this raddle reads "
                    f"formats up to {FORMAT}: attach with the release that wrote it, or a later one"
                )
        except (ValueError, KeyError, TypeError):
            raise self.damaged(f"{_STATE}, or a file that it names, is not as raddle wrote it") from None
        return entries_in(self._read(_LOG), self.damaged)

    @property
    def needs_rewrite(self) -> bool:
        """Whether the next entry must be whole: at first, after a failure, and once the log has doubled."""
        return self._room <= 0

    def write(self, entry: Entry) -> None:
        """Store an entry: in place of all others if `needs_rewrite`, and else after them. Raises OSError."""
        line, room, self._room = line_of(entry), self._room, 0
        if room > 0:
            _write_through(os.open(self.folder / _LOG, os.O_WRONLY | os.O_APPEND), line)
            self._room = room - len(line)
            return
        self._replace(_LOG, line)
        self._replace(
            _STATE, json.dumps({"format": FORMAT}).encode()
        )  # From here on, the log is what counts.
        for path in self.folder.iterdir():
            if path.name not in (_STATE, _LOG, _LOCK):
                path.unlink()
        self._room = max(len(line), SHORTEST_REWRITE)

    def rename(self, application_id: str) -> None:
        """File the journal under another id. Raises OSError."""
        if application_id != self.folder.name:
            self.folder = self.folder.rename(self.folder.with_name(application_id))
            _sync(self.folder.parent)

    def damaged(self, why: str) -> JournalError:
        """The error for a journal that cannot be used."""
        return JournalError(
            f"the journal {self.folder} is damaged, and has been left as it is: {why}. "
            f"`raddle kill {self.folder.name}` ends the application."
        )

    def release(self) -> None:
        """Let another driver take over."""
        if self._lock is not None:
            # Closing is not enough while a process that another thread is starting shares the descriptor.
            with contextlib.suppress(OSError):
                fcntl.flock(self._lock, fcntl.LOCK_UN)
        self._close()

    def remove(self) -> None:
        """Delete it, with the secrets that it holds. Raises OSError, and keeps it, if it could still be read."""
        with contextlib.suppress(FileNotFoundError):
            (self.folder / _STATE).unlink()
            _sync(self.folder)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.release()

    def close(self, *, remove: bool) -> None:
        """Be done with it, whatever the state of its disk."""
        try:
            if remove:
                self.remove()
        except OSError as error:
            logger.warning(
                "cannot remove the journal %s, which holds secrets: %s", self.folder, error.strerror
            )
        self.release()

    def _close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except OSError as error:
            raise self.damaged(f"{name}: {error.strerror}") from None

    def _replace(self, name: str, content: bytes) -> None:
        descriptor, temporary = tempfile.mkstemp(dir=self.folder, prefix=".new-")  # Mode 0600.
        _write_through(descriptor, content)
        Path(temporary).replace(self.folder / name)
        _sync(self.folder)


def _write_through(descriptor: int, content: bytes) -> None:
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(descriptor)


def _sync(folder: Path) -> None:
    """Have a folder's entries outlast a power cut, on the file systems that can."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def _checksum(text: bytes) -> bytes:
    return b"%08x " % zlib.crc32(text)


_held: weakref.WeakSet[Journal] = weakref.WeakSet()


def _drop_locks() -> None:
    """A forked child must not keep a dead parent's journals locked."""
    for journal in _held:
        journal._close()


os.register_at_fork(after_in_child=_drop_locks)
