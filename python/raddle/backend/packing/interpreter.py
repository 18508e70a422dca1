"""An environment's Python, and the layer that takes a venv's base Python to nodes that lack it."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from raddle.backend.environments import INTERPRETER, LIBRARIES
from raddle.backend.packing.layer import Layer
from raddle.base.errors import InputError

_DESCRIBE = """\
import os, site, sys
extensions = [path for path in sys.path if path.endswith("lib-dynload")]
facts = [sys.implementation.name, sys.base_prefix, os.path.dirname(os.__file__), *extensions[:1]]
sys.stdout.buffer.write(b"\\0".join(map(os.fsencode, facts + site.getsitepackages([sys.base_prefix]))))
"""
_UNUSED = "site-packages", "dist-packages", "test", "idlelib", "turtledemo"
_SYSTEM_FOLDERS = "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"
_BESIDE_PYTHON = "libpy.so"  # With "$ORIGIN/", it is no longer than any name of a libpython.


@dataclass(frozen=True)
class Interpreter:
    """Where a Python has its parts.

    Attributes:
        executable: The program, with links followed.
        base: The folder that it is installed in.
        library: The standard library.
        extensions: The standard library's compiled modules.
        site_folders: Where the base has packages of its own.
    """

    executable: Path
    base: Path
    library: Path
    extensions: Path
    site_folders: tuple[Path, ...]

    @classmethod
    def of(cls, prefix: Path) -> Self:
        """Ask an environment's Python."""
        python = prefix / "bin/python"
        name, *paths = _output([str(python), "-I", "-S", "-c", _DESCRIBE], python).split("\0")
        if name != "cpython":
            raise InputError(f"raddle packs only environments of CPython, and {python} is {name!r:.40}")
        base, library, extensions, *sites = map(Path, paths)
        return cls(python.resolve(), base, library, extensions, tuple(filter(Path.is_dir, sites)))

    def layer(self) -> Layer:
        """The program, its standard library, and the shared libraries that are not the operating system's."""
        layer = Layer(INTERPRETER, f"the Python in {self.base}")
        program, library = f"bin/{self.library.name}", self._target(self.library)
        layer.trees = {program: self.executable, library: self.library}
        if not self.extensions.is_relative_to(self.library):
            layer.trees[self._target(self.extensions)] = self.extensions
        unused = *_UNUSED, *(path.name for path in self.library.glob("config-*"))
        layer.omitted = {f"{library}/{name}" for name in unused}
        if (self.base / "conda-meta").is_dir():
            data = "ssl/cacert.pem", "share/zoneinfo"
            layer.trees |= {name: self.base / name for name in data if (self.base / name).exists()}
        for name, found in self._shared_libraries().items():
            path = Path(os.path.normpath(found))
            is_relative = "/../" in found or "/./" in found  # The loader found it from the place of its user.
            if is_relative and path.is_relative_to(self.base.resolve()):
                layer.trees[str(path.relative_to(self.base.resolve()))] = path
            elif name.startswith("libpython"):
                layer.trees[f"bin/{_BESIDE_PYTHON}"] = path
                layer.written[program] = _needing_neighbour(self.executable.read_bytes(), name)
            elif not found.startswith(_SYSTEM_FOLDERS):
                if name.startswith("libc.so"):
                    raise InputError(
                        f"{self.executable} cannot be moved to a node, because it has a C library of its own, "
                        f"{found}. Use a conda environment or another Python; or venv:// if the nodes have this one"
                    )
                layer.trees[f"{LIBRARIES}/{name}"] = path
        return layer

    def _target(self, path: Path) -> str:
        if not path.is_relative_to(self.base):
            raise InputError(f"{self.executable} cannot be moved to a node: {path} is outside {self.base}")
        return str(path.relative_to(self.base))

    def _shared_libraries(self) -> dict[str, str]:
        """The path of each shared library that the program and its compiled modules need, by name, as ldd finds it."""
        modules = " ".join(f"./{path.name}" for path in sorted(self.extensions.glob("*.so")))
        env = os.environ | {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": modules}
        folder = self.extensions.resolve() if modules else None
        listing = _output([str(self.executable), "-V"], self.executable, env, folder)
        lines = re.findall(r"^\t(?:(.+) => )?(/.+) \(0x\w+\)$", listing, re.MULTILINE)
        return {Path(name or path).name: path for name, path in lines}


def _needing_neighbour(program: bytes, library: str) -> bytes:
    """Have a program load the libpython beside it. By its name, the loader would take a node's own, or none."""
    needed = b"\0" + os.fsencode(library) + b"\0"
    return program.replace(needed, f"\0$ORIGIN/{_BESIDE_PYTHON}".encode().ljust(len(needed), b"\0"), 1)


def _output(
    command: list[str], python: Path, env: dict[str, str] | None = None, folder: Path | None = None
) -> str:
    try:
        done = subprocess.run(command, env=env, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise InputError(f"the environment's {python} does not run: {error.strerror}") from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()[-500:] or f"status {done.returncode}"
        raise InputError(f"the environment's {python} does not run: {reason}")
    return os.fsdecode(done.stdout)
