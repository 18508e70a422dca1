"""The test cluster's processes: servers that die with their owner, and the JVM that takes commands."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote, unquote_plus

from raddle.base.errors import ClusterError
from raddle.testing import hadoop

# Quick to start and cheap when idle, rather than fast.
_JVM_OPTIONS = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xms192m",
    "-Xmx2g",
    "-Xlog:disable",
    "-XX:+DisplayVMOutputToStderr",
    "-Djava.net.preferIPv4Stack=true",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
]


class Server:
    """A process that, with its descendants and `folder`, lasts until `stop` or until this process ends.

    The file descriptors `holding` stay open until it is gone, even if this process is killed.
    A `dispensable` one leaves the folder to the other servers.
    """

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        env: Mapping[str, str],
        holding: Sequence[int] = (),
        dispensable: bool = False,
    ) -> None:
        keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))]
        with (folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*keeper, str(os.getpid()), "" if dispensable else str(folder), *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=holding,
                cwd=folder,
                env={**os.environ, **env},
                start_new_session=True,  # Ctrl-C leaves it up, for clients to clean up against.
            )
        self._log = (folder / "server.log").open("rb")  # Still readable once the folder is gone.

    def last_words(self) -> str:
        """The end of what the server wrote to standard error."""
        self._log.seek(0)
        return self._log.read()[-4000:].decode(errors="replace")

    def stop(self) -> None:
        """Kill it, and wait until all is gone. It may be repeated."""
        if self._log.closed:
            return
        self.process.terminate()
        with contextlib.suppress(BrokenPipeError), self._log, self.process:
            pass


class Daemons(Server):
    """A JVM that runs Hadoop's daemons. ``java/Main.java`` lists its commands.

    The folders `resources` end its class path, and the words `prefix` come before ``java``.
    """

    def __init__(
        self,
        jars: str,
        folder: Path,
        resources: Sequence[Path],
        properties: Mapping[str, object],
        *,
        prefix: Sequence[str] = (),
        holding: Sequence[int] = (),
        dispensable: bool = False,
    ) -> None:
        options = [f"-D{name}={value}" for name, value in properties.items()]
        archive = hadoop.class_archive(jars)
        self._jars, self._class_list = jars, None
        if archive.parent.exists():
            options.append(f"-XX:SharedArchiveFile={archive}")
        elif not prefix:  # On a host of its own, it would load only one daemon's classes.
            self._class_list = folder / "classes.list"
            options.append(f"-XX:DumpLoadedClassList={self._class_list}")
        classpath = os.pathsep.join(map(str, [jars, hadoop.daemons_jar(jars), *resources]))
        command = [*prefix, "java", *_JVM_OPTIONS, *options, "-cp", classpath, "raddle.Main"]
        super().__init__(command, folder, {}, holding, dispensable)
        self._turn = threading.Lock()
        self._sent = 0

    def start(self) -> None:
        """Start all the daemons, on the nodes that were added."""
        self.call("start")
        if self._class_list:
            hadoop.archive_classes(self._jars, self._class_list)

    def call(self, *words: object) -> list[list[str]]:
        """Run a command, and return the rows of its answer."""
        commands, answers = self.process.stdin, self.process.stdout
        assert commands is not None
        assert answers is not None
        with self._turn:
            self._sent += 1
            with contextlib.suppress(BrokenPipeError):
                commands.write(" ".join(quote(str(word)) for word in (self._sent, *words)).encode() + b"\n")
                commands.flush()
            rows: list[list[str]] = []
            for line in answers:
                number, kind, *row = map(unquote_plus, line.decode().rstrip("\n").split(" "))
                if int(number) != self._sent:
                    continue  # It answers a call that was interrupted.
                if kind == "done":
                    return rows
                if kind == "failed":
                    raise ClusterError(f"the test cluster failed to {words[0]}: {row[0]}")
                rows.append(row)
        raise ClusterError(f"the test cluster's JVM has ended:\n{self.last_words()}")
