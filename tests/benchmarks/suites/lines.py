"""Reading a share's lines, beside a plain loop over the same file."""

import random
import tempfile
import time
from pathlib import Path

from benchmarks.measure import Row
from raddle import worker
from raddle.inputs.local_files import locate_local


def least_cpu_seconds(*works):
    """For each, the least of five runs, taken in turns."""

    def taken(work):
        start = time.process_time()
        work()
        return time.process_time() - start

    return map(min, zip(*([taken(work) for work in works] for _ in range(5)), strict=True))


def run(bench):
    chance, size = random.Random(bench.seed), 2**20 * (1 if bench.quick else 64)
    for width, letters, kind in (
        (20, "abcdefg ", "ASCII"),
        (120, "abcdefg ", "ASCII"),
        (120, "abcdé€ ", "mixed"),
        (4000, "abcdefg ", "ASCII"),
    ):
        sample = "".join(
            "".join(chance.choices(letters, k=chance.randint(1, 2 * width))) + "\n" for _ in range(200)
        ).encode()
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "text")).write_bytes(sample * (size // len(sample)))
            blocks = list(locate_local(f"file://{path}"))

            def ours(blocks=blocks):
                for _ in worker.lines(blocks):
                    pass

            def plain(path=path):
                with path.open(encoding="utf-8") as file:
                    for _ in file:
                        pass

            mine, theirs = least_cpu_seconds(ours, plain)
        work = f"{size // 2**20} MiB of {kind} lines, {width:,} characters on average"
        yield Row(work, mine, "s", "for line in open(path)", theirs, target=0.8)
