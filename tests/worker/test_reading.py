"""Over all workers, each line and row of a job's files comes exactly once."""

import bz2
import gzip
import io
import lzma
import os
import random
import re
import tarfile
import tracemalloc
import zipfile
import zlib
from collections import Counter

import pytest

from raddle import worker
from raddle.inputs.local_files import locate_local
from raddle.worker import Block, WorkerError


def arrow():
    return pytest.importorskip("pyarrow")


def in_two(compress):
    """As `cat` makes of two compressed files."""
    return lambda data: compress(data[: len(data) // 2]) + compress(data[len(data) // 2 :])


def as_hadoop(codec):
    """Blocks of 50 bytes, each in chunks of 20."""

    def block(data):
        chunks = (arrow().compress(data[at : at + 20], codec, asbytes=True) for at in range(0, len(data), 20))
        return len(data).to_bytes(4) + b"".join(len(chunk).to_bytes(4) + chunk for chunk in chunks)

    return lambda data: b"".join(block(data[at : at + 50]) for at in range(0, len(data), 50)) + bytes(4)


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/logs/._a.txt", b"\xff")
        archive.writestr("logs/", b"")
        archive.writestr("logs/a.txt", data)
    return file.getvalue()


CODECS = {
    ".gz": in_two(gzip.compress),
    ".BZ2": in_two(bz2.compress),
    ".xz": in_two(lzma.compress),
    ".deflate": in_two(zlib.compress),
    ".zip": zipped,
    ".zst": in_two(lambda data: arrow().compress(data, "zstd", asbytes=True)),
    ".lz4": in_two(lambda data: arrow().compress(data, "lz4", asbytes=True)),
    ".hadoop.lz4": as_hadoop("lz4_raw"),
    ".snappy": as_hadoop("snappy"),
}


@pytest.fixture
def shares(tmp_path, tmp_path_factory, monkeypatch):
    """Deals the blocks of the test's folder to workers at random, and becomes each in turn."""
    listing = tmp_path_factory.mktemp("worker") / "blocks.json"
    monkeypatch.setenv("RADDLE_BLOCKS", str(listing))

    def each(block_bytes, workers=3, chance=None):
        blocks, chance = locate_local(f"file://{tmp_path}", block_bytes), chance or random.Random(1)
        owners = [chance.randrange(workers) for _ in blocks]
        for index in range(workers):
            listing.write_bytes(blocks.to_json(n for n, owner in enumerate(owners) if owner == index))
            yield index

    return each


def whole(path):
    return list(locate_local(f"file://{path}"))


def random_text(chance):
    ends = chance.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])
    lengths = (chance.choice([0, 0, 1, 3, 10, 200]) for _ in range(chance.randrange(25)))
    text = "".join(
        "".join(chance.choices("ab é€😀\x0b\x85\u2028", k=n)) + chance.choice(ends) for n in lengths
    )
    return text + chance.choice(["", "last é"])


@pytest.mark.parametrize("codecs", [{}, CODECS], ids=["plain", "compressed"])
def test_random_files_cut_at_random_sizes_give_each_line_once(tmp_path, shares, monkeypatch, codecs):
    for seed in range(60):
        chance = random.Random(seed)
        for name in "CHUNK_BYTES", "_SEARCH_BYTES", "_SPLIT_BYTES", "_LONG_LINE":
            monkeypatch.setattr(f"raddle.worker.text.{name}", chance.choice([1, 2, 7, 4096]))
        skip_header, encoding = chance.random() < 0.5, chance.choice(["utf-8"] * 4 + ["gb18030", "utf-16"])
        expected = Counter()
        for old in tmp_path.iterdir():
            old.unlink()
        for number in range(3):
            text, suffix = random_text(chance), chance.choice([*codecs, ".txt"])
            data = (chance.choice(["", "\ufeff"]) * (encoding == "utf-8") + text).encode(encoding)
            (tmp_path / f"{number} ?#%20{suffix}").write_bytes(codecs.get(suffix, bytes)(data))
            expected.update([line.rstrip("\n") for line in io.StringIO(text, newline=None)][skip_header:])
        found = Counter()
        for _ in shares(chance.choice([1, 2, 3, 5, 17, 100, 10_000]), chance.randint(1, 5), chance):
            found.update(worker.lines(skip_header=skip_header, encoding=encoding))
        assert found == expected, f"seed {seed}"


def test_random_tables_cut_at_random_sizes_give_each_row_once(tmp_path, shares):
    parquet = pytest.importorskip("pyarrow.parquet")
    for seed in range(20):
        chance, expected = random.Random(seed), []
        for number in range(2):
            ids = [f"{number}-{row}" for row in range(chance.choice([0, 1, 30, 300]))]
            expected += ids
            parquet.write_table(
                arrow().table({"pad": [[1.5] * chance.randrange(9) for _ in ids], "id": ids}),
                tmp_path / f"{number}.snappy.parquet",
                row_group_size=chance.choice([3, 20, 1000]),
                use_dictionary=chance.random() < 0.5,
            )
        found = []
        for _ in shares(chance.choice([7, 100, 1000, 10**6]), chance.randint(1, 5), chance):
            for batch in worker.batches(columns=chance.choice([None, ["id"]]), rows=16):
                assert batch.num_rows <= 16
                found += batch["id"].to_pylist()
        assert sorted(found) == sorted(expected), f"seed {seed}"


