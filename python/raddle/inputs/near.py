"""From what a user passes as ``near=`` to one list of blocks, tied to a cluster's nodes."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raddle._core import MAX_BLOCKS
from raddle.base.arguments import flag
from raddle.base.errors import InputError
from raddle.inputs.local_files import locate_local
from raddle.inputs.readers import read_blocks
from raddle.inputs.resolver import find_nodes
from raddle.model.blocks import (
    LOCAL,
    UNKNOWN,
    Blocks,
    Columns,
    File,
    Listing,
    Location,
    Near,
    Numbers,
    too_many_blocks,
)
from raddle.model.cluster import Cluster

_LISTINGS = Blocks, str, os.PathLike


def as_blocks(near: Near, clusters: Sequence[str] = ()) -> Blocks:
    """Whatever a user may pass as ``near=``: host lists; or `Blocks`, a file that lists them or a URL, or several.

    HDFS is found by the configuration of `clusters`, each named as in ``on=``, or else of HADOOP_CONF_DIR.
    """
    if isinstance(near, Blocks):
        return near
    if _has_scheme(near, "file:/"):
        return locate_local(str(near))
    if _has_scheme(near, "hdfs://"):
        from raddle.hdfs import locate  # It loads protobuf, which only a real cluster needs.

        return locate(str(near), *clusters)
    if isinstance(near, str | os.PathLike):
        return read_blocks(near)
    if isinstance(near, bytes | Mapping) or not isinstance(near, Iterable):
        return Blocks(near)
    rest: Iterator[Any] = iter(near)
    first = list(itertools.islice(rest, 1))
    if not first or not isinstance(first[0], _LISTINGS):
        return Blocks(itertools.chain(first, rest))
    sources = [*first, *rest]
    for source in sources:
        if not isinstance(source, _LISTINGS):
            raise InputError(f"near= takes host lists, or files and URLs, but not both; got {source!r:.80}")
        if isinstance(source, str) and "/" not in source and not os.path.lexists(source):
            raise InputError(
                f'there is no file {source!r:.80}; if that is a host, block 0 must be a list of hosts, such as ["n1"]'
            )
    return merged([(source, as_blocks(source, clusters)) for source in sources])


def to_share(near: Near | None, whole_files: bool, clusters: Sequence[str] = ()) -> Blocks | None:
    """The blocks that ``near=`` and ``whole_files=`` ask to have shared out."""
    whole_files = flag(whole_files, "whole_files")
    if near is None:
        if whole_files:
            raise InputError("keeping files whole needs files: give near= (--near) too")
        return None
    blocks = as_blocks(near, clusters)
    if not whole_files or blocks._whole_files:
        return blocks
    for nameless in np.flatnonzero(blocks._columns.files == UNKNOWN)[:1]:
        raise InputError(
            f"files cannot be kept whole, because block {nameless} does not say which file it is in"
        )
    return Blocks._of(blocks._locations, blocks._files, blocks._columns, whole_files=True)


def merged(listings: Iterable[tuple[Listing, Blocks]]) -> Blocks:
    """The blocks of several sources, in order, leaving out those whose file and offset an earlier source has."""
    distinct: dict[object, tuple[Listing, Blocks]] = {}
    for source, blocks in listings:
        distinct.setdefault(_identity(source), (source, blocks))
    sources, parts = zip(*distinct.values(), strict=True)
    if len(parts) == 1:
        only: Blocks = parts[0]
        return only

    locations, known = Numbers(), _Files()
    by_part = []
    for source, part in distinct.values():
        starts, replicas, files, offsets, lengths, held = part._columns
        location_numbers = np.array([locations[each] for each in part._locations], np.int32)
        file_numbers = np.array([*(known.number(each, source) for each in part._files), UNKNOWN], np.int32)
        by_part.append(
            (np.diff(starts), location_numbers[replicas], file_numbers[files], offsets, lengths, held)
        )
    counts, replicas, files, offsets, lengths, held = map(np.concatenate, zip(*by_part, strict=True))

    origins = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    firsts = _first_with_same(files, offsets)
    repeats = np.flatnonzero((files != UNKNOWN) & (origins != origins[firsts]))
    if len(unequal := repeats[lengths[repeats] != lengths[firsts[repeats]]]):
        block = unequal[0]
        raise InputError(
            f"{sources[origins[firsts[block]]]} and {sources[origins[block]]} disagree on the length of the "
            f"block at {offsets[block]:,} of {known.files[files[block]].path}"
        )

    kept = np.ones(len(files), bool)
    kept[repeats] = False
    if kept.sum() > MAX_BLOCKS:
        raise too_many_blocks()
    kept_replicas = np.repeat(kept, counts)
    used, renumbered = np.unique(replicas[kept_replicas], return_inverse=True)
    starts = np.concatenate([[0], np.cumsum(counts[kept])])
    columns = Columns(
        starts, renumbered.astype(np.int32), files[kept], offsets[kept], lengths[kept], held[kept_replicas]
    )
    return Blocks._of(
        map(list(locations).__getitem__, used), known.files, columns, any(part._whole_files for part in parts)
    )


class _Files:
    """Numbers the files of several sources, so that one which is named twice has one number."""

    def __init__(self) -> None:
        self.files: list[File] = []
        self._by_path: dict[str, list[tuple[int, Listing]]] = {}

    def number(self, file: File, source: Listing) -> int:
        path = os.path.realpath(file.path) if file.file_system == LOCAL else file.path
        namesakes = self._by_path.setdefault(path, [])
        for number, earlier in namesakes:
            other = self.files[number]
            is_unchanged = (other.size, other.modified) == (file.size, file.modified)
            if other.file_system is None or file.file_system is None:
                self.files[number] = other if file.file_system is None else file
                return number
            if other.file_system == file.file_system:
                if not is_unchanged:
                    raise InputError(f"{file.path} changed between the listings of {earlier} and {source}")
                return number
            if is_unchanged and LOCAL not in (other.file_system, file.file_system):
                raise InputError(
                    f"{earlier} and {source} both have a {file.path} of the same size and time, which may be "
                    "one file; name its file system in one way, or give each file system a job of its own"
                )
        namesakes.append((len(self.files), source))
        self.files.append(file)
        return len(self.files) - 1


def _has_scheme(source: object, *beginnings: str) -> bool:
    return isinstance(source, str) and source.lower().startswith(beginnings)


def _identity(source: Listing) -> object:
    """Equal for a source that is named twice, whose blocks may have no paths to tell that by."""
    if isinstance(source, Blocks):
        return id(source)
    return source if _has_scheme(source, "hdfs://", "file:/") else os.path.realpath(source)


def _first_with_same(files: NDArray[Any], offsets: NDArray[Any]) -> NDArray[Any]:
    """For each block, the first that has its file and its offset."""
    order = np.lexsort((offsets, files))  # It is stable.
    is_first = np.ones(len(order), bool)
    is_first[1:] = (np.diff(files[order]) != 0) | (np.diff(offsets[order]) != 0)
    firsts = np.empty_like(order)
    firsts[order] = order[is_first][np.cumsum(is_first) - 1]
    return firsts


def joined(blocks: Blocks, cluster: Cluster) -> Blocks:
    """The same blocks, with replicas that match no node by name tied to one by the system's resolver.

    HDFS often names a machine by its address where YARN names it by host. This takes two seconds at most and
    never raises: what it cannot join stays as it was, and a plan reports it.
    """
    found = find_nodes([names for names, _ in blocks._locations], cluster)
    if not found:
        return blocks
    locations = [
        Location((*names, found[names]) if names in found else names, rack)
        for names, rack in blocks._locations
    ]
    return Blocks._of(locations, blocks._files, blocks._columns, blocks._whole_files)
