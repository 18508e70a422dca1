"""The data that workers should be near."""

import base64
import json
import operator
import os
import zlib
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raddle._core import MAX_BLOCKS, MAX_NODES
from raddle._core import cluster as core
from raddle._core.inputs import Texts
from raddle.base.arguments import is_text
from raddle.base.errors import InputError
from raddle.base.read_only import read_only
from raddle.base.units import counted
from raddle.worker.compression import COMPRESSED, is_splittable
from raddle.worker.share import Block as Block

UNKNOWN = -1
LOCAL = "file://"


class File(NamedTuple):
    """A file that has blocks. All but the path is known only if raddle listed the file itself.

    Attributes:
        file_system: What comes before the path in its URL.
        size: In bytes.
        modified: In milliseconds since 1970.
    """

    path: str
    file_system: str | None = None
    size: int | None = None
    modified: int | None = None


class Paths(Sequence[File]):
    """Files of which only the paths are known. The core holds those end to end, since there may be millions."""

    def __init__(self, texts: Texts) -> None:
        self.texts = texts

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        return File(self.texts[index])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Paths | tuple):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


class Replica(NamedTuple):
    """Where a copy of a block is. It needs a host or an address; what is not known is empty."""

    host: str = ""
    address: str = ""
    rack: str = ""


class Location(NamedTuple):
    """A machine that stores replicas. Its first name is the one to show."""

    names: tuple[str, ...]
    rack: str


class Columns(NamedTuple):
    """Block b is on the locations ``replicas[starts[b]:starts[b + 1]]``.

    ``held`` is by replica: the bytes that a part of an erasure-coded block has, or UNKNOWN for a whole copy. The
    rest are by block.
    """

    starts: NDArray[np.int64]
    replicas: NDArray[np.int32]
    files: NDArray[np.int32]
    offsets: NDArray[np.int64]
    lengths: NDArray[np.int64]
    held: NDArray[np.int64]


_STORED_AS = {
    "starts": "<i8",
    "replicas": "<i4",
    "files": "<i4",
    "offsets": "<i8",
    "lengths": "<i8",
    "held": "<i8",
}


