"""From a file of blocks to a plan: the readers beside a plain loop, and the whole of ``raddle plan``.

RADDLE_BEFORE names the ``raddle`` command of another release, to time beside this one. RADDLE_MOST_BLOCKS=50000000
adds plans of that many blocks and of a tenth, under a cap of 8 GB; they need 9 GB of disk.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import raddle
from benchmarks.measure import Row
from benchmarks.suites.lines import least_cpu_seconds
from benchmarks.workloads import LARGE, generate, scaled

BLOCK_BYTES = 2**27
BATCH = 100_000
CAP_BYTES = 8 * 10**9

# How each format names host number n, at an address, on a rack.
PLACES = {
    "fsck -racks": "/rack{rack}/{address}:9866",
    "fsck -locations": "DatanodeInfoWithStorage[{address}:9866,DS-{n:08x}-1c2d-4e5f-8a9b-0c1d2e3f4a5b,DISK]",
    "CSV": "w{n}.example.com",
}


def machines(hosts):
    return [{"n": n, "rack": n // 40, "address": f"10.0.{n // 256}.{n % 256}"} for n in range(hosts)]


def write_nodes(path, hosts):
    rows = ("w{n}.example.com,{address},/rack{rack},16,64g\n".format_map(each) for each in machines(hosts))
    path.write_text("host,address,rack,cores,memory\n" + "".join(rows))


def write_blocks(path, kind, seed, hosts, blocks, per_file=10):
    """Files of `per_file` blocks, the last of which is short."""
    places = [PLACES[kind].format_map(each) for each in machines(hosts)]
    with path.open("w") as file:
        file.write("path,offset,length,hosts\n" * (kind == "CSV"))
        for first in range(0, blocks, BATCH):
            count = min(BATCH, blocks - first)
            replicas = generate([seed, first], hosts, count, 1).replicas.T.tolist()
            lasts = np.random.default_rng([seed, first]).integers(1, BLOCK_BYTES, count).tolist()
            lines = []
            for block, a, b, c, last in zip(range(first, first + count), *replicas, lasts, strict=True):
                turn = block % per_file
                length = last if turn == per_file - 1 else BLOCK_BYTES
                if turn == 0:
                    day, part = divmod(block // per_file, 1000)
                    name = f"/data/events/day={day:05}/part-{part:05}.parquet"
                if kind == "CSV":
                    lines.append(
                        f"{name},{turn * BLOCK_BYTES},{length},{places[a]} {places[b]} {places[c]}\n"
                    )
                    continue
                if turn == 0:
                    size = (per_file - 1) * BLOCK_BYTES + lasts[block - first + per_file - 1]
                    lines.append(
                        f"\n{name} {size} bytes, replicated: replication=3, {per_file} block(s):  OK\n"
                    )
                lines.append(
                    f"{turn}. BP-929597290-10.0.0.1-1767225600000:blk_{2**30 + block}_{1001 + block} len={length} "
                    f"Live_repl=3  [{places[a]}, {places[b]}, {places[c]}]\n"
                )
            file.write("".join(lines))


def write_copies(path, listing, copies):
    """The listing again and again, each time with its files in another folder."""
    with path.open("wb") as file:
        for copy in range(copies):
            file.write(listing.replace(b"/data/", b"/d%03d/" % copy))


def bytes_to_read(path):
    """The rise in resident memory, at its peak. A new process has no freed memory to hide it."""
    script = (
        "import sys, raddle.inputs.readers as readers; from benchmarks.measure import peak_bytes; "
        "print(peak_bytes(lambda: readers.read_blocks(sys.argv[1])))"
    )
    return int(subprocess.check_output([sys.executable, "-c", script, path], cwd=Path(__file__).parents[2]))


def planned(command, nodes, blocks, workers):
    """The wall time and the peak resident memory of the whole command."""
    start = time.perf_counter()
    with subprocess.Popen(
        [*command, "plan", "--nodes", nodes, "--near", blocks, "-n", str(workers)], stdout=subprocess.PIPE
    ) as process:
        resource.prlimit(process.pid, resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
        answer = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert b"node-local" in answer
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def reading_rows(work, path, kind, blocks):
    def split():
        separator = "," if kind == "CSV" else None
        with path.open() as file:
            for line in file:
                line.split(separator)

    ours, theirs = least_cpu_seconds(lambda: raddle.Blocks.read(path), split)
    yield Row(f"Blocks.read, {work}", ours, "s", "a loop that splits the lines", theirs, target=1)
    yield Row(f"Blocks.read, {work}: memory", bytes_to_read(path) / blocks, "bytes a block")


def run(bench):
    hosts, blocks, workers = scaled(LARGE, bench)
    commands = [
        [sys.executable, "-m", "raddle"],
        *([each] for each in [os.environ.get("RADDLE_BEFORE")] if each),
    ]
    with tempfile.TemporaryDirectory() as folder:
        nodes, path = Path(folder, "nodes.csv"), Path(folder, "blocks")
        write_nodes(nodes, hosts)
        for kind, per_file in [("fsck -racks", 10), ("fsck -locations", 10), ("CSV", 10), ("fsck -racks", 1)]:
            write_blocks(path, kind, bench.seed, hosts, blocks, per_file)
            work = f"{blocks:,} blocks, {per_file} a file, as {kind}"
            yield from reading_rows(work, path, kind, blocks)
            runs = [
                [planned(each, nodes, path, workers)[0] for each in commands]
                for _ in range(1 if bench.quick else 3)
            ]
            ours, *before = map(statistics.median, zip(*runs, strict=True))
            yield Row(f"raddle plan, {work}", ours, "s", *(("RADDLE_BEFORE", *before, 8) if before else ()))

        most = int(os.environ.get("RADDLE_MOST_BLOCKS", "0"))
        if most:
            write_blocks(path, "fsck -racks", bench.seed, hosts, blocks)
            listing = path.read_bytes()
        for count in (most // 10, most) if most else ():
            write_copies(path, listing, count // blocks)
            taken, peak = planned(commands[0], nodes, path, workers)
            yield Row(f"raddle plan, {count:,} blocks", taken, "s")
            yield Row(f"raddle plan, {count:,} blocks: memory", peak, "B")
