"""Which files are compressed. As in Hadoop, the end of a file's name tells."""

COMPRESSED = (".gz", ".zip", ".zst", ".lz4", ".snappy", ".xz", ".bz2", ".deflate")
"""Such a file can be read only from its start, so all its blocks go to one worker."""


def is_splittable(path: str) -> bool:
    """Whether reading can begin in the middle of the file."""
    return not path.lower().endswith(COMPRESSED)
