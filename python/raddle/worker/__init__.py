"""What runs inside a container: reading a worker's share of the data, and writing its part of the output."""

from raddle.worker.errors import WorkerError
from raddle.worker.output import open_output
from raddle.worker.parquet import batches
from raddle.worker.share import Block, blocks
from raddle.worker.text import lines

__all__ = ["Block", "WorkerError", "batches", "blocks", "lines", "open_output"]
