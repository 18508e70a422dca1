"""Seeded files of very different sizes, and a model of byte shares that is written apart from the planner."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

import raddle
from benchmarks.workloads import SIZE, Workload, generate
from raddle.model.blocks import BlocksBuilder, Replica

MIB = 2**20
BLOCK = 128 * MIB


def log_normal(random, count, median, sigma):
    return np.ceil(random.lognormal(np.log(median), sigma, count)).astype(np.int64)


def many_tiny(random, files):
    """Nine files in ten have about 100 KiB."""
    return np.r_[
        log_normal(random, files - files // 10, MIB / 10, 1), log_normal(random, files // 10, BLOCK, 1)
    ]


def few_huge(random, files):
    """Three files are each as large as a third of all the others."""
    others = log_normal(random, files - 3, 20 * MIB, 1)
    return np.r_[others, log_normal(random, 3, others.sum() / 3, 0.3)]


def mixed(random, files):
    return log_normal(random, files, 40 * MIB, 1.5)


def share_limit(weights, count):
    """The most that a worker's pieces may weigh, as docs/placement.md defines it."""
    rest = sorted(map(int, weights), reverse=True)
    while count > 1 and len(rest) > 1 and rest[0] > sum(rest) // count:
        rest, count = rest[1:], count - 1
    if len(rest) < count:
        return rest[0]
    mean, before = sum(rest) // count, np.cumsum([0, *rest]).tolist()
    needed = max(min(before[at] // count, before[at // count]) + each for at, each in enumerate(rest))
    return max(needed, mean + min(mean // 20, rest[0]))


@dataclass(frozen=True)
class Files:
    workload: Workload
    file_of: np.ndarray  # By block.
    lengths: np.ndarray  # By block.
    whole: bool

    @property
    def piece_of(self):
        return self.file_of if self.whole else np.arange(len(self.lengths))

    @cached_property
    def weights(self):
        """By piece."""
        return np.bincount(self.piece_of, self.lengths + MIB).astype(np.int64)

    @cached_property
    def limit(self):
        return share_limit(self.weights, self.workload.count)

    @cached_property
    def blocks(self):
        builder, hosts = BlocksBuilder(), [Replica(host) for host in self.workload.hosts]
        firsts = np.searchsorted(self.file_of, self.file_of).tolist()
        rows = zip(self.workload.replicas.tolist(), self.file_of.tolist(), self.lengths.tolist(), strict=True)
        for block, (on, file, length) in enumerate(rows):
            path = f"/data/{file}.{'gz' if self.whole else 'txt'}"
            builder.add(
                [hosts[h] for h in on], path=path, offset=(block - firsts[block]) * BLOCK, length=length
            )
        return builder.build()

    def place(self):
        return raddle.place(self.workload.cluster, self.workload.count, size=SIZE, near=self.blocks)


@dataclass(frozen=True)
class Skew:
    sizes: tuple[int, int, int]  # Hosts, files, workers.
    lengths: object  # One of the functions above.
    whole: bool = False
    data: dict = field(default_factory=dict)

    def files(self, seed):
        hosts, files, count = self.sizes
        random = np.random.default_rng([seed, 2])
        sizes = random.permutation(self.lengths(random, files))
        file_of = np.repeat(np.arange(files), -(-sizes // BLOCK))
        offsets = (np.arange(len(file_of)) - np.searchsorted(file_of, file_of)) * BLOCK
        workload = generate(seed, hosts, len(file_of), count, rack_size=20, **self.data)
        return Files(workload, file_of, np.minimum(BLOCK, sizes[file_of] - offsets), self.whole)
