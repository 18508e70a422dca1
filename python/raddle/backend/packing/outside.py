"""Finds the code that an environment imports from elsewhere, gives it layers, and points the environment at those.

In a worker's folder, the environment and every layer are side by side.
"""

import ast
import csv
import hashlib
import json
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.util import decode_source
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from raddle.backend.environments import ARCHIVE, OUTSIDE
from raddle.backend.packing.layer import Layer, is_environment
from raddle.base.errors import InputError

_WORKERS_FOLDER = "__import__('os').path.dirname(__import__('sys').prefix)"
_PROJECT_FILES = "pyproject.toml", "setup.py", "setup.cfg", ".git"
_CODE = ".py", ".so"
_METADATA = ".dist-info", ".egg-info"


class Outside:
    """The layers of one environment's editable installs, its other .pth files, and the user's own packages."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix.resolve()
        self._layers: dict[Path, Layer] = {}
        self._projects: list[Path] = []

    @property
    def layers(self) -> list[Layer]:
        """The layers that have been found so far."""
        return list(self._layers.values())

    def follow(self, site: Path, layer: Layer, target: str, further: Sequence[Path] = ()) -> None:
        """Take in the site-packages that `layer` has at `target`, and `further` ones that come after it."""
        hooks: dict[str, Path] = {}
        own = []
        for metadata, project, is_editable in _from_this_machine(site):
            if is_editable:
                self._projects.append(project)
                hooks |= dict.fromkeys(_recorded(metadata), project)
            elif names := _movable(metadata):
                moved = self._layer(metadata.with_name(metadata.name.partition("-")[0]), is_own=True)
                moved.trees |= {name: site / name for name in names}
                layer.omitted |= {posixpath.join(target, name) for name in names}
                own.append(moved.name)
        up = "../" * (1 + len(Path(target).parts))
        for path in sorted(site.iterdir()):
            changed = None
            if path.suffix == ".pth" and not path.name.startswith(".") and path.is_file():
                lines = os.fsdecode(path.read_bytes()).removeprefix("\ufeff").splitlines()
                changed = os.fsencode("".join(self._line(each, path, up, hooks) + "\n" for each in lines))
            elif path.suffix == ".py" and path.name in hooks and "editable" in path.name:
                changed = self._hook(decode_source(path.read_bytes()), path, hooks[path.name], "\n").encode()
            if changed is not None:
                layer.written[posixpath.join(target, path.name)] = changed
        if own:
            layer.written[posixpath.join(target, "00-raddle.pth")] = "".join(
                f"{up}{x}\n" for x in own
            ).encode()
        added = ""
        for folder in further:
            other = self._layer(folder, is_own=False)
            other.trees[""] = folder
            self.follow(folder, other, "")
            added += f"import site; site.addsitedir({_WORKERS_FOLDER} + '/{other.name}')\n"
        if added:
            layer.written[posixpath.join(target, "zz-raddle.pth")] = added.encode()

    def _line(self, line: str, file: Path, up: str, hooks: dict[str, Path]) -> str:
        """A line of a .pth file, as a worker needs it. A path that is not here may be on the nodes, so it stays."""
        if line.startswith(("import ", "import\t")):
            return self._hook(line, file, hooks[file.name], "; ") if file.name in hooks else line
        path = Path(os.path.normpath(file.parent / line.rstrip()))
        if line.startswith("#") or not line.strip() or not path.exists():
            return line
        return up + self._ship(path.resolve())

    def _hook(self, source: str, file: Path, project: Path, between: str) -> str:
        """An editable install's import hook, with each path of its project leading to the shipped copy."""
        try:
            tree = ast.parse(source)
        except SyntaxError as error:
            raise InputError(f"cannot follow the editable install in {file}: {error}") from None
        if file.name.endswith("_editable_loader.py") or any(map(_asks_to_rebuild, ast.walk(tree))):
            raise InputError(
                f"the editable install of {project} builds itself when it is imported, which it cannot do on a "
                "node; install it without -e"
            )
        moved = _MovePaths(lambda text: self._ship_named(text, project)).visit(tree)
        return between.join(map(ast.unparse, moved.body))

    def _ship_named(self, text: str, project: Path) -> str | None:
        """Where a string in an import hook leads in a worker's folder, if it is the path of some code."""
        if not text.startswith("/") or not text.strip("/") or not text.isprintable():
            return None
        path = Path(text).parent.resolve() / Path(text).name
        if path.name == "__init__.py":
            return f"{self._ship(path.parent)}/{path.name}"
        if not path.exists():  # setuptools names a module without its ending.
            files = [each for each in path.parent.glob(f"{path.name}.*") if each.suffix in _CODE]
            places = [posixpath.dirname(self._ship(each)) for each in files]
            return f"{places[0]}/{path.name}" if places else None
        if _is_build_folder(text):
            return None
        is_code = path.suffix in _CODE or (path / "__init__.py").exists()
        return self._ship(path) if is_code or path.is_relative_to(project) else None

    def _ship(self, path: Path) -> str:
        """Have a file or folder shipped, and return where it is in a worker's folder."""
        if path.is_relative_to(self._prefix) and not path.is_relative_to(self._prefix / "src"):
            return str(ARCHIVE / path.relative_to(self._prefix))
        is_site = path.name in ("site-packages", "dist-packages")
        projects = [each for each in self._projects if path.is_relative_to(each) and not is_site]
        top = max(projects, default=path if path.is_dir() else path.parent)
        layer = self._layer(top, is_own=not is_site)
        is_project = self._prefix.is_relative_to(path) or any(
            (path / name).exists() for name in _PROJECT_FILES
        )
        for each in _importable(path) if is_project and not (path / "__init__.py").exists() else [path]:
            layer.trees["/".join(each.relative_to(top).parts)] = each
        return str(layer.name / path.relative_to(top))

    def _layer(self, top: Path, *, is_own: bool) -> Layer:
        name = OUTSIDE + hashlib.sha256(bytes(top)).hexdigest()[:12]
        return self._layers.setdefault(top, Layer(name, str(top), is_own))


