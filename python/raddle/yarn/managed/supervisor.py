"""The first Python of a driver's container. It runs the driver, and makes its exit status the final status.

So a driver that fails has finished, and YARN starts another attempt only if the container is lost. The supervisor also
keeps the attempt alive before the driver has made its `Application`, and after it has closed that.
"""

import logging
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from raddle.backend.manager import FinalStatus, NotRegisteredError
from raddle.base.errors import ClusterError, RaddleError, UnreachableError
from raddle.base.threads import start_thread
from raddle.hadoop.delegated import TOKEN_FILE, held_tokens
from raddle.hadoop.rpc import CALL_SECONDS
from raddle.hadoop.sasl import SUBMITTER
from raddle.hadoop.tokens import Token, encode_credentials
from raddle.hdfs import transfer
from raddle.hdfs.namenode import FileSystem, NameNode
from raddle.yarn.channel import TokenRefusedError
from raddle.yarn.managed.exits import CANNOT_RUN, describe_exit
from raddle.yarn.managed.line import Line, SharedChannel
from raddle.yarn.managed.orders import Orders, this_attempt
from raddle.yarn.messages import pb
from raddle.yarn.settings import Settings
from raddle.yarn.staging import Staging

logger = logging.getLogger("raddle")

_HEARTBEAT_SECONDS = 10.0
_RETRY_SECONDS = 1.0
_EXITS = "exits-"


def main() -> int:
    """Run the attempt, and return the driver's exit status."""
    logging.basicConfig(format="raddle: %(message)s")
    try:
        supervisor = _Supervisor(Path(os.environ["RADDLE_FILES"]))
        supervisor.begin()
    except RaddleError as error:  # The driver has not run, and may have better luck on another node.
        logger.error("%s", error)
        return 1
    status, diagnostics = supervisor.run_driver()
    supervisor.finish("failed" if status else "succeeded", diagnostics)
    return status


class _Supervisor:
    def __init__(self, folder: Path) -> None:
        self._orders, self._line = Orders.read(folder), Line(folder)
        tokens = held_tokens()
        self._line.lay(next(token for token in tokens if token.kind == "YARN_AM_RM_TOKEN"))

        # The driver's own token file has the names that hdfs-native looks for, and not the master's token.
        own = [token for token in tokens if token.kind == "RM_DELEGATION_TOKEN"]
        own += map(Token.from_text, self._orders.staging["tokens"])
        (token_file := folder / ".raddle-tokens").touch(0o600)
        token_file.write_bytes(encode_credentials(own, {}))
        os.environ |= {
            TOKEN_FILE: str(token_file),
            SUBMITTER: self._orders.user,
            "RADDLE_DRIVER": str(folder),
        }

        self._settings = Settings.read("yarn")
        self._channel = SharedChannel(self._settings, self._line)
        self._hdfs, self._staged = FileSystem.of(self._orders.staging["folder"], self._settings.configuration)
        self._news, self._unsaved = pb.AllocateResponse(), pb.AllocateResponse()
        self._has_resumed = False

    def begin(self) -> None:
        """Register, and fetch the exits of which earlier attempts' supervisors had the only record."""
        self._persistently(lambda: self._channel.register(None))
        if this_attempt()[1] > 1:
            configuration = self._settings.configuration
            with closing(NameNode(self._hdfs, configuration, patient=True)) as name_node:
                entries = list(name_node.list(self._staged, locations=False))
            for entry in entries:
                if entry.length and (name := entry.path.decode()).startswith(_EXITS):
                    with transfer.open_ranges(self._hdfs, configuration, f"{self._staged}/{name}") as fetch:
                        self._news.MergeFromString(fetch(0, entry.length))
            self._line.write("news", self._news.SerializeToString())

    def run_driver(self) -> tuple[int, str]:
        """Run the driver. Returns its exit status, as a shell gives it, and the application's diagnostics."""
        program, *arguments = self._orders.command
        env = {"PYTHONUNBUFFERED": "1", **os.environ}
        if program in ("python", "python3"):
            program = sys.executable
        if "PEX" in env:  # The bare interpreter would not see what the pex holds.
            env["PYTHONPATH"] = os.pathsep.join(sys.path)
        try:
            driver = subprocess.Popen([program, *arguments], env=env, stdin=subprocess.DEVNULL)
        except OSError as error:
            logger.error("cannot run %s: %s", program, error.strerror)
            return CANNOT_RUN, f"The driver could not be started: {error.strerror}."
        start_thread("raddle-supervisor", self._keep_alive)
        status = driver.wait()
        if status == 0:
            return 0, ""
        said = self._line.read("diagnostics").decode()
        return status if status > 0 else 128 - status, f"{describe_exit(status)} {said}".strip()

    def finish(self, status: FinalStatus, diagnostics: str) -> None:
        """Unregister, and only then remove what another attempt would need. The tokens last until we exit."""
        channel, link = SharedChannel(self._settings, self._line), self._line.read("tracking_url").decode()

        def unregister() -> bool:
            try:
                return channel.finish(status, diagnostics, link, time.monotonic() + CALL_SECONDS)
            except NotRegisteredError:
                channel.register(None)
                return False

        while not self._persistently(unregister):
            time.sleep(0.05)
        staging = Staging(self._settings, [])
        staging.take_over(self._orders.staging)
        staging.close()

    def _keep_alive(self) -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            with self._line.if_free() as is_free:
                try:
                    if is_free:
                        self._heartbeat()
                except TokenRefusedError as error:
                    self._line.end_attempt(error)
                except RaddleError as error:
                    logger.warning("%s", error)

    def _heartbeat(self) -> None:
        """Only a real heartbeat brings the next token. It also makes the scheduler forget the last one's exits."""
        channel, is_claimed = self._channel, self._line.is_claimed
        channel.roll_over(self._line.token)
        try:
            if is_claimed and not self._has_resumed:
                channel.resume()
                self._has_resumed = True
            if not is_claimed and not self._save_exits():
                channel.last_reply()
                return
            channel.send(pb.AllocateRequest(progress=float(is_claimed)))
            reply = channel.receive()
            if reply.allocated_containers:  # They were on their way when the application was closed.
                channel.send(pb.AllocateRequest(release=[each.id for each in reply.allocated_containers]))
        except NotRegisteredError:
            channel.register(None)
            return
        if not is_claimed:
            self._unsaved.completed_container_statuses.extend(reply.completed_container_statuses)
            for field in "completed_container_statuses", "containers_from_previous_attempts", "nm_tokens":
                getattr(self._news, field).extend(getattr(reply, field))
            self._line.write("news", self._news.SerializeToString())
            self._save_exits()

    def _save_exits(self) -> bool:
        """Put them where a later attempt finds them, and return whether all are there."""
        if self._unsaved.completed_container_statuses:
            path = f"{self._staged}/{_EXITS}{secrets.token_hex(8)}"
            with suppress(ClusterError):
                with transfer.create(self._hdfs, self._settings.configuration, path) as file:
                    file.write(self._unsaved.SerializeToString())
                self._unsaved.Clear()
        return not self._unsaved.completed_container_statuses

    def _persistently(self, call: Callable[[], object]) -> object:
        """Repeat the call for as long as the manager is away. A node that has lost it for good kills its containers."""
        while True:
            try:
                return call()
            except TokenRefusedError as error:
                self._line.end_attempt(error)
            except UnreachableError:
                time.sleep(_RETRY_SECONDS)
