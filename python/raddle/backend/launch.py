"""What a worker runs, and how it is started. Every backend starts it through bootstrap.sh."""

import contextlib
import fcntl
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from raddle.base.errors import InputError, RaddleError
from raddle.worker.output import OUTPUT_VARIABLE
from raddle.worker.share import BLOCKS_VARIABLE

BOOTSTRAP = Path(__file__).with_name("bootstrap.sh")
PROLOGUE = ".raddle-prologue.sh"
"""The name of a private file that the bootstrap reads as a script, before it starts the worker."""
PORT_FILE = ".raddle-port"
"""The name of a private file with the port that the worker needs. The bootstrap sees that it is free."""
EPILOGUE = ".raddle-epilogue-"
"""How the names of private files begin that the bootstrap runs as scripts, after the worker has succeeded."""
LARGEST_LAUNCH = 16 * 2**20
"""In bytes, on YARN. A node manager holds each launch in its memory, and in its recovery store."""

_MARKER = b"\0raddle-launch-1\0"
LONGEST_STRING = 128 * 1024 - 1  # Linux's limit on one argument, or one NAME=value.
_LONGEST_FILE_NAME = 255
_LONGEST_TEXT = 64 * 1024  # Bash writes a private file of up to this size sooner than it starts a program to.
# Arguments show in `ps`, so `env` is given only the variables that bash would change, act on or refuse.
_BASH_CAN_EXPORT = re.compile(
    r"(?!BASH|LC_|LD_|POSIX|raddle_|(?:_|IFS|SHLVL|LANG|EXECIGNORE|SHELLOPTS|E?UID|PPID|PIPESTATUS)=)[A-Za-z_]\w*=",
    re.ASCII,
)
_SIGNAL_MASKS = re.compile(rb"Sig(?:Blk|Ign):\s*(\w+)")
_RESET_BY_POPEN = 1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1
_GAVE_UP = 127  # The bootstrap's own status.
_RUNTIME_PREFIX = "YARN_CONTAINER_RUNTIME_"


def _inheritable_variables() -> dict[str, str]:
    """A driver may itself be a worker, whose blocks and output are not those of its own workers."""
    return {
        name: value for name, value in os.environ.items() if name not in (BLOCKS_VARIABLE, OUTPUT_VARIABLE)
    }


@dataclass(frozen=True)
class LaunchSpec:
    """A worker's process. No shell reads any of it.

    Bytes that are not text are written as `os.fsdecode` gives them.

    Attributes:
        command: The program and its arguments.
        env: Variables to set, on top of those that the worker inherits.
        private_files: By file name, the variable that gets the file's path (or None) and the content. The
            files have mode 0600, in a folder of their own that RADDLE_FILES names.
        local_env: What a worker on this machine inherits: the driver's variables when this was made.
    """

    command: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    private_files: Mapping[str, tuple[str | None, bytes]] = field(default_factory=dict)
    local_env: Mapping[str, str] = field(default_factory=_inheritable_variables, compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.command, str) or not self.command or not self.command[0]:
            raise InputError('a command is a list of a program and its arguments, such as ["python", "x.py"]')
        for position, argument in enumerate(self.command):
            _check_string(argument, f"argument {position} of the command")
        check_environment(self.env)
        for name, (variable, _) in self.private_files.items():
            _check_string(name, "a private file's name", _LONGEST_FILE_NAME)
            if name in ("", ".", "..") or "/" in name:
                raise InputError(f"a private file needs a plain name with no folder, got {name!r}")
            if variable is not None:
                _check_variable(variable)

    def __repr__(self) -> str:
        return (
            f"LaunchSpec({self.command[0]!r} with {len(self.command) - 1} arguments, "
            f"env={list(self.env)}, private_files={list(self.private_files)})"
        )

    def encode(self, inherited: Mapping[str, str] | None = None) -> bytes:
        """The launch as the bootstrap reads it. Variables in `inherited` are set unless `env` has them."""
        files = self.private_files
        paths = {"RADDLE_FILES", *(variable for variable, _ in files.values())}
        env = {**(inherited or {}), **self.env}
        exported, shown = list[str](), list[str]()
        for entry in (f"{name}={value}" for name, value in env.items() if name not in paths):
            (exported if _BASH_CAN_EXPORT.match(entry) else shown).append(entry)
        listing, contents = [], []
        for name, (variable, content) in files.items():
            is_text = len(content) <= _LONGEST_TEXT and b"\0" not in content
            listing += [name, variable or "", "" if is_text else str(len(content))]
            contents += [content, b"\0" * is_text]
        return b"".join(
            [
                _MARKER,
                _fields(self.command),
                _fields(exported),
                _fields(shown),
                _fields(listing),
                *contents,
                _fields([]),
            ]
        )


