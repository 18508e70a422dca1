"""The output of ``hdfs fsck PATH -files -blocks`` with ``-locations``, ``-racks`` or ``-replicaDetails``."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from raddle._core import MAX_BLOCKS
from raddle.base.errors import InputError
from raddle.hadoop.striping import Striping
from raddle.inputs.fields import replica_at
from raddle.inputs.source import Source
from raddle.model.blocks import Blocks, BlocksBuilder, Replica

logger = logging.getLogger(__name__)

_COMMAND = "hdfs fsck PATH -files -blocks -locations -racks"
_LONGEST_RECORD = 2**16

_SIGNS = re.compile(
    r"^[ \t]*(FSCK started|Connecting to namenode|Status:\s+(HEALTHY|CORRUPT)|Fsck on path|Path '.*' does)"
    r"|\d\s+block\(s\)|blk_[-\d_]{1,50}\s+len=|\s<dir>$",
    re.MULTILINE,
)
_BLOCK = re.compile(
    r"(\d{1,10})\.\s+\S*blk_[-\d_]+(?:\{[^}]*\})?\s+len=(\d{1,19})\s+(MISSING!)?[^[]*(?:\[(.*)\])?"
)
_BLOCK_START = re.compile(r"\d+\.(\s+(BP-|blk_)|\s*$)")
_FILE = re.compile(
    r"\.*(/.*?)\s{1,9}\d{1,19}\s+bytes,\s+(?:(?:replicated:\s+\S+|erasure-coded:\s+policy=(\S+),)\s+)?(\d{1,10})\s+block\(s\)"
)
_REPLICA = re.compile(r"(?:DatanodeInfoWithStorage\[([^,]+),[^]]*\]|([^(]+))((?:\([^)]*\))*)")
_NEXT_REPLICA = re.compile(r",\s+")
_PART = re.compile(r"blk_(-\d{1,19}):")
_PARTS_IN_GROUP = 16  # A part's id is its group's, which is a multiple of this, plus its number.
_STARTED = re.compile(r"FSCK started .*? for path (.*) at ")
_ENDED = re.compile(r"\.*(Status:|FSCK ended|The filesystem under path)")
_TOTAL = re.compile(r"Total (?:blocks|block groups) \(validated\):\s*(\d{1,19})")
_OPEN_FILES = re.compile(r"Files currently being written: (\d+)")
_FAILED = re.compile(r"Fsck on path '.*' FAILED")
_FAILED_WITH_REASON = re.compile(r"Path '.*' does not exist|Exception in thread |fsck: ")


def wrote(text: str) -> bool:
    """Whether `text` looks like the start of fsck's output."""
    return _SIGNS.search(text) is not None


def read(source: Source) -> Blocks:
    """The blocks of every file listed. The output of several runs may follow one another."""
    source.refuse_past(MAX_BLOCKS, "blocks", b" len=")
    report = _Report(source.name)
    number = None
    for number, record in _records(source):
        try:
            report.take(record)
        except InputError as error:
            raise source.error(error, number) from None
    try:
        return report.finish()
    except InputError as error:
        raise source.error(error, number) from None


def _records(source: Source) -> Iterator[tuple[int, str]]:
    """Lines that are not blank, by number, with a list of replicas that was wrapped put back on its line."""
    first, record, unclosed = 0, "", False
    for number, line in enumerate(map(str.strip, source.lines()), 1):
        if not line:
            source.check_gap(first, number)
            continue
        if unclosed and len(record) < _LONGEST_RECORD and not _BLOCK_START.match(line):
            record += f" {line}" if record.endswith(",") else line
        elif line[0] == "[" and _BLOCK_START.match(record) and "[" not in record:
            record += f" {line}"
        else:
            if record:
                yield first, record
            first, record = number, line
        unclosed = record[0].isdigit() and record.count("[") > record.count("]")
    if record:
        yield first, record


@dataclass
class _File:
    path: str | None
    declared: int | None
    repeated: bool = False
    striping: Striping | None = None
    seen: int = 0
    offset: int = 0


