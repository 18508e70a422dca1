"""The lines of a worker's share. A line belongs to the block that holds its first byte."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, starmap

from raddle.worker.compression import contents, is_splittable
from raddle.worker.errors import WorkerError
from raddle.worker.files import CHUNK_BYTES, Source, opened
from raddle.worker.share import Block, Ranges, by_file

_LINE_END = re.compile(rb"\r\n?|\n")
_SEARCH_BYTES = 2**16
_SPLIT_BYTES = (
    2**16
)  # Their lines stay in the cache, and malloc keeps such buffers instead of unmapping them.
_LONG_LINE = 500
_TAR_MARKS = b"ustar\x0000", b"ustar  \x00"  # POSIX's and GNU's.


def lines(
    blocks: Iterable[Block] | None = None,
    *,
    skip_header: bool = False,
    encoding: str = "utf-8",
    errors: str = "strict",
) -> Iterator[str]:
    r"""This worker's lines of text, without their ends. Over all workers, each line comes exactly once.

    A line ends with ``\n``, ``\r\n``, ``\r`` or its file. Compressed files are unpacked as they are read.

    Args:
        blocks: A part of the share, to tell one file's lines from another's. By default, all of it.
        skip_header: Leave out the first line of each file.
        encoding: As for `open`. A byte order mark is left out.
        errors: As for `open`.
    """
    codecs.lookup_error(errors)
    # A file in which a line's end is not one byte cannot be entered in the middle.
    can_enter = b"\r\n".decode(encoding, "replace") == "\r\n"

    def line_lists(url: str, listed: Block, ranges: Ranges) -> Iterator[list[str]]:
        if not (can_enter and is_splittable(url)):
            ranges = [(0, float("inf"))] if ranges[0][0] == 0 else []
        if not ranges:
            return
        with opened(url, listed) as source:
            try:
                for is_start, chunks in _runs(url, source, ranges):
                    decoder = codecs.getincrementaldecoder(encoding)(errors)
                    lists = _split(
                        _unless_tar(url, chunks) if is_start else chunks, decoder, is_start=is_start
                    )
                    if is_start and skip_header:
                        yield next(lists, [])[1:]
                    yield from lists
            except UnicodeError as error:
                raise WorkerError(
                    f"{url} is not {encoding} text ({error}); give lines() its encoding=, or errors='replace'"
                ) from None

    return chain.from_iterable(chain.from_iterable(starmap(line_lists, by_file(blocks))))


def _runs(url: str, source: Source, ranges: Ranges) -> Iterator[tuple[bool, Iterator[bytes]]]:
    """Runs of whole lines, in chunks, and whether each begins a file."""
    if not is_splittable(url):
        yield from ((True, chunks) for chunks in contents(url, source))
        return
    if source.at(0, 4) == b"PAR1" == source.at(max(source.size - 4, 0), 4) and b"\0" in source.at(4, 64):
        raise WorkerError(f"{url} is a Parquet file: read it with batches()")
    step = _SPLIT_BYTES if url.startswith("file:") else CHUNK_BYTES  # A remote read has a cost of its own.
    for begin, end in ranges:
        end = int(min(end, source.size))
        if (first := _line_start(source, begin, end)) < end:
            yield first == 0, _between(source, first, _line_start(source, end, source.size), step)


def _unless_tar(url: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A tar archive's headers are valid text, and would come as parts of lines."""
    first = next(chunks, b"")
    if first[257:265] in _TAR_MARKS:
        raise WorkerError(f"{url} is a tar archive: unpack it, or put its files in a .zip")
    return chain([first], chunks)


def _line_start(source: Source, offset: int, limit: int) -> int:
    """Where the first line begins at or after `offset`. If none does before `limit`, that or more."""
    if offset in (0, source.size):
        return offset
    for position in range(offset - 1, limit, _SEARCH_BYTES):
        found = _LINE_END.search(source.at(position, _SEARCH_BYTES + 1))
        if found and found.start() < _SEARCH_BYTES:  # The last byte only completes a \r\n.
            return position + found.end()
    return limit


def _between(source: Source, begin: int, end: int, step: int) -> Iterator[bytes]:
    return (source.at(at, min(step, end - at)) for at in range(begin, end, step))


def _split(
    chunks: Iterable[bytes], decoder: codecs.IncrementalDecoder, *, is_start: bool
) -> Iterator[list[str]]:
    """Lists of lines, none of them empty. Splitting many at once is what makes this as fast as a plain loop."""
    decode = io.IncrementalNewlineDecoder(decoder, translate=True).decode
    pieces = (chunk[at : at + _SPLIT_BYTES] for chunk in chunks for at in range(0, len(chunk), _SPLIT_BYTES))
    unfinished: list[str] = []
    are_long = False
    for piece in chain(pieces, [b""]):
        text = decode(piece, final=not piece)
        if is_start and text:
            text, is_start = text.removeprefix("\ufeff"), False
        found = _split_long(text) if are_long else text.split("\n")
        are_long = len(text) > _LONG_LINE * len(found)
        rest = found.pop()
        if found:
            found[0] = "".join([*unfinished, found[0]])
            unfinished.clear()
            yield found
        unfinished.append(rest)
        del found, text  # The next lines reuse their memory while it is in the cache.
    if last := "".join(unfinished):
        yield [last]


def _split_long(text: str) -> list[str]:
    """As `str.split`, which looks at one character at a time, and so is slower where lines are long."""
    found, begin = [], 0
    while (end := text.find("\n", begin)) >= 0:
        found.append(text[begin:end])
        begin = end + 1
    found.append(text[begin:])
    return found
