"""Where the blocks of HDFS files are."""

import os
from collections.abc import Iterator
from contextlib import closing

from raddle.base.errors import InputError
from raddle.hadoop.file_search import Entry, find_files
from raddle.hadoop.locator import configuration_of
from raddle.hadoop.schema import Message
from raddle.hadoop.striping import BUILT_IN, Striping
from raddle.hdfs.messages import hdfs
from raddle.hdfs.namenode import FileSystem, NameNode
from raddle.model.blocks import Blocks, BlocksBuilder, File, Replica


def locate(url_glob: str, *on: str | os.PathLike[str]) -> Blocks:
    """The blocks of the files that a URL such as ``hdfs:///data/day=*/`` names, in order of name and offset.

    A folder stands for all files under it. Names that begin with ``_`` or ``.`` are left out, unless the glob
    spells that character or they are partition folders such as ``_day=1``.

    Args:
        url_glob: The URL, with any of Hadoop's wildcards. A slash after a wildcard matches only folders.
        on: The folder of Hadoop's site files, or that of each sub-cluster; by default, HADOOP_CONF_DIR.
    """
    file_system, path, configuration = FileSystem.among(url_glob, [*map(configuration_of, on or ["yarn"])])
    blocks = BlocksBuilder()
    with closing(NameNode(file_system, configuration, patient=True)) as name_node:

        def entries(folder: str, locations: bool) -> Iterator[Entry]:
            for status in name_node.list(folder, locations=locations):
                yield Entry(status.path.decode(), status.file_type == hdfs.FileType.IS_DIR, status)

        for found, status in find_files(path, entries, str(file_system)):
            file = File(found, str(file_system), status.length, status.modification_time)
            for block in status.locations.blocks:
                replicas = [Replica(on.id.host_name, on.id.ip_addr, on.location) for on in block.locs]
                length, policy = block.b.num_bytes, status.locations.ec_policy
                held = [_striping(policy, found).bytes_in(part, length) for part in block.block_indices]
                blocks.add(replicas, path=file, offset=block.offset, length=length, held=held)
    return blocks.build()


def _striping(policy: Message, path: str) -> Striping:
    if policy.schema.data_units and policy.cell_size:
        return Striping(policy.schema.data_units, policy.cell_size)
    if policy.id not in BUILT_IN:
        raise InputError(f"{path} has erasure coding policy number {policy.id}, which raddle does not know")
    return BUILT_IN[policy.id]