@read_only
class Blocks:
    """An immutable list of `Block`, held in arrays: ``Blocks([["n1", "n2"], ["n2", "n3"]])``."""

    def __init__(self, hosts: Iterable[Iterable[str]]) -> None:
        if isinstance(hosts, str | bytes | Mapping) or not isinstance(hosts, Iterable):
            raise InputError(
                f'blocks are a list of host lists, such as [["n1", "n2"], ["n3"]]; got {hosts!r:.80}'
            )
        names, starts, replicas = core.compress_host_lists(hosts, MAX_BLOCKS + 1, _not_a_host_list)
        if len(starts) > MAX_BLOCKS + 1:
            raise too_many_blocks()
        self._fill_bare(names, starts, replicas)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Blocks":
        """Read the output of ``hdfs fsck -files -blocks -locations``, a WebHDFS reply or a CSV file."""
        from raddle.inputs.readers import read_blocks

        return read_blocks(path)

    @classmethod
    def from_arrays(cls, hosts: Iterable[str], starts: ArrayLike, replicas: ArrayLike) -> Self:
        """Build from compressed rows: block b is on ``hosts[r] for r in replicas[starts[b]:starts[b+1]]``."""
        if isinstance(hosts, str):
            raise InputError(f"hosts must be a list of names, got the string {hosts!r:.80}")
        blocks = cls.__new__(cls)
        blocks._fill_bare(hosts, _integers(starts, "starts", "i8"), _integers(replicas, "replicas", "i4"))
        return blocks

    @property
    def hosts(self) -> tuple[str, ...]:
        """The hosts that hold replicas, each once."""
        return tuple(dict.fromkeys(location.names[0] for location in self._locations))

    @property
    def total_bytes(self) -> int | None:
        """The length of all the blocks, or None unless every one's is known."""
        return int(self._columns.lengths.sum()) if self._has_lengths else None

    def to_json(self, indexes: Iterable[int]) -> bytes:
        """Those blocks as the JSON list that a worker finds at ``RADDLE_BLOCKS``."""
        rows = [{key: getattr(block, key) for key in Block.__slots__} for block in map(self._block, indexes)]
        return json.dumps(rows, separators=(",", ":")).encode()

    def to_dict(self) -> dict[str, Any]:
        """Everything, compactly, as data that `json.dumps` takes and `from_dict` reads back equal."""
        columns = {
            name: base64.b64encode(zlib.compress(column.astype(_STORED_AS[name]).tobytes(), 1)).decode()
            for name, column in self._columns._asdict().items()
            if name != "held" or _any_known(column)
        }
        locations = [{"names": list(names), "rack": rack} for names, rack in self._locations]
        paths = [file.path if file.file_system is None else list(file) for file in self._files]
        whole = {"whole_files": True} if self._whole_files else {}
        return {"locations": locations, "paths": paths, **whole, **columns}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Read back what `to_dict` gave."""
        try:
            locations = [Location(tuple(each["names"]), each["rack"]) for each in stored["locations"]]
            columns: dict[str, Any] = {
                name: np.frombuffer(zlib.decompress(base64.b64decode(stored[name])), kind)
                for name, kind in _STORED_AS.items()
                if name != "held" or name in stored
            }
            columns.setdefault("held", unknown(len(columns["replicas"])))
            files = [File(each) if isinstance(each, str) else File(*each) for each in stored["paths"]]
            return cls._of(locations, files, Columns(**columns), bool(stored.get("whole_files")))
        except (LookupError, TypeError, ValueError, zlib.error) as error:
            raise InputError(f"the stored blocks are damaged: {error!r}") from error

    @classmethod
    def _of(
        cls, locations: Iterable[Location], files: Iterable[File], columns: Columns, whole_files: bool = False
    ) -> Self:
        blocks = cls.__new__(cls)
        blocks._fill(locations, files, columns, whole_files)
        return blocks

    def _fill(
        self,
        locations: Iterable[Location],
        files: Iterable[File],
        columns: Columns,
        whole_files: bool = False,
    ) -> None:
        self._locations, self._columns, self._whole_files = tuple(locations), columns, whole_files
        self._files = files if isinstance(files, Paths) else tuple(files)
        starts, replicas, numbers, _, lengths, held = columns
        self._has_lengths = len(lengths) > 0 and lengths[0] != UNKNOWN and bool(lengths.min() != UNKNOWN)
        has_parts = self._has_lengths and _any_known(held)
        is_whole = np.append(_are_compressed(self._files) | whole_files, False)
        self._core = core.Blocks(
            [core.Location(list(names), rack) for names, rack in self._locations],
            starts,
            replicas,
            lengths if self._has_lengths else lengths[:0],
            np.where(held == UNKNOWN, np.repeat(lengths, np.diff(starts)), held) if has_parts else held[:0],
            np.where(is_whole[numbers], numbers, UNKNOWN) if is_whole.any() else numbers[:0],
        )

    def _fill_bare(self, hosts: Iterable[str], starts: NDArray[Any], replicas: NDArray[Any]) -> None:
        """Fill with blocks of which only the hosts are known. The constant columns take no memory."""
        count = max(len(starts) - 1, 0)
        files = np.broadcast_to(np.int32(UNKNOWN), count)
        offsets, lengths = np.broadcast_to(np.int64(0), count), unknown(count)
        locations = [_located(Replica(host)) for host in hosts]
        self._fill(locations, (), Columns(starts, replicas, files, offsets, lengths, unknown(len(replicas))))

    def _block(self, index: int) -> Block:
        index = range(len(self))[index]
        starts, replicas, files, offsets, lengths, _ = self._columns
        on = replicas[starts.item(index) : starts.item(index + 1)].tolist()
        file, length = files.item(index), lengths.item(index)
        path, file_system, size, modified = (None,) * 4 if file == UNKNOWN else self._files[file]
        return Block(
            index,
            path,
            offsets.item(index),
            None if length == UNKNOWN else length,
            tuple({self._locations[location].names[0]: None for location in on}),
            file_system and f"{file_system}{path}",
            size,
            modified,
        )

    def __len__(self) -> int:
        return len(self._columns.files)

    @overload
    def __getitem__(self, index: int) -> Block: ...
    @overload
    def __getitem__(self, index: slice) -> list[Block]: ...
    def __getitem__(self, index: int | slice) -> Block | list[Block]:
        if isinstance(index, slice):
            return list(map(self._block, range(len(self))[index]))
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no block {index} among {len(self)}")
        return self._block(index)

    def __iter__(self) -> Iterator[Block]:
        return map(self._block, range(len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Blocks):
            return NotImplemented
        same_names = (self._locations, self._files) == (other._locations, other._files)
        pairs: Iterable[tuple[Any, Any]] = zip(self._columns, other._columns, strict=True)
        return (
            same_names
            and self._whole_files == other._whole_files
            and all(np.array_equal(ours, theirs) for ours, theirs in pairs)
        )

    def __hash__(self) -> int:
        return hash((len(self), self._locations))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._locations, self._files, self._columns, self._whole_files)

    def __repr__(self) -> str:
        return f"<Blocks: {len(self):,} on {counted(len(self.hosts), 'host')}>"


class BlocksBuilder:
    """Collects blocks one at a time, for readers that know files, addresses and racks."""

    def __init__(self) -> None:
        self._locations, self._paths = Locations(), Numbers()
        self._starts, self._replicas = array("q", [0]), array("i")
        self._files, self._offsets, self._lengths = array("i"), array("q"), array("q")
        self._parts, self._held = array("q"), array("q")  # Replicas that are only parts, and their bytes.

    def add(
        self,
        replicas: Iterable[Replica],
        *,
        path: str | File | None = None,
        offset: int = 0,
        length: int | None = None,
        held: Sequence[int] = (),
    ) -> None:
        """Add the next block. One that is missing has no replicas.

        If it is erasure-coded, `held` says how many of its bytes each of them has.
        """
        if len(self._files) == MAX_BLOCKS:
            raise too_many_blocks()
        if not (0 <= offset < 2**63 and 0 <= (length or 0) < 2**63):
            raise InputError(f"offset and length must be from 0 to 2**63, got {offset} and {length}")
        self._replicas.extend(map(self._locations.__getitem__, replicas))
        if held:
            self._parts.extend(range(self._starts[-1], len(self._replicas)))
            self._held.extend(held)
        self._starts.append(len(self._replicas))
        self._files.append(UNKNOWN if path is None else self._paths[path])
        self._offsets.append(offset)
        self._lengths.append(UNKNOWN if length is None else length)

    def build(self) -> Blocks:
        """The blocks added so far."""
        held = unknown(len(self._replicas))
        if self._parts:
            held = held.copy()
            held[np.array(self._parts)] = self._held
        columns = self._starts, self._replicas, self._files, self._offsets, self._lengths
        files = [File(each) if isinstance(each, str) else each for each in self._paths]
        return Blocks._of(self._locations.described(), files, Columns._make([*map(np.array, columns), held]))

    def __len__(self) -> int:
        return len(self._files)


Listing = Blocks | str | os.PathLike[str]
Near = Listing | Iterable[Listing] | Iterable[Iterable[str]]


class Numbers(dict[Any, int]):
    """Numbers its keys in the order in which they are first looked up."""

    def __missing__(self, key: object) -> int:
        self[key] = number = len(self)
        return number


class Locations(Numbers):
    """Numbers replicas' locations, up to the limit."""

    def __missing__(self, key: object) -> int:
        if len(self) == MAX_NODES:
            raise InputError(f"the replicas are on more nodes than the limit of {MAX_NODES:,}")
        return super().__missing__(key)

    def described(self) -> Iterator[Location]:
        """Them all, by number."""
        return map(_located, self)


