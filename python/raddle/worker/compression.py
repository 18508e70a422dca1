"""Compressed files. As in Hadoop, the end of a file's name tells its codec."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from raddle.worker.errors import needed
from raddle.worker.files import CHUNK_BYTES, Source

_LZ4_FRAME = b"\x04\x22\x4d\x18"
_LZ4_OPTIONS = b"\x60\x70\x73"  # Independent blocks of up to 4 MiB, and the checksum of those options.
_LARGEST_HADOOP_CHUNK = 2**26  # Its codecs write 256 KiB by default.


def is_splittable(path: str) -> bool:
    """Whether reading can begin in the middle of the file."""
    return not path.lower().endswith(COMPRESSED)


def contents(path: str, source: Source) -> Iterator[Iterator[bytes]]:
    """The plain bytes of a compressed file, in chunks; for a zip archive, those of each file in it."""
    suffix = "." + path.lower().rpartition(".")[2]
    with io.BufferedReader(source, CHUNK_BYTES) as file:
        if suffix != ".zip":
            yield _CODECS[suffix](file)
            return
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                *folders, name = member.filename.split("/")
                if name and not name.startswith(("_", ".")) and "__MACOSX" not in folders:
                    yield _chunks(archive.open(member))


def _chunks(file: Any) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")


def _by_arrow(codec: str, file: IO[bytes]) -> Iterator[bytes]:
    return _chunks(needed("pyarrow", f"reading {codec}").CompressedInputStream(file, codec))


def _from_streams(new_stream: Callable[[], Any], file: IO[bytes]) -> Iterator[bytes]:
    """Python's own readers take padding, or a later stream that is damaged, for the end of the file."""
    stream = new_stream()
    for data in _chunks(file):
        while data or not (stream.eof or stream.needs_input):
            if stream.eof:
                if not (data := data.lstrip(b"\0")):
                    break
                stream = new_stream()
            yield stream.decompress(data, CHUNK_BYTES)
            data = stream.unused_data
    if not stream.eof:
        raise EOFError("its compressed data ends early")


def _from_zlib(file: IO[bytes]) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    for data in _chunks(file):
        while data:
            if stream.eof:
                stream = zlib.decompressobj()
            yield stream.decompress(data, CHUNK_BYTES)
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
    if not stream.eof:
        raise EOFError("its compressed data ends early")


def _from_lz4(file: IO[bytes]) -> Iterator[bytes]:
    """The lz4 tool writes frames, and Hadoop writes bare blocks, each of which is read as a frame here."""

    def plain(block: bytes) -> bytes:
        frame = _LZ4_FRAME + _LZ4_OPTIONS + len(block).to_bytes(4, "little") + block + bytes(4)
        return b"".join(_by_arrow("lz4", io.BytesIO(frame)))

    is_framed = file.read(4) == _LZ4_FRAME
    file.seek(0)
    return _by_arrow("lz4", file) if is_framed else _from_hadoop_blocks(plain, file)


def _from_snappy(file: IO[bytes]) -> Iterator[bytes]:
    def plain(block: bytes) -> bytes:
        size = 0
        for place, byte in enumerate(block[:4]):  # It begins with its plain size, 7 bits to a byte.
            size |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                break
        return bytes(needed("pyarrow", "reading snappy").decompress(block, size, "snappy"))

    return _from_hadoop_blocks(plain, file)


def _from_hadoop_blocks(plain: Callable[[bytes], bytes], file: IO[bytes]) -> Iterator[bytes]:
    """Each block is its plain size, and then chunks, each after its compressed size."""

    def take(count: int) -> bytes:
        if count > _LARGEST_HADOOP_CHUNK or len(data := file.read(count)) < count:
            raise EOFError("it ends early, or is not in the format that Hadoop gives that name")
        return data

    while first := file.read(1):
        left = int.from_bytes(first + take(3))
        while left:
            yield (chunk := plain(take(int.from_bytes(take(4)))))
            left -= len(chunk)


_CODECS: dict[str, Callable[[IO[bytes]], Iterator[bytes]]] = {
    ".gz": lambda file: _chunks(gzip.GzipFile(fileobj=file)),
    ".bz2": partial(_from_streams, bz2.BZ2Decompressor),
    ".xz": partial(_from_streams, lzma.LZMADecompressor),
    ".zst": partial(_by_arrow, "zstd"),
    ".deflate": _from_zlib,
    ".lz4": _from_lz4,
    ".snappy": _from_snappy,
}
COMPRESSED = (*_CODECS, ".zip")
"""Such a file can be read only from its start, so all its blocks go to one worker."""
