"""The Parquet rows of a worker's share. As in Spark, a row group belongs to the block that holds its middle."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from raddle.worker.errors import WorkerError, needed
from raddle.worker.files import CHUNK_BYTES, opened
from raddle.worker.share import Block, by_file


def batches(
    blocks: Iterable[Block] | None = None, *, columns: Sequence[str] | None = None, rows: int = 65_536
) -> Iterator[Any]:
    """This worker's Parquet rows, as `pyarrow.RecordBatch`. Over all workers, each row comes exactly once.

    Args:
        blocks: A part of the share, to tell one file's rows from another's. By default, all of it.
        columns: The only ones to read. Every file must have them.
        rows: The most in a batch.
    """
    if isinstance(columns, str):
        raise TypeError(f"columns is a list of names, such as [{columns!r}]")
    if rows < 1:
        raise ValueError(f"rows must be at least 1, got {rows}")
    parquet = needed("pyarrow.parquet", "reading Parquet")
    for url, listed, ranges in by_file(blocks):
        with opened(url, listed) as source:
            file = parquet.ParquetFile(source, buffer_size=CHUNK_BYTES, pre_buffer=False)
            _check_columns(url, file, columns or ())
            for number in range(file.num_row_groups):
                middle = min(_middle(file.metadata.row_group(number)), source.size - 1)
                if any(begin <= middle < end for begin, end in ranges):
                    yield from file.iter_batches(rows, [number], columns, use_threads=False)


def _check_columns(url: str, file: Any, columns: Sequence[str]) -> None:
    """Arrow would leave out an unknown column without a word."""
    names = file.schema_arrow.names
    paths = [f"{path}." for path in (*names, *(column.path for column in file.schema))]
    for column in columns:
        if not any(path.startswith(f"{column}.") for path in paths):
            raise WorkerError(f"{url} has no column {column!r}; it has {', '.join(names)}")


def _middle(row_group: Any) -> int:
    chunks = [row_group.column(number) for number in range(row_group.num_columns)]
    offsets = [
        offset for chunk in chunks for offset in (chunk.dictionary_page_offset, chunk.data_page_offset)
    ]
    return int(
        min(filter(None, offsets), default=0) + sum(chunk.total_compressed_size for chunk in chunks) // 2
    )
