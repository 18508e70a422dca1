"""The one parser of ``on=`` for a real cluster."""

import os
from contextlib import suppress
from pathlib import Path

from raddle.base.arguments import as_path
from raddle.base.errors import InputError
from raddle.hadoop.configuration import Configuration

Locator = str | os.PathLike[str]
"""``"yarn"`` for this machine's cluster, a configuration folder or a class path of them, or ``host:port[:port]``."""

PACKAGED_FOLDER = Path("/etc/hadoop/conf")
"""Where vendors' packages keep the site files."""

NOT_FOUND = f"HADOOP_CONF_DIR is not set, and neither HADOOP_HOME nor {PACKAGED_FOLDER} has site files"

_HDFS_FILES = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml"]


def folders_of(on: Locator) -> list[Path]:
    """The folders of the cluster's site files. An address has none, nor has "yarn" if none is found."""
    if not isinstance(on, str | os.PathLike) or not on:
        raise InputError(f'on must be "yarn", a configuration folder or host:port, got {on!r:.80}')
    if on == "yarn":
        return exported_folders() or _installed_folders()
    if isinstance(on, str) and "://" in on:
        raise InputError(f"{on} is a URL; give the ResourceManager's RPC address, such as host:8032")
    if isinstance(on, str) and ":" in on and "/" not in on:
        return []
    fault = f'{os.fspath(on)!r} is not "yarn", a folder with yarn-site.xml, or an address such as host:8032'
    return _folders_in(on, fault)


def exported_folders() -> list[Path]:
    """The folders that HADOOP_CONF_DIR and YARN_CONF_DIR name."""
    folders = []
    for name in ("HADOOP_CONF_DIR", "YARN_CONF_DIR"):
        if value := os.environ.get(name):
            folders += _folders_in(value, f"{name} is {value!r}, which is not a folder")
    return list(dict.fromkeys(folders))


def class_path(folders: list[Path]) -> str:
    """The folders as HADOOP_CONF_DIR and ``on=`` take them."""
    return os.pathsep.join(map(str, folders))


def absolute(on: Locator) -> str:
    """What names the same cluster from any process. A faulty `on` is left for its reader to refuse."""
    with suppress(InputError):
        if folders := folders_of(on):
            return class_path(folders)
    return os.fspath(on)


def configuration_of(on: Locator) -> Configuration:
    """The settings that a client of the cluster's HDFS needs."""
    if folders := folders_of(on):
        return Configuration.read(folders, _HDFS_FILES)
    why = NOT_FOUND if on == "yarn" else f"{on} is only an address"
    return Configuration({}, f"the defaults, as {why}")


def _folders_in(entries: Locator, fault: str) -> list[Path]:
    """One folder, or a class path. Hadoop's scripts put it on Java's, where a jar or a missing folder does no harm."""
    whole = str(as_path(entries, "a folder"))
    for candidates in [whole], whole.split(os.pathsep):
        # Path.is_dir raises where it may not look.
        if folders := [Path(each).absolute() for each in candidates if os.path.isdir(each)]:  # noqa: PTH112
            return folders
    raise InputError(fault)


def _installed_folders() -> list[Path]:
    """Where Hadoop's scripts look when nothing is exported, and then where packages make them look."""
    candidates = [PACKAGED_FOLDER]
    if home := os.environ.get("HADOOP_HOME") or os.environ.get("HADOOP_PREFIX"):
        candidates[:0] = Path(home, "conf"), Path(home, "etc/hadoop")
    for folder in candidates:
        if any(os.path.lexists(folder / file) for file in _HDFS_FILES):
            return [folder.absolute()]
    return []
