"""The processor time of a local worker that does nothing: the driver's, the bootstrap's and its own together.

The peer is `subprocess.run` of a bare bash that runs the same program. They take turns, and each figure is the
median of five batches. The crowd is idle processes that have nothing to do with the workers.
"""

import resource
import subprocess
import sys
from contextlib import contextmanager
from statistics import median

import raddle
from benchmarks.measure import Row

CROWD = 'for each in $(seq "$0"); do sleep 600 & done; echo; read line; trap "" TERM; kill 0; wait'


def processor_seconds(work, *arguments):
    """Of this process, and of all that it has waited for."""

    def used():
        usages = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    before = used()
    work(*arguments)
    return used() - before


def workers(count):
    with raddle.Application("local-start", on="local") as app:
        app.add_job("w", ["true"], count=count).join()


def shells(count):
    for _ in range(count):
        subprocess.run(
            ["bash", "-c", "exec true"], stdin=subprocess.DEVNULL, start_new_session=True, check=True
        )


@contextmanager
def crowd(size):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", CROWD, str(size)], start_new_session=True, **pipes) as parent:
        parent.stdout.readline()
        yield


def run(bench):
    count, turns, many = (4, 1, 10) if bench.quick else (50, 5, 2000)
    for size in 0, many:
        with crowd(size):
            runs = [
                [processor_seconds(work, count) / count for work in (workers, shells)] for _ in range(turns)
            ]
        ours, theirs = map(median, zip(*runs, strict=True))
        yield Row(f"a local worker, among {size:,} more processes", ours, "s", "a bare shell", theirs, 1 / 5)

    commands = [[sys.executable, "-c", script] for script in ("import raddle.worker", "from raddle import *")]
    runs = [[processor_seconds(subprocess.check_call, command) for command in commands] for _ in range(turns)]
    ours, theirs = map(median, zip(*runs, strict=True))
    yield Row("Python with raddle.worker", ours, "s", "with all of raddle", theirs)
