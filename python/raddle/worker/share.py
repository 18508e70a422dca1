"""A worker's blocks."""

import json
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from raddle.worker.errors import WorkerError

BLOCKS_VARIABLE = "RADDLE_BLOCKS"

Ranges = list[tuple[int, float]]
"""Where each run of a file's bytes begins and ends, in order. An end that is not known is infinite."""


@dataclass(frozen=True, slots=True)
class Block:
    """One block of data.

    Attributes:
        index: Its place among the blocks, from 0.
        path: The file that it is part of, if the source said.
        offset: Where in that file it begins, in bytes.
        length: Its size in bytes, if the source said.
        hosts: Where its replicas are: by name if the source gave one, and otherwise by address.
        url: The file with its file system, if raddle listed it: ``hdfs://nn/a`` or ``file:///a``. Nothing in it
            is escaped.
        file_size: The whole file's bytes when raddle listed it.
        modified: When the file had last changed by then, in milliseconds since 1970.
    """

    index: int
    path: str | None
    offset: int
    length: int | None
    hosts: tuple[str, ...]
    url: str | None = None
    file_size: int | None = None
    modified: int | None = None


def blocks() -> list[Block]:
    """This worker's share of its job's ``near=``. It is the same in every attempt, and may be empty."""
    if BLOCKS_VARIABLE not in os.environ:
        raise WorkerError("this process has no share of data: run it in a job that has near= or --near")
    rows = json.loads(Path(os.environ[BLOCKS_VARIABLE]).read_bytes())
    return [Block(**row | {"hosts": tuple(row["hosts"])}) for row in rows]


def by_file(share: Iterable[Block] | None) -> list[tuple[str, Block, Ranges]]:
    """Each file's URL, one of its blocks, and its ranges. Blocks that touch make one range."""
    files: dict[str, list[Block]] = {}
    for block in blocks() if share is None else share:
        if not isinstance(block, Block):
            raise TypeError(f"expected some of raddle.worker.blocks(), got {block!r:.80} among them")
        files.setdefault(_url_of(block), []).append(block)
    return [(url, parts[0], _ranges(parts)) for url, parts in files.items()]


def _url_of(block: Block) -> str:
    if not (url := block.url or (block.path if "://" in (block.path or "") else None)):
        raise WorkerError(
            f"block {block.index} is from a list that does not give its file's URL; give near= the data's own "
            "hdfs:// or file:// URL"
        )
    if block.length is None and block.offset:
        raise WorkerError(f"block {block.index} is a part of {url}, but its list gives it no length")
    return url


def _ranges(parts: list[Block]) -> Ranges:
    ranges: Ranges = []
    for block in sorted(parts, key=lambda block: block.offset):
        end = math.inf if block.length is None else block.offset + block.length
        if ranges and block.offset <= ranges[-1][1]:
            ranges[-1] = ranges[-1][0], max(end, ranges[-1][1])
        else:
            ranges.append((block.offset, end))
    return ranges
