"""Hands a driver to YARN."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from raddle.backend.launch import LaunchSpec
from raddle.backend.manager import Files, Source, Submission
from raddle.backend.shipping import in_environment
from raddle.base.errors import InputError
from raddle.driver.definition import Command, process_of
from raddle.model.constraints import Constraint, as_constraint
from raddle.model.resources import Resources, check_size

DRIVER_SIZE = Resources(cores=1, memory="2g")

_PYTHON = re.compile(r"python(3(\.[0-9]+)?)?")
_SHELLS = "sh", "bash"


def submit(
    command: Command,
    on: str | os.PathLike[str] = "yarn",
    *,
    name: str | None = None,
    queue: str | None = None,
    tags: Iterable[str] = (),
    size: Resources = DRIVER_SIZE,
    where: Constraint | str | None = None,
    env: Mapping[str, str] | None = None,
    private_files: Mapping[str, str | bytes] | None = None,
    files: Files = (),
    environment: str | os.PathLike[str] | None = None,
    file_systems: Iterable[str] = (),
    viewers: Iterable[str] = (),
    application_type: str | None = None,
) -> str:
    """Have YARN run a driver in a container, and return the application's id once a queue has accepted it.

    In that driver, ``Application(on="yarn")`` is this application. The driver's exit status is its final status.

    Args:
        command: A program and its arguments. The script that it runs is shipped, if it is on this machine.
        on: ``"yarn"``, or a configuration folder.
        name: What the cluster lists it as; by default, the script's name.
        queue: Its YARN queue.
        tags: Its YARN application tags.
        size: The driver's container.
        where: The driver's node, by labels, attributes, hosts and racks.
        env: Variables for the driver.
        private_files: The driver's secrets, as for a group.
        files: For the driver's working folder, and by default for the workers'.
        environment: What the driver runs in, and by default the workers. It must hold raddle and its extra
            ``hdfs``. By default it is this process's.
        file_systems: Further HDFS clusters, for which the driver and the workers get tokens under Kerberos.
        viewers: The users and ``@groups``, or ``"*"``, whom YARN lets see it and read its logs, besides you.
        application_type: The type that YARN lists, as for an `Application`.
    """
    process = process_of(command, env, private_files)
    environment = own_environment() if environment is None else environment
    listed = "driver" if name is None else name
    given = Submission.checked(
        listed, queue, tags, None, files, environment, file_systems, viewers, application_type
    )
    words, script = _with_script(process.command, given.files, str(given.environment))
    if name is None:
        given = replace(
            given, name=os.fsencode(next(iter(script), Path(words[0]).name)).decode(errors="replace")
        )
    given = replace(given, files={**given.files, **script})
    return hand_over(on, replace(process, command=words), given, given, environment, size, where)


def hand_over(
    on: str | os.PathLike[str],
    process: LaunchSpec,
    driver: Submission,
    workers: Submission,
    spelling: Source | None,
    size: Resources,
    where: Constraint | str | None,
) -> str:
    """As `submit`, with checked arguments, and with files and an environment of their own for the workers."""
    if not isinstance(on, str | os.PathLike) or on == "local":
        raise InputError(f'a driver is submitted to one YARN cluster, such as "yarn"; got {on!r:.80}')
    check_size(size)
    _check_holds_raddle(str(driver.environment))
    from raddle.yarn.managed.submitter import submit_driver  # It loads protobuf.

    spelling = None if spelling is None else os.fspath(spelling)
    return submit_driver(on, process, driver, workers, spelling, size, as_constraint(where))


def own_environment() -> str:
    """This process's venv or conda environment."""
    if sys.prefix == sys.base_prefix and not Path(sys.prefix, "conda-meta").is_dir():
        raise InputError(
            "the driver needs an environment that holds raddle, and this Python is in no venv or conda "
            "environment that could be shipped: name one, or the nodes' own as venv:///PATH"
        )
    return sys.prefix


def _check_holds_raddle(environment: str) -> None:
    """Refuse a folder that lacks raddle. Archives are too dear to open, so the container's diagnostics tell."""
    folder = Path(environment)
    if "://" in environment or not (folder / "bin/python").exists() or folder.samefile(sys.prefix):
        return
    look = "import importlib.util as u; print(*(n for n in ('raddle', 'hdfs_native') if not u.find_spec(n)))"
    looked = subprocess.run([folder / "bin/python", "-I", "-c", look], capture_output=True, text=True)
    if missing := looked.stdout.split():
        raise InputError(
            f"the driver's environment needs raddle with its extra hdfs, and {folder} lacks {' and '.join(missing)}"
        )


def _with_script(
    command: Sequence[str], files: Mapping[str, str], environment: str
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The command as it is to run in the container, and its script by name, if it has one at the top there."""
    words = list(command)
    words[0] = "python" if words[0] == sys.executable else in_environment(words[0], environment)
    if _is_interpreter(words[0]):
        if "/" in words[0] and PurePosixPath(words[0]).parts[0] not in ("/", *files):
            raise InputError(
                f"{words[0]} would not be in the driver's container: name its folder as the environment"
            )
    elif words[0] != command[0]:  # The environment brings it.
        return tuple(words), {}
    if (position := _script_position(words)) is None:
        return tuple(words), {}
    path, first = Path(words[position]), next(iter(PurePosixPath(words[position]).parts), "")
    if first in files and not path.is_absolute():
        return tuple(words), {first: files[first]}
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises where it may not look)
        if path.is_absolute():  # The nodes may have it.
            return tuple(words), {}
        raise InputError(f"there is no script {path}, here or among the shipped files")
    if position == 0 and not os.access(path, os.X_OK):
        raise InputError(f"{path} is not executable: name its interpreter, or chmod +x")
    source = files.get(path.name, str(path.absolute()))
    if "://" in source or not path.samefile(source):
        raise InputError(f"the script {path} and {source} would both be named {path.name}")
    words[position] = f"./{path.name}"
    return tuple(words), {path.name: source}


def _is_interpreter(program: str) -> bool:
    name = Path(program).name
    return bool(_PYTHON.fullmatch(name)) or name in _SHELLS


def _script_position(words: Sequence[str]) -> int | None:
    program = Path(words[0]).name
    if not _is_interpreter(program):
        if "/" not in words[0] and words[0].endswith((".py", ".sh")):
            raise InputError(
                f"{words[0]} is not a program on PATH: name its interpreter, or write ./{words[0]}"
            )
        return 0 if "/" in words[0] and not words[0].startswith("/") else None
    takes_a_value = r"-[A-Za-z]*[oO]" if program in _SHELLS else r"-[bBdEiIOPqsSuv]*[WX]"
    is_value = False
    for position, word in enumerate(words[1:], 1):
        if not is_value and not word.startswith("-"):
            return position
        if not is_value and re.match(
            r"-[A-Za-z]*c$" if program in _SHELLS else r"-[bBdEiIOPqsSuv]*[cm]", word
        ):
            return None
        is_value = not is_value and bool(re.fullmatch(takes_a_value, word))
    return None