def test_blocks_read_one_at_a_time_give_a_file_in_order(tmp_path, shares):
    (tmp_path / "a").write_bytes(b"one\r\ntwo\n\nthree")
    for _ in shares(4, workers=1):
        assert [list(worker.lines([block])) for block in worker.blocks()] == [
            ["one"],
            ["two"],
            ["", "three"],
            [],
        ]


def test_each_file_in_a_zip_archive_has_its_own_header_and_last_line(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("1.csv", "name\nann")
        archive.writestr("2.csv", "name\nbob\n")
    assert list(worker.lines(whole(tmp_path), skip_header=True)) == ["ann", "bob"]


@pytest.mark.parametrize("suffix", [".txt", ".gz", ".deflate", ".zip"])
def test_memory_does_not_grow_with_the_file(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(CODECS.get(suffix, bytes)((b"x" * 1023 + b"\n") * 2**15))
    blocks = whole(tmp_path)
    tracemalloc.start()
    try:
        assert sum(1 for _ in worker.lines(blocks)) == 2**15
        assert tracemalloc.get_traced_memory()[1] < 12 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", CODECS)
def test_a_compressed_file_that_is_cut_short_is_an_error(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_bytes(CODECS[suffix](b"line\n" * 99)[:-9])
    with pytest.raises(WorkerError, match=re.escape(f"cannot read file://{path}")):
        list(worker.lines(whole(path)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: path.write_text("a\n"), "has changed since it was listed: it had 4 bytes, and has 2"),
        (lambda path: path.write_text("c\nd\n"), "has changed since it was listed: it has been written to"),
        (lambda path: path.unlink(), "has gone since it was listed"),
    ],
)
@pytest.mark.parametrize("is_reading", [False, True])
def test_a_file_that_has_changed_since_it_was_listed_is_an_error(tmp_path, change, message, is_reading):
    (path := tmp_path / "a").write_text("a\nb\n")
    os.utime(path, (0, 0))
    lines = worker.lines(whole(path))
    if is_reading:
        next(lines)
    change(path)
    with pytest.raises(WorkerError, match=message):
        list(lines)


def test_bytes_that_are_not_text_name_their_file_and_the_way_out(tmp_path):
    (tmp_path / "a").write_bytes(b"caf\xe9")
    with pytest.raises(WorkerError, match=r"/a is not utf-8 text .* encoding="):
        list(worker.lines(whole(tmp_path)))
    assert list(worker.lines(whole(tmp_path), encoding="latin-1")) == ["café"]
    assert list(worker.lines(whole(tmp_path), errors="replace")) == ["caf\ufffd"]


def test_the_wrong_reader_or_column_is_an_error(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    parquet.write_table(arrow().table({"id": [1], "at": [{"x": 2}]}), tmp_path / "table")
    (tmp_path / "text").write_text("not a table")
    assert next(worker.batches(whole(tmp_path / "table"), columns=["at.x"])).to_pylist() == [{"at": {"x": 2}}]
    with pytest.raises(WorkerError, match="has no column 'i'; it has id, at"):
        list(worker.batches(whole(tmp_path / "table"), columns=["i"]))
    with pytest.raises(WorkerError, match="is a Parquet file: read it with batches"):
        list(worker.lines(whole(tmp_path / "table")))
    with pytest.raises(WorkerError, match=r"cannot read \S+/text: Parquet magic bytes"):
        list(worker.batches(whole(tmp_path / "text")))


def test_a_listed_path_may_be_a_url_that_fsspec_knows():
    with pytest.importorskip("fsspec").open("memory://listed/a", "wb") as file:
        file.write(b"one\ntwo\n")
    assert list(worker.lines([Block(0, "memory://listed/a", 2, 6, ())])) == ["two"]


def test_a_worker_with_nothing_to_open_is_told_why(monkeypatch):
    monkeypatch.delenv("RADDLE_BLOCKS", raising=False)
    with pytest.raises(WorkerError, match="a job that has near="):
        worker.lines()
    with pytest.raises(WorkerError, match="does not give its file's URL"):
        worker.lines([Block(0, "/from/fsck", 0, 5, ())])


@pytest.mark.parametrize("name", ["logs.tar", "logs.tar.gz"])
def test_a_tar_archives_headers_are_not_taken_for_lines(tmp_path, name):
    (tmp_path / "a.log").write_text("one\n")
    with tarfile.open(tmp_path / name, "w:gz" if name.endswith(".gz") else "w") as archive:
        archive.add(tmp_path / "a.log", "a.log")
    with pytest.raises(WorkerError, match="is a tar archive"):
        list(worker.lines(whole(tmp_path / name)))


def test_padding_between_xz_streams_loses_no_line(tmp_path):
    (file := tmp_path / "a.xz").write_bytes(
        lzma.compress(b"a\n") + bytes(8) + lzma.compress(b"b\n") + bytes(4)
    )
    assert list(worker.lines(whole(file))) == ["a", "b"]


@pytest.mark.parametrize(("suffix", "compress"), [(".bz2", bz2.compress), (".xz", lzma.compress)])
@pytest.mark.parametrize("damage", [lambda stream: b"?" + stream[1:], lambda stream: stream[:-5]])
def test_a_damaged_later_stream_is_an_error_and_not_the_end(tmp_path, suffix, compress, damage):
    (file := tmp_path / f"a{suffix}").write_bytes(compress(b"a\n") + damage(compress(b"b\n")))
    with pytest.raises(WorkerError, match=f"a{suffix}"):
        list(worker.lines(whole(file)))
