"""An application's files and environment, in the form in which every backend puts them in a worker's folder."""

import os
import posixpath
import re
import shutil
import sys
import tarfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from raddle.backend.environments import ARCHIVE, PEX, entering, installed
from raddle.backend.launch import LaunchSpec
from raddle.backend.manager import Submission
from raddle.backend.packing.folders import layers_of
from raddle.backend.packing.layer import Layer
from raddle.base.errors import InputError

BUNDLE = ".raddle-shipped"

_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")  # YARN leaves anything else packed, without a word.
_CHUNK_BYTES = 4 * 2**20

_RESERVED = re.compile(
    r"\.{0,2}|tmp|container_tokens|launch_container\.sh|default_container_executor.*|\.raddle-.*"
)
# YARN pastes the names of what it fetches between double quotes in a script, and takes a colon for a URL's.
_UNSAFE_FOR_YARN = re.compile(r'["$`\\:\x00-\x1f]|\{\{|<LOG_DIR>|<CPS>')

# The scripts are fixed. The command reaches them as arguments, which the shell does not read.
_LINK_BUNDLE = f"(shopt -s dotglob; command -p ln -s -- {BUNDLE}/* .) || exit 127\n"


@dataclass(frozen=True)
class ShippedFile:
    """One file that a node fetches, and links into each worker's folder.

    Attributes:
        name: The link's name.
        source: An ``hdfs://`` URL, a file of this machine, several by name, which travel as a tar file, or a layer
            of an environment.
        suffix: For an archive, which the node unpacks, the ending that tells its format. Otherwise empty.
    """

    name: str
    source: str | Path | Mapping[str, Path] | Layer
    suffix: str = ""

    def write_to(self, target: IO[bytes]) -> None:
        """Stream the bytes of a shipped file whose source is one or several files of this machine."""
        assert not isinstance(self.source, Layer)
        try:
            if isinstance(self.source, Mapping):
                with tarfile.open(
                    fileobj=target, mode="w|", bufsize=_CHUNK_BYTES, dereference=True
                ) as bundle:
                    for name, path in self.source.items():
                        bundle.add(path, arcname=name)
            else:
                with Path(self.source).open("rb") as file:
                    shutil.copyfileobj(file, target, _CHUNK_BYTES)
        except OSError as error:
            if error.filename is None:  # The target's.
                raise
            raise InputError(f"cannot ship {error.filename}: {error.strerror}") from None


def files_to_ship(submission: Submission) -> list[ShippedFile]:
    """Check what a submission ships.

    This machine's files go in one bundle. Python follows a script's link to find its modules, so with a link
    for each file a script could not import the one beside it.
    """
    environment = submission.environment
    files = [] if environment is None or installed(environment) else _environment(environment)
    taken = {PEX if shipped.name == PEX else ARCHIVE for shipped in files}
    bundle = {}
    for name, source in submission.files.items():
        if not isinstance(name, str) or "/" in name or "\0" in name:
            raise InputError(f"a shipped file needs a plain name with no folder, got {name!r:.80}")
        if _RESERVED.fullmatch(name) or name in taken:
            raise InputError(f"a shipped file cannot be named {name!r}: a worker's folder has one already")
        if "://" in source:
            files.append(ShippedFile(_safe_for_yarn(name), _url(source)))
        else:
            bundle[name] = _readable(source)
    return [*files, ShippedFile(BUNDLE, bundle, ".tar")] if bundle else files


def with_shipped_files(spec: LaunchSpec, submission: Submission) -> LaunchSpec:
    """The process that runs `spec` in a folder that has the submission's shipped files.

    In an environment, ``python``, ``python3`` and the driver's ``sys.executable`` become its interpreter.
    """
    script = _LINK_BUNDLE if any("://" not in source for source in submission.files.values()) else ""
    command = spec.command
    if submission.environment is not None:
        enter, path = entering(submission.environment, is_pex=_is_pex(submission.environment))
        script += enter
        program = in_environment(command[0], submission.environment)
        command = (path, "python" * (program in ("python", "python3", sys.executable)), program, *command[1:])
    if not script:
        return spec
    return replace(
        spec, command=("/bin/bash", "--norc", "-p", "-c", script + 'exec -- "$@"', "raddle", *command)
    )


def in_environment(program: str, environment: str) -> str:
    """A program in the bin/ of a shipped folder goes by its name, since that path is only on this machine."""
    is_in_bin = "/" in program and os.path.realpath(Path(program).parent) == os.path.realpath(
        f"{environment}/bin"
    )
    return Path(program).name if is_in_bin else program


def _environment(source: str) -> list[ShippedFile]:
    if "://" in source or _is_pex(source) or not _readable(source).is_dir():
        return [_packed_environment(source)]
    return [ShippedFile(layer.name, layer, ".tar.gz") for layer in layers_of(Path(source))]


def _packed_environment(source: str) -> ShippedFile:
    located = _url(source) if "://" in source else _readable(source)
    if isinstance(located, Path) and located.is_dir():
        if (located / "PEX-INFO").is_file():
            return ShippedFile(PEX, {path.name: path for path in located.iterdir()}, ".tar")
        raise InputError(f"the environment {source} is a folder with no PEX-INFO, but is named as a pex")
    if _is_pex(source):
        return ShippedFile(PEX, located)
    if isinstance(located, Path):
        return ShippedFile(ARCHIVE, located, _suffix_by_content(located))
    for suffix in _SUFFIXES:
        if source.lower().endswith(suffix):
            return ShippedFile(ARCHIVE, located, suffix)
    raise InputError(f"YARN unpacks {source} only if its name ends in {', '.join(_SUFFIXES)}")


def _is_pex(environment: str) -> bool:
    return environment.lower().endswith(".pex")


def _suffix_by_content(path: Path) -> str:
    with suppress(tarfile.ReadError, EOFError), tarfile.open(path, "r:gz"):
        return ".tar.gz"
    with suppress(tarfile.ReadError), tarfile.open(path, "r:"):
        return ".tar"
    if zipfile.is_zipfile(path):
        return ".zip"
    raise InputError(f"the environment {path} must be a tar, tar.gz or zip archive, or be named *.pex")


def _url(source: str) -> str:
    if not source.lower().startswith("hdfs://"):
        raise InputError(f"cannot ship {source}: give a path on this machine or an hdfs:// URL")
    _safe_for_yarn(posixpath.basename(posixpath.normpath(source)))  # A node's copy keeps that name.
    return source


def _safe_for_yarn(name: str) -> str:
    if unsafe := _UNSAFE_FOR_YARN.search(name):
        raise InputError(f"YARN cannot fetch a file named {name!r}, because of the {unsafe[0]!r}")
    return name


def _readable(source: str) -> Path:
    path = Path(source)
    if not os.access(path, os.R_OK) or not (path.is_file() or path.is_dir()):
        raise InputError(f"cannot ship {source}: it is not a file or folder that this user can read")
    return path
