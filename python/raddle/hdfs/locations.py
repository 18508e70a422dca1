"""Where the blocks of HDFS files are."""

import functools
import os
from contextlib import closing

from google.protobuf.message import DecodeError

from raddle.base.errors import ClusterError, InputError
from raddle.hadoop.file_search import find_files
from raddle.hadoop.locator import configuration_of
from raddle.hadoop.schema import Message
from raddle.hadoop.striping import BUILT_IN, Striping
from raddle.hdfs.listings import Listings
from raddle.hdfs.messages import hdfs
from raddle.hdfs.namenode import FileSystem, NameNode
from raddle.model.blocks import Blocks, BlocksBuilder, File, Replica

_DESCRIPTIONS_KEPT = 2**15


def locate(url_glob: str, *on: str | os.PathLike[str]) -> Blocks:
    """The blocks of the files that a URL such as ``hdfs:///data/day=*/`` names, in order of name and offset.

    A folder stands for all files under it. Names that begin with ``_`` or ``.`` are left out, unless the glob
    spells that character or they are partition folders such as ``_day=1``.

    Args:
        url_glob: The URL, with any of Hadoop's wildcards. A slash after a wildcard matches only folders.
        on: The folder of Hadoop's site files, or that of each sub-cluster; by default, HADOOP_CONF_DIR.
    """
    file_system, path, configuration = FileSystem.among(url_glob, [*map(configuration_of, on or ["yarn"])])
    blocks, url = BlocksBuilder(), str(file_system)
    # Each block repeats its DataNodes' descriptions, which change only when those heartbeat.
    replica = functools.lru_cache(_DESCRIPTIONS_KEPT)(_replica)
    with closing(NameNode(file_system, configuration, patient=True)) as name_node:
        listings = Listings(name_node)
        for found, status in find_files(path, listings.entries, url, listings.foresee):
            file, located = File(found, url, status.length, status.modification_time), status.locations
            for block in located.blocks[:]:  # Protobuf's lists are slow to iterate, and quick to copy.
                length, held = block.b.num_bytes, []
                if parts := block.block_indices:
                    held = [_striping(located.ec_policy, found).bytes_in(part, length) for part in parts]
                blocks.add(
                    map(replica, block.locs[:]), path=file, offset=block.offset, length=length, held=held
                )
    return blocks.build()


def _replica(description: bytes) -> Replica:
    try:
        node = hdfs.DatanodeInfo.FromString(description)
    except DecodeError:
        raise ClusterError("the NameNode sent a damaged description of a DataNode") from None
    return Replica(node.id.host_name, node.id.ip_addr, node.location)


def _striping(policy: Message, path: str) -> Striping:
    if policy.schema.data_units and policy.cell_size:
        return Striping(policy.schema.data_units, policy.cell_size)
    if policy.id not in BUILT_IN:
        raise InputError(f"{path} has erasure coding policy number {policy.id}, which raddle does not know")
    return BUILT_IN[policy.id]