def check_environment(env: Mapping[str, str]) -> None:
    """Refuse variables that a process cannot be given, or that ask YARN for what raddle does not do."""
    for name, value in env.items():
        _check_variable(name)
        _check_string(value, f"the value of {name}", LONGEST_STRING - len(os.fsencode(name)) - 1)
    if names := runtime_requests(env):
        raise InputError(
            f"{', '.join(names)}: raddle starts no Docker or runC containers. Ship the workers' software as "
            f"an environment; to run on the bare node, set {_RUNTIME_PREFIX}TYPE=default"
        )


def runtime_requests(env: Mapping[str, str]) -> list[str]:
    """The variables that ask a node manager for a container runtime. It never sees a worker's variables."""
    if env.get(f"{_RUNTIME_PREFIX}TYPE") == "default":
        return []
    return [name for name, value in env.items() if name.startswith(_RUNTIME_PREFIX) and value]


def check_fits_yarn(launch: bytes) -> None:
    """Refuse an encoded launch that is too large for a node manager."""
    if len(launch) > LARGEST_LAUNCH:
        raise InputError(
            f"a worker's command, variables, private files and list of blocks come to {len(launch):,} bytes, "
            f"and on YARN the limit is {LARGEST_LAUNCH // 2**20} MiB: ship large files with files=, and share "
            "many blocks among more workers"
        )


def python_arguments(private_file: str) -> list[str]:
    """What makes Python run one of the worker's private files, whose folder is not known until it starts."""
    path = f"os.path.join(os.environ['RADDLE_FILES'], {private_file!r})"
    return ["-c", f"import os, runpy; runpy.run_path({path}, None, '__main__')"]


def _fields(texts: Sequence[str]) -> bytes:
    return os.fsencode("\0".join([str(len(texts)), *texts, ""]))


def _check_string(text: object, what: str, longest: int = LONGEST_STRING) -> None:
    if not isinstance(text, str):
        raise InputError(f"{what} must be a string, got {type(text).__name__}")
    try:
        encoded = os.fsencode(text)
    except UnicodeEncodeError as error:
        raise InputError(f"{what} cannot be encoded: {error.reason}") from None
    if b"\0" in encoded:
        raise InputError(f"{what} holds a NUL byte, which a process cannot be given")
    if len(encoded) > longest:
        raise InputError(f"{what} has {len(encoded):,} bytes, and Linux allows {longest:,}")


def _check_variable(name: str) -> None:
    _check_string(name, "an environment variable's name")
    if not name or "=" in name:
        raise InputError("an environment variable's name must not be empty or hold '='")


