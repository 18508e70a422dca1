"""A CSV file with a row for each block, or for each replica."""

import logging

from raddle._core import MAX_BLOCKS
from raddle._core import inputs as core
from raddle.base.errors import InputError
from raddle.inputs.headings import by_spelling, plain_heading, split_unit
from raddle.inputs.source import Source
from raddle.inputs.table import Table
from raddle.inputs.vocabulary import Words
from raddle.model.blocks import Blocks

logger = logging.getLogger(__name__)

_FIELDS = by_spelling(
    {
        "hosts": "hosts, host names, replicas, locations, nodes, data nodes, addresses",
        "host": "host, host name, replica, location, node, data node, address, ip",
        "racks": "racks, rack",
        "block": "block, block id, index, id",
        "path": "path, file, file name, file path",
        "offset": "offset, start, start offset",
        "length": "length, len, size, bytes, block size",
    }
)
_EXPECTED = (
    "the output of hdfs fsck, a WebHDFS reply, or a CSV whose header has a 'hosts' column, "
    "such as path,offset,length,hosts"
)


def read(source: Source) -> Blocks:
    """The blocks in the file. Rows in a run that name the same block are replicas of it."""
    source.refuse_past(MAX_BLOCKS, "lines of blocks", b"\n", b"\r", besides=1)
    words = Words()
    shape, columns = _layout(Table(source, _field, _EXPECTED))
    reader = core.BlocksCsvReader(shape, columns, core.Vocabulary(words), source.longest_gap)
    with source.chunks() as chunks:
        for chunk in chunks:
            reader.feed(chunk)
        listing = reader.finish()
    if adrift := reader.adrift():
        logger.warning(
            "%s, line %d: %s has an earlier block with no length, so this one's offset is wrong. Workers that "
            "read by offset need an 'offset' or a 'length' in every row",
            source.name,
            *adrift,
        )
    try:
        blocks = words.blocks(*listing)
    except InputError as error:
        raise source.error(error) from None
    if blocks and not blocks.hosts:
        raise source.error("no row names a host")
    return blocks


def _field(heading: str) -> str | None:
    words, unit = split_unit(plain_heading(heading))
    field = _FIELDS.get(words)
    if unit and field not in ("offset", "length"):
        return None
    numbered = _FIELDS.get(words.rstrip("0123456789 "))  # host1, host2, ...
    return field or {"host": "hosts", "racks": "racks"}.get(numbered or "")


def _layout(table: Table) -> tuple[core.TableShape, core.BlockColumns]:
    """Which columns hold what."""
    fields = list(map(_field, table.headings))
    hosts = [at for at, field in enumerate(fields) if field in ("host", "hosts")]

    unknown = [heading for heading, field in zip(table.headings, fields, strict=True) if not field]
    if {"cores", "vcores", "memory"} & {
        word for heading in unknown for word in plain_heading(heading).split()
    }:
        raise table.error("these columns describe nodes, not blocks")
    absent = {field: field for field in ("hosts", "path", "offset", "length") if field not in fields}
    table.refuse_near_misses(unknown, absent, "remove it")
    if not hosts:
        raise table.error(f"no column is called 'hosts'; they are {', '.join(table.headings):.200}")
    for field in ("path", "offset", "length"):
        if fields.count(field) > 1:
            raise table.error(f"{fields.count(field)} columns give the {field}; keep one")

    columns = core.BlockColumns(
        hosts=hosts,
        racks=[at for at, field in enumerate(fields) if field == "racks"],
        **{field: at for at, field in enumerate(fields) if field in ("block", "path", "offset", "length")},
        units=[split_unit(plain_heading(heading))[1] for heading in table.headings],
        row_is_replica=[fields[at] for at in hosts] == ["host"],
    )
    return table.shape(least=hosts[0] + 1, last_is_list=fields[-1] == "hosts"), columns
