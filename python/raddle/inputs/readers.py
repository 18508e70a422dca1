"""Reads the files in which users keep nodes and blocks. A file's content tells its format, not its name."""

import os
import re
from pathlib import Path

from raddle.base.errors import InputError
from raddle.inputs import blocks_csv, fsck, nodes_csv, nodes_reply, webhdfs
from raddle.inputs.source import open_source
from raddle.model.blocks import Blocks
from raddle.model.cluster import Cluster
from raddle.worker.compression import COMPRESSED

__all__ = ["read_blocks", "read_cluster"]


def read_cluster(path: str | os.PathLike[str]) -> Cluster:
    """Read a ResourceManager's ``/ws/v1/cluster/nodes`` reply, or a CSV file of nodes."""
    with open_source(path) as source:
        if fsck.wrote(source.head):
            raise source.error("this is fsck's output, which lists blocks and not nodes")
        return Cluster(nodes_reply.read(source) if source.is_json else nodes_csv.read(source))


def read_blocks(path: str | os.PathLike[str]) -> Blocks:
    """Read the output of ``hdfs fsck``, a WebHDFS reply, or a CSV file of blocks."""
    try:
        with open_source(path) as source:
            if fsck.wrote(source.head):
                return fsck.read(source)
            return webhdfs.read(source) if source.is_json else blocks_csv.read(source)
    except InputError as error:
        if not _looks_like_data(path):
            raise
        raise InputError(
            f"{error}. A plain path names a list of blocks; for the data itself, give near= or --near "
            f"file://{Path(os.path.expanduser(path)).absolute()} or an hdfs:// URL"  # noqa: PTH111 (never raises)
        ) from None


def _looks_like_data(path: object) -> bool:
    """Whether it is a folder, has a wildcard, or is named as a file that workers read."""
    if (
        not isinstance(path, str | os.PathLike)
        or not isinstance(name := os.fspath(path), str)
        or ":/" in name
    ):
        return False
    is_folder = os.path.isdir(name)  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
    return is_folder or bool(re.search("[*?]", name)) or name.lower().endswith((*COMPRESSED, ".parquet"))