class WorkerProcess:
    """A worker on this machine: ``WorkerProcess(spec, cwd=folder, stdout=path, stderr=path).wait()``.

    It inherits the spec's `local_env`, and its output is appended to the two files. This object holds
    its life-line: all the worker's processes die with this process, even on kill -9.
    """

    def __init__(self, spec: LaunchSpec, *, cwd: Path, stdout: Path, stderr: Path) -> None:
        # The bootstrap gets the variables with the launch, so that none of them can steer bash.
        launch = spec.encode({**spec.local_env, "PWD": str(cwd.absolute())})
        tools = os.pathsep.join([os.defpath, *os.get_exec_path()])
        folder = Path(tempfile.gettempdir(), f"raddle-{secrets.token_hex(12)}")
        self._waiting = threading.Lock()
        self._status: int | None = None
        bash = shutil.which("bash", path=tools) or "bash"
        with _starting:
            self._lifeline, theirs = socket.socketpair()
            self._lifeline.settimeout(None)
            _lifelines.add(self._lifeline)
            try:
                with (
                    theirs,
                    socket.socket(fileno=fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, 10)) as lifeline,
                    _file_of(launch) as source,
                    stdout.open("ab", buffering=0) as out,
                    stderr.open("ab", buffering=0) as err,
                ):
                    lifeline.settimeout(None)
                    self._bootstrap = subprocess.Popen(
                        [bash, "--norc", "-p", BOOTSTRAP, folder, str(lifeline.fileno())],
                        pass_fds=[lifeline.fileno()],
                        stdin=source,
                        stdout=out,
                        stderr=err,
                        cwd=cwd,
                        env={"PATH": tools, "raddle_signals_reset": "1" * _signals_are_clean()},
                        start_new_session=True,
                    )
            except OSError as error:
                self._lifeline.close()
                raise RaddleError(f"cannot start a worker: {error}") from error
        # Only now, since the bootstrap is there to remove the folder if this process is killed.
        try:
            folder.mkdir(mode=0o700)
        except OSError as error:
            self.kill()
            self.wait()
            raise RaddleError(f"cannot start a worker: {_cannot_write(folder.parent, error)}") from None
        has_begun = False
        with contextlib.suppress(ConnectionError):
            self._lifeline.sendall(b"\n")
            has_begun = bool(self._lifeline.recv(1))
        if not has_begun and self.wait() == _GAVE_UP:
            raise RaddleError(f"cannot start a worker: {_why_not_begun(folder.parent, len(launch), stderr)}")

    @property
    def pid(self) -> int:
        """The bootstrap's process id."""
        return self._bootstrap.pid

    def terminate(self) -> None:
        """Send SIGTERM to those of the worker's processes that catch it."""
        self._bootstrap.terminate()

    def ask_to_stop(self) -> None:
        """As `terminate`, and end the worker as soon as those processes have ended."""
        self._bootstrap.send_signal(signal.SIGUSR1)

    def kill(self) -> None:
        """Kill all the worker's processes."""
        self._bootstrap.kill()

    def wait(self) -> int:
        """Wait until all the worker's processes are gone. Returns the exit status, 128 + n for signal n."""
        with self._waiting:
            if self._status is None:
                reaped, said = self._bootstrap.wait(), b""
                with contextlib.suppress(OSError), self._lifeline:
                    said = self._lifeline.recv(8, socket.MSG_WAITALL)
                # Popen says 0 if the driver ignores SIGCHLD or reaps children itself, so 0 proves nothing.
                status = int(said) if said else reaped or -signal.SIGKILL
                self._status = status if status >= 0 else 128 - status
            return self._status


def _signals_are_clean() -> bool:
    """Whether a child of this thread begins with no signal blocked or ignored, and so need not reset them."""
    try:
        blocked, ignored = _SIGNAL_MASKS.findall(Path("/proc/thread-self/status").read_bytes())
    except (OSError, ValueError):
        return False
    return not (int(blocked, 16) or int(ignored, 16) & ~_RESET_BY_POPEN)


@contextlib.contextmanager
def _file_of(content: bytes) -> Iterator[IO[bytes]]:
    """Bash reads a file in blocks, but a pipe or socket a byte at a time. Some Pythons lack files in memory."""
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("launch"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file


def _why_not_begun(temporary: Path, size: int, stderr: Path) -> str:
    """The bootstrap's standard error may be on the very disk that it could not write to."""
    try:
        with tempfile.TemporaryDirectory(dir=temporary) as folder:
            Path(folder, "probe").write_bytes(bytes(size))
    except OSError as error:
        return _cannot_write(temporary, error)
    return stderr.read_text(errors="replace").strip()[-1000:] or "its bootstrap gave up"


def _cannot_write(temporary: Path, error: OSError) -> str:
    return f"its private files cannot be written in {temporary} ({error.strerror}); set TMPDIR"


_lifelines: weakref.WeakSet[socket.socket] = weakref.WeakSet()
# Keeps forks out: a child that got the worker's end of a life-line would hide that worker's exit.
_starting = threading.Lock()


def _drop_lifelines() -> None:
    """A forked child must not keep its parent's workers alive."""
    for lifeline in _lifelines:
        lifeline.close()


os.register_at_fork(after_in_child=_drop_lifelines)
os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release
)