class _Report:
    """Takes fsck's lines in order, and checks that nothing which they announce is absent."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._builder = BlocksBuilder()
        self._file = _File(None, None)
        self._paths: set[str] = set()
        self._awaited_run: str | None = None  # The path of a run that has begun and not ended.
        self._has_ended = False
        self._previous = ""

    def take(self, line: str) -> None:
        if block := _BLOCK.match(line):
            self._take_block(block)
        elif file := _FILE.match(line):
            self._end_file()
            striping = Striping.named(file[2]) if file[2] else None
            self._file = _File(file[1], int(file[3]), file[1] in self._paths, striping)
            self._paths.add(file[1])
        elif _BLOCK_START.match(line) or (" len=" in line and "blk_" in line):
            raise InputError(f"this block's line is cut short or damaged: {line!r:.120}")
        else:
            self._take_remark(line)
        self._previous = line

    def finish(self) -> Blocks:
        self._end_run()
        if not self._has_ended and not self._paths and not self._builder:
            raise InputError(
                f"fsck failed or was cut short: it lists no files, and ends {self._previous!r:.300}"
            )
        return self._builder.build()

    def _take_block(self, block: re.Match[str]) -> None:
        number, length, missing, listing = int(block[1]), int(block[2]), block[3], block[4]
        file = self._file
        if file.declared is None:  # Block lines alone, as grep leaves them.
            file.offset = file.offset if number else 0
        elif number != file.seen or number >= file.declared:
            raise InputError(
                f"block {number} is out of turn: {file.path} has {file.declared}, and {file.seen} came before"
            )
        if block.string.count("[") != block.string.count("]"):
            raise InputError("the list of replicas is cut short")
        if listing is None and not missing:
            raise InputError(f"this block has no locations; they come from: {_COMMAND}")
        if not file.repeated:
            replicas, held = _replicas(listing, file.striping, length)
            self._builder.add(replicas, path=file.path, offset=file.offset, length=length, held=held)
        file.seen += 1
        file.offset += length

    def _take_remark(self, line: str) -> None:
        if _FAILED.match(line):
            raise InputError(f"fsck failed: {self._previous:.300} ({line:.300})")
        if _FAILED_WITH_REASON.match(line):
            raise InputError(f"fsck failed: {line:.300}")
        if started := _STARTED.match(line):
            self._end_run()
            self._awaited_run = started[1]
        elif _ENDED.match(line):
            # A run that failed says so after its end, and that is the better message.
            if not line.startswith("FSCK"):
                self._end_file()
            self._awaited_run, self._has_ended = None, True
        elif (total := _TOTAL.match(line)) and int(total[1]) and not self._builder:
            raise InputError(f"fsck counted {total[1]} blocks but lists none; they come from: {_COMMAND}")
        elif open_files := _OPEN_FILES.search(line):
            logger.warning(
                "%s: fsck left out %s files that were being written; -openforwrite lists them",
                self._name,
                open_files[1],
            )

    def _end_file(self) -> None:
        file, self._file = self._file, _File(None, None)
        if file.declared and not file.seen and not self._builder:
            raise InputError(f"the blocks of {file.path} are not listed; they come from: {_COMMAND}")
        if file.declared and file.seen < file.declared:
            raise InputError(
                f"the output is cut short: {file.path} has {file.declared} blocks, and {file.seen} are listed"
            )

    def _end_run(self) -> None:
        self._end_file()
        if self._awaited_run is not None and self._awaited_run not in self._paths:
            raise InputError(
                f"the output is cut short: the report on {self._awaited_run} has no 'Status:' line, so files "
                "may be absent. To use this part, delete its 'FSCK started' line"
            )


def _replicas(
    listing: str | None, striping: Striping | None, length: int
) -> tuple[Iterable[Replica], list[int]]:
    """The replicas that can be read and, of an erasure-coded group, the bytes that each has."""
    if not listing:
        return (), []
    if striping is None:
        return filter(None, map(_replica, _NEXT_REPLICA.split(_PART.sub("", listing)))), []
    replicas, held = [], []
    # The parts of a group that is still being written have no ids, and come in order.
    for position, entry in enumerate(_NEXT_REPLICA.split(listing)):
        if replica := _replica(_PART.sub("", entry)):
            part = _PART.search(entry)
            replicas.append(replica)
            held.append(striping.bytes_in(int(part[1]) % _PARTS_IN_GROUP if part else position, length))
    return replicas, held


@lru_cache(maxsize=2**17)
def _replica(entry: str) -> Replica | None:
    """None for a replica that cannot be read from."""
    match = _REPLICA.fullmatch(entry.strip())
    if match is None:
        raise InputError(f"{entry!r:.120} is not a replica's location")
    unreadable = "(CORRUPT)" in match[3] or "(IN MAINTENANCE)" in match[3]
    return None if unreadable else replica_at(match[1] or match[2])
