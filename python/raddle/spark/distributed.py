"""The files, archives, jars and Python files that a job's settings name."""

import glob
import logging
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import unquote, urlsplit

from raddle.base.errors import InputError
from raddle.spark import internals, launcher
from raddle.spark.conf import Conf

logger = logging.getLogger("raddle")

SETTINGS = {
    "file": ("spark.files", "spark.yarn.dist.files"),
    "archive": ("spark.archives", "spark.yarn.dist.archives"),
    "jar": ("spark.jars", "spark.yarn.dist.jars"),
    "python": ("spark.submit.pyFiles", "spark.yarn.dist.pyFiles"),
}
"""By kind, the setting that Spark reads everywhere, and the one that it reads only on YARN."""


@dataclass(frozen=True)
class Item:
    """One of them.

    Attributes:
        kind: A key of `SETTINGS`.
        source: An absolute path of this machine, or a URL.
        name: What it is called in an executor's folder.
    """

    kind: str
    source: str
    name: str

    @property
    def is_here(self) -> bool:
        """Whether it is on this machine."""
        return self.source.startswith("/")

    @property
    def url(self) -> str:
        """As Spark takes it. Only an archive can have an alias there."""
        url = Path(self.source).as_uri() if self.is_here else self.source
        return f"{url}#{self.name}" if self.kind == "archive" else url


@dataclass(frozen=True)
class Distribution:
    """How each reaches the executors.

    Attributes:
        early: Those that raddle ships, which are in place before Java starts.
        late: Those that an executor fetches by itself, once it runs.
    """

    early: tuple[Item, ...]
    late: tuple[Item, ...]

    @classmethod
    def of(cls, items: list[Item], *, from_here: bool, from_hdfs: bool) -> Self:
        """Ship early all that can be."""

        def is_early(item: Item) -> bool:
            is_in_hdfs = item.source.startswith("hdfs://") and not glob.has_magic(item.source)
            return from_here if item.is_here else from_hdfs and is_in_hdfs

        late = tuple(item for item in items if not is_early(item))
        for item in late:
            if item.kind != "archive" and item.name != PurePosixPath(item.source).name:
                raise InputError(
                    f"{item.source} cannot be given the name {item.name}: that takes a path of this machine or "
                    "an hdfs:// URL, and on YARN it takes HDFS and raddle's extra hdfs"
                )
        if names := [item.name for item in late if item.is_here]:
            logger.warning(
                "executors get %s only after Java has started: shipping needs HDFS and raddle's extra hdfs",
                ", ".join(names),
            )
        return cls(tuple(filter(is_early, items)), late)

    @property
    def files(self) -> dict[str, str]:
        """What to ship, as an `Application` takes it."""
        return {launcher.SHIPPED + item.name: item.source for item in self.early}

    @property
    def kinds(self) -> dict[str, str]:
        """What `launcher.place` takes."""
        return {item.name: item.kind for item in self.early}

    def for_spark(self, values: Mapping[str, str], folder: Path) -> dict[str, str]:
        """`values` with only what Spark must still fetch: for its class loaders, or for the driver.

        Jars are served from copies in `folder`. An executor refuses one that is no longer what was shipped.
        """

        def served(item: Item) -> Item:
            if not item.is_here or not Path(item.source).is_file():
                return item
            return replace(item, source=str(shutil.copyfile(item.source, folder / item.name)))

        def is_needed(item: Item) -> bool:
            is_renamed = item.name != PurePosixPath(item.source).name
            return item.kind == "jar" or not (item.is_here or item.kind == "archive" or is_renamed)

        return with_items(values, [*map(served, filter(is_needed, self.early)), *self.late])

    def link_for_driver(self, folder: Path) -> None:
        """Put this machine's files where the driver's `SparkFiles.get` looks."""
        for item in self.early:
            if item.is_here and item.kind in ("file", "python"):
                (folder / item.name).symlink_to(item.source)


def with_items(values: Mapping[str, str], items: list[Item]) -> dict[str, str]:
    """`values`, naming `items` and no others."""
    names = {name for pair in SETTINGS.values() for name in pair}
    lists = {own: [item.url for item in items if item.kind == kind] for kind, (own, _) in SETTINGS.items()}
    kept = {name: value for name, value in values.items() if name not in names}
    return kept | {name: ",".join(urls) for name, urls in lists.items() if urls}


def items_of(conf: Conf) -> list[Item]:
    """All that the settings name, with wildcards expanded. Those of this machine exist."""
    items, sources = [], dict[str, Item]()
    for kind, settings in SETTINGS.items():
        for setting in settings:
            for item in (each for text in conf.items(setting) for each in _items(kind, setting, text)):
                first = sources.setdefault(item.name, item)
                is_same = first.source == item.source and (first.kind == "archive") == (kind == "archive")
                if not is_same and not glob.has_magic(item.name):
                    raise InputError(
                        f"{first.source} and {item.source} would both be named {item.name}: "
                        "give one an alias, as in PATH#NAME"
                    )
                items.append(item)
    return list(dict.fromkeys(items))


def _items(kind: str, setting: str, text: str) -> Iterator[Item]:
    source, _, alias = text.partition("#")
    if "/" in alias or alias in (".", ".."):
        raise InputError(f"{setting}: the alias in {text!r:.200} must be a plain name")
    sources, url = [source], urlsplit(source)
    if url.scheme in ("", "file"):
        path = unquote(url.path) if url.scheme else source
        found = [path] if os.path.exists(path) else sorted(glob.glob(path))  # noqa: PTH110, PTH207
        if not found and not glob.has_magic(path):
            raise InputError(f"{setting} names {path}, and there is no such file")
        sources = [os.path.abspath(each) for each in found]  # noqa: PTH100 (a link keeps its own name)
    if alias and len(sources) != 1:
        raise InputError(f"{setting}: {source} matches {len(sources)} files, and one alias names one")
    return (Item(kind, each, alias or PurePosixPath(each).name) for each in sources)


def make_importable(items: list[Item], folder: Path) -> list[str]:
    """Let this process import the Python files of this machine, through `folder`. Returns what it adds to the path."""
    paths = []
    for item in items:
        if item.kind == "python" and item.is_here:
            (folder / item.name).symlink_to(item.source)
            paths.append(str(folder if item.name.endswith(".py") else folder / item.name))
    sys.path[1:1] = paths = list(dict.fromkeys(paths))
    return paths


def conf_files(hadoop_folders: list[Path]) -> dict[str, bytes]:
    """The site's files for a class path, such as log4j2.properties. A node may have none, or others."""
    paths = [path for folder in reversed(hadoop_folders) for path in folder.glob("*.xml")]
    paths += [path for kind in ("*.xml", "*.properties") for path in internals.conf_folder().glob(kind)]
    return {path.name: path.read_bytes() for path in paths if path.is_file() and os.access(path, os.R_OK)}