class _MovePaths(ast.NodeTransformer):
    def __init__(self, place_of: Callable[[str], str | None]) -> None:
        self._place_of = place_of

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        place = self._place_of(node.value) if isinstance(node.value, str) else None
        return ast.parse(f"{_WORKERS_FOLDER} + {'/' + place!r}", mode="eval").body if place else node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return node


def _asks_to_rebuild(node: ast.AST) -> bool:
    """Whether the node is scikit-build-core's call that turns rebuilding on: a build folder, and then True."""
    values = [getattr(each, "value", None) for each in node.args] if isinstance(node, ast.Call) else []
    return any(flag is True and _is_build_folder(folder) for folder, flag in pairwise(values))


def _is_build_folder(text: object) -> bool:
    return isinstance(text, str) and text.startswith("/") and Path(text, "CMakeCache.txt").exists()


def _from_this_machine(site: Path) -> Iterator[tuple[Path, Path, bool]]:
    """The metadata of each distribution that came from a local path, that path, and whether it is editable."""
    for file in sorted(site.glob("*.dist-info/direct_url.json")):
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            origin = json.loads(file.read_bytes())
            if (url := urlsplit(origin["url"])).scheme == "file":
                is_editable = bool(origin.get("dir_info", {}).get("editable"))
                yield file.parent, Path(unquote(url.path)).resolve(), is_editable


def _recorded(metadata: Path) -> list[str]:
    """A distribution's files, relative to site-packages."""
    with suppress(FileNotFoundError), (metadata / "RECORD").open(encoding="utf-8", newline="") as file:
        return [row[0] for row in csv.reader(file) if row]
    return []


def _movable(metadata: Path) -> set[str]:
    """The names in site-packages of a distribution that works from any folder: whole packages, in pure Python."""
    installer = metadata / "INSTALLER"
    files = [name for name in _recorded(metadata) if not name.startswith(("../", "/", "__pycache__/"))]
    if any(".so" in Path(name).suffixes for name in files) or (
        installer.exists() and installer.read_bytes().strip() == b"conda"
    ):
        return set()
    names = {name.partition("/")[0] for name in files}
    whole = all(each.endswith((".py", *_METADATA)) or f"{each}/__init__.py" in files for each in names)
    return names if whole and all((metadata.parent / each).exists() for each in names) else set()


def _importable(folder: Path) -> Iterator[Path]:
    """The modules, packages and metadata in a project's folder, which also holds data, builds and secrets."""
    for path in sorted(folder.iterdir()):
        if path.suffix in _METADATA or (path.suffix in _CODE and path.is_file()):
            yield path
        elif path.name.isidentifier() and os.access(path, os.R_OK | os.X_OK) and path.is_dir():
            if (path / "__init__.py").exists():
                yield path
            elif not (path.is_symlink() or is_environment(path)):
                yield from _importable(path)
