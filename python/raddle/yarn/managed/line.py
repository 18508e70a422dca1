"""The line to the scheduler, which the processes of a driver's container take turns to hold.

The supervisor registers and unregisters, and holds the line while the driver has no `Application` open. A managed
master can register only once, so what the scheduler said then is kept in files, as is the token, which changes daily.
"""

import fcntl
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from raddle.hadoop.connection import RemoteError
from raddle.hadoop.schema import Message
from raddle.hadoop.tokens import Token
from raddle.yarn.channel import Channel, expected_response
from raddle.yarn.messages import pb
from raddle.yarn.settings import Settings

_NO_SUCH_RESPONSE = -2


class Line:
    """The files in `folder`, which is the container's private one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / ".raddle-line"
        self._lock: int | None = None

    def lay(self, token: Token) -> None:
        """Make the files. The caller is the supervisor."""
        self._folder.mkdir(mode=0o700)
        self.write("supervisor", b"%d" % os.getpid())
        self.keep_token(token)

    @property
    def token(self) -> Token:
        """The master's latest."""
        return Token.from_text(self.read("token").decode())

    def keep_token(self, token: Token) -> None:
        """Replace it."""
        self.write("token", token.to_text().encode())

    @property
    def is_claimed(self) -> bool:
        """Whether the driver has made its `Application`, open or not."""
        return (self._folder / "claimed").exists()

    def claim(self) -> bool:
        """Take the line for an `Application`, until `release`. False if another has had it."""
        try:
            (self._folder / "claimed").touch(exist_ok=False)
        except FileExistsError:
            return False
        self._take(fcntl.LOCK_EX)
        return True

    def unclaim(self) -> None:
        """Undo `claim`, if nothing has been said to the scheduler."""
        (self._folder / "claimed").unlink()
        self.release()

    @contextmanager
    def if_free(self) -> Iterator[bool]:
        """Hold the line, unless another process does."""
        try:
            with suppress(BlockingIOError):
                self._take(fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield self._lock is not None
        finally:
            self.release()

    def release(self) -> None:
        """Let go. Closing is not enough, since a forked child may share the descriptor."""
        lock, self._lock = self._lock, None
        if lock is not None:
            fcntl.flock(lock, fcntl.LOCK_UN)
            os.close(lock)

    def read(self, name: str) -> bytes:
        """A file, or nothing."""
        try:
            return (self._folder / name).read_bytes()
        except FileNotFoundError:
            return b""

    def write(self, name: str, content: bytes) -> None:
        """Replace a file in one step."""
        (new := self._folder / f"{name}.{os.getpid()}").write_bytes(content)
        new.replace(self._folder / name)

    def end_attempt(self, why: object) -> NoReturn:
        """Die with all the container's processes, without a word to anyone: the workers may be another attempt's."""
        with suppress(OSError, ValueError):
            print(f"raddle: this attempt is over: {why}", file=sys.stderr, flush=True)
        with suppress(OSError, ValueError):
            os.kill(int(self.read("supervisor")), signal.SIGKILL)
        os._exit(1)

    def _take(self, how: int) -> None:
        lock = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, how)
        except BaseException:
            os.close(lock)
            raise
        self._lock = lock


class SharedChannel(Channel):
    """A channel that carries on where another process's left off."""

    def __init__(self, settings: Settings, line: Line) -> None:
        super().__init__(settings, line.token, line.keep_token)
        self._line = line

    def register(self, tracking_url: str | None, deadline: float | None = None) -> Message:
        """Register, or else give what the scheduler said when the attempt did."""
        try:
            response = super().register(tracking_url, deadline)
        except RemoteError as error:
            if "already registered" not in error.detail or not (kept := self._line.read("registration")):
                raise
            self.resume()
            return pb.RegisterApplicationMasterResponse.FromString(kept)
        self._line.write("registration", response.SerializeToString())
        return response

    def resume(self) -> None:
        """Learn the number of the scheduler's last reply, which it tells to one who gives a wrong number."""
        try:
            self._call(
                "allocate", pb.AllocateRequest(response_id=_NO_SUCH_RESPONSE), self._rpc.prompt_deadline()
            )
        except RemoteError as error:
            self._response_id, self._unanswered = expected_response(error), None

    def recall_exits(self) -> None:
        """Also keep for `receive` the news that the supervisor has had."""
        super().recall_exits()
        self._unread.MergeFromString(self._line.read("news"))