def unknown(count: int) -> NDArray[np.int64]:
    """A column of UNKNOWN, which takes no memory."""
    return np.broadcast_to(np.int64(UNKNOWN), count)


def _any_known(column: NDArray[np.int64]) -> bool:
    is_constant = column.strides == (0,)
    return bool((column[:1] if is_constant else column).max(initial=UNKNOWN) != UNKNOWN)


def _are_compressed(files: Sequence[File]) -> NDArray[np.bool_]:
    if isinstance(files, Paths):
        return files.texts.end_with(COMPRESSED)
    return np.array([not is_splittable(file.path) for file in files], bool)


def _not_a_host_list(index: int, block: object) -> str:
    return f'block {index} must be a list of hosts, such as ["n1"]; got {block!r:.80}'


def _located(replica: Replica) -> Location:
    host, address, rack = replica
    are_text = is_text(host) and is_text(address)
    first, second = (host.strip(), address.strip()) if are_text else ("", "")
    if not first and not second:
        raise InputError(f"a replica's host must be a name or an address, got {host!r:.80}")
    if not is_text(rack):
        raise InputError(f"a replica's rack must be a name, got {rack!r:.80}")
    return Location((first, second) if first and second and first != second else (first or second,), rack)


def _integers(values: ArrayLike, name: str, kind: str) -> NDArray[Any]:
    given = np.asarray(values)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a flat array of integers, got {given.dtype} of shape {given.shape}")
    if given.size and not 0 <= given.min() <= given.max() <= np.iinfo(kind).max:
        raise InputError(f"{name} are out of range: they go from {given.min()} to {given.max()}")
    return given.astype(kind)


def too_many_blocks() -> InputError:
    """The error for passing the limit."""
    return InputError(f"there are more blocks than the limit of {MAX_BLOCKS:,}")
