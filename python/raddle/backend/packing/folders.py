"""Splits a venv or a conda environment into layers."""

import os
import re
from pathlib import Path

from raddle.backend.environments import ARCHIVE, DIGEST, INTERPRETER, OUTSIDE, PACKAGES
from raddle.backend.packing.interpreter import Interpreter
from raddle.backend.packing.layer import Layer, naming_files
from raddle.backend.packing.outside import Outside
from raddle.base.errors import InputError

# Users add secrets to these, and they name this machine's paths.
_ACTIVATORS = "bin/activate*", "bin/Activate.ps1", "bin/deactivate*", "bin/p*activate"
_NOT_OF_A_VENV = "pyvenv.cfg", "src"
_NOT_OF_A_CONDA = "pkgs", "envs", "conda-bld", "condabin"
_PYTHON = re.compile(r"python[0-9.t]*|𝜋thon")

_SHEBANG = re.compile(rb"#! *(/[^\0\n]*?/bin)/([^/\s]+)[ \t]*(.*)\n")
# What pip and uv write where a path is too long for a shebang, or has a space.
_SHELL_SHEBANG = re.compile(rb"""#!/bin/sh\n'''exec' .*/'?python[0-9.t]*["']?(.*) "\$0" "\$@"\n' '''.*\n""")
_LONGEST_SHEBANG = 4096


def layers_of(prefix: Path) -> list[Layer]:
    """The layers of the environment in a folder. This reads only the few files that lead elsewhere."""
    with naming_files():
        if prefix.name == ARCHIVE and (prefix.parent / PACKAGES).is_dir():
            return _as_shipped(prefix.parent)
        packages = Layer(PACKAGES, str(prefix), trees={"": prefix})
        packages.omitted = {"bin/activate"} | _matching(prefix, *_ACTIVATORS)
        if (prefix / "pyvenv.cfg").is_file():
            others = _split_venv(prefix, packages)
        elif (prefix / "conda-meta").is_dir():
            others = _split_conda(prefix, packages)
        else:
            raise InputError(
                f"the environment {prefix} is a folder, but neither a venv nor a conda environment: it has no "
                "pyvenv.cfg and no conda-meta. `python -m venv --system-site-packages .venv` makes one of a Python"
            )
        for path in prefix.glob("bin/*"):
            if (target := f"bin/{path.name}") not in packages.omitted and (script := _portable(path, prefix)):
                packages.written[target] = script
        return [packages, *others]


def _split_venv(prefix: Path, packages: Layer) -> list[Layer]:
    python, outside = Interpreter.of(prefix), Outside(prefix)
    packages.omitted |= {*_NOT_OF_A_VENV}
    packages.omitted |= {f"bin/{path.name}" for path in prefix.glob("bin/*") if _PYTHON.fullmatch(path.name)}
    settings = (prefix / "pyvenv.cfg").read_bytes()
    sees_base = re.search(rb"(?im)^\s*include-system-site-packages\s*=\s*true\s*$", settings)
    site = _site(python)
    outside.follow(prefix / site, packages, site, python.site_folders if sees_base else ())
    return [python.layer(), *outside.layers]


def _split_conda(prefix: Path, packages: Layer) -> list[Layer]:
    """conda's records are left out, since a channel's URL may hold a token. `state` has the user's variables."""
    packages.omitted |= {*_NOT_OF_A_CONDA} | _matching(prefix, "conda-meta/*") - {"conda-meta/state"}
    for path in prefix.glob("etc/conda/activate.d/*.sh"):
        moved = path.read_bytes().replace(bytes(prefix.resolve()), b"${CONDA_PREFIX}")
        packages.written[str(path.relative_to(prefix))] = moved
    if not (prefix / "bin/python").exists():
        return []
    outside, site = Outside(prefix), _site(Interpreter.of(prefix))
    packages.omitted.add("src")
    outside.follow(prefix / site, packages, site)
    return outside.layers


def _as_shipped(folder: Path) -> list[Layer]:
    """The layers of the worker in which this driver runs."""
    layers = []
    for path in sorted(folder.iterdir()):
        if path.name in (PACKAGES, INTERPRETER) or path.name.startswith(OUTSIDE):
            digest = (path / DIGEST).read_text() if (path / DIGEST).exists() else None
            layers.append(Layer(path.name, str(path), trees={"": path}, digest=digest))
    return layers


def _site(python: Interpreter) -> str:
    return f"lib/{python.library.name}/site-packages"


def _matching(prefix: Path, *patterns: str) -> set[str]:
    return {str(path.relative_to(prefix)) for pattern in patterns for path in prefix.glob(pattern)}


def _portable(path: Path, prefix: Path) -> bytes | None:
    """A script that names a program of the environment by its path, changed to find it on PATH."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(_LONGEST_SHEBANG)
        if found := _SHELL_SHEBANG.match(start):
            program, options = b"python", found[1].strip()
        elif (found := _SHEBANG.match(start)) and os.path.realpath(found[1]) == bytes(
            prefix.resolve() / "bin"
        ):
            program, options = found[2], found[3].strip()
        else:
            return None
        command = b"-S %s %s" % (program, options) if options else program
        return b"#!/usr/bin/env %s\n" % command + start[found.end() :] + file.read()
