"""Placement as a mixed-integer programme, solved by HiGHS."""

import math
from typing import NamedTuple

import highspy
import numpy as np
from scipy import sparse

from benchmarks.skewed import MIB


class Solution(NamedTuple):
    node_local: int  # Of the best placement found.
    bound: int


def solve(workload, *, on_host, in_rack, seconds):
    """For blocks that count alike. At most `on_host[h]` workers go on host h, and `in_rack` on any rack."""
    blocks = len(workload.replicas)
    block_of = np.repeat(np.arange(blocks), workload.replicas.shape[1])
    holdings = block_of, workload.replicas.ravel(), np.ones(len(block_of))
    found, bound = maximise(workload, holdings, np.ones(blocks) / workload.share, on_host, in_rack, seconds)
    return Solution(math.floor(found + 1e-4), math.floor(min(blocks, bound) + 1e-4))


def solve_in_bytes(files, *, seconds):
    """For `skewed.Files`. The model is looser than the planner's, so no plan can pass its bound.

    It pools the shares of one host's workers. Of the pieces that are not node-local, it finds room only for
    those that fill a worker.
    """
    workload = files.workload
    copies = workload.replicas.shape[1]
    on = np.repeat(files.piece_of, copies), workload.replicas.ravel()
    held = sparse.coo_array((np.repeat(files.lengths, copies) / MIB, on))
    held.sum_duplicates()
    shares = np.minimum(files.weights, files.limit) / files.limit
    holdings = held.row, held.col, held.data
    found, bound = maximise(workload, holdings, shares, workload.slots, workload.count, seconds, whole=True)
    return Solution(round(found * MIB), math.ceil(min(files.lengths.sum(), bound * MIB)))


def maximise(workload, holdings, shares, on_host, in_rack, seconds, *, whole=False):
    """The best gain found, and a bound. `holdings` are pieces, hosts, and the gain of reading one on the other.

    A piece takes `shares[piece]` of a worker. Column h is the workers on host h. After those comes a column for
    each holding on a usable host: whether the piece is read there, which only `whole` forces to be 0 or 1.
    """
    hosts = len(on_host)
    piece_of, host_of, gains = (column[on_host[holdings[1]] > 0] for column in holdings)
    reads = len(host_of)

    def summed_by(keys, groups, each=1.0):
        return sparse.csr_array(
            (np.ones(len(keys)) * each, (keys, np.arange(len(keys)))), (groups, len(keys))
        )

    fills = (shares == 1) & whole  # Such a piece takes a worker, whether it is read on a holder or not.
    rows = [
        ([np.ones((1, hosts)), -1.0 * fills[None, piece_of]], workload.count - fills.sum()),
        ([summed_by(workload.rack_of, workload.rack_of[-1] + 1), None], in_rack),
        ([None, summed_by(piece_of, len(shares))], 1),
        (
            [
                -sparse.identity(hosts) / shares.max(),
                summed_by(host_of, hosts, shares[piece_of] / shares.max()),
            ],
            0,
        ),
        # Implied in integers, but it tightens the relaxation.
        ([-summed_by(host_of, hosts).T, sparse.identity(reads)], 0),
    ]
    matrix = sparse.bmat([parts for parts, _ in rows], format="csr")
    heights = [next(part.shape[0] for part in parts if part is not None) for parts, _ in rows]
    most = np.repeat([float(limit) for _, limit in rows], heights)

    highs = highspy.Highs()
    for option, value in {"output_flag": False, "time_limit": float(seconds), "threads": 1}.items():
        highs.setOptionValue(option, value)
    highs.addVars(hosts + reads, np.zeros(hosts + reads), np.r_[on_host, np.ones(reads)])
    highs.changeColsCost(reads, np.arange(hosts, hosts + reads), -gains)
    integers = hosts + reads * whole
    highs.changeColsIntegrality(integers, np.arange(integers), np.ones(integers, np.uint8))
    least = np.full(len(most), -highspy.kHighsInf)
    highs.addRows(len(most), least, most, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)
    highs.run()
    info = highs.getInfo()
    return max(0.0, -info.objective_function_value), -info.mip_dual_bound
