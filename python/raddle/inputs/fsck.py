"""The output of ``hdfs fsck PATH -files -blocks`` with ``-locations``, ``-racks`` or ``-replicaDetails``."""

import logging
import re

from raddle._core import MAX_BLOCKS
from raddle._core import inputs as core
from raddle.base.errors import InputError
from raddle.inputs.source import Source
from raddle.inputs.vocabulary import Words
from raddle.model.blocks import Blocks

logger = logging.getLogger(__name__)

_SIGNS = re.compile(
    r"^[ \t]*(FSCK started|Connecting to namenode|Status:\s+(HEALTHY|CORRUPT)|Fsck on path|Path '.*' does)"
    r"|\d\s+block\(s\)|blk_[-\d_]{1,50}\s+len=|\s<dir>$",
    re.MULTILINE,
)


def wrote(text: str) -> bool:
    """Whether `text` looks like the start of fsck's output."""
    return _SIGNS.search(text) is not None


def read(source: Source) -> Blocks:
    """The blocks of every file listed. The output of several runs may follow one another."""
    source.refuse_past(MAX_BLOCKS, "blocks", b" len=")
    words = Words()
    reader = core.FsckReader(core.Vocabulary(words), source.longest_gap)
    with source.chunks() as chunks:
        for chunk in chunks:
            reader.feed(chunk)
        listing = reader.finish()
    for count in reader.open_files():
        logger.warning(
            "%s: fsck left out %s files that were being written; -openforwrite lists them", source.name, count
        )
    try:
        return words.blocks(*listing)
    except InputError as error:
        raise source.error(error, reader.last_line()) from None
