"""Plans for blocks of different lengths, and for files that stay whole."""

import itertools
import json
import pickle
import random
from collections import Counter, defaultdict

import pytest

import raddle
from benchmarks import highs
from benchmarks.skewed import BLOCK, MIB, Skew, few_huge, many_tiny, mixed, share_limit
from raddle import Blocks, Cluster, InputError, Node, Resources
from raddle.model.blocks import BlocksBuilder, Replica

LENGTHS = {
    "tiny": lambda draw: draw.randrange(200_000),
    "uniform": lambda draw: draw.randrange(BLOCK),
    "mostly full": lambda draw: BLOCK if draw.random() < 0.8 else draw.randrange(BLOCK),
    "skewed": lambda draw: int(draw.lognormvariate(15, 2.5)),
}
CONSTRAINTS = [None, "max_per_node(1)", "max_per_rack(2)", "or(in,node,worker:notin,rack,worker)"]


def listed(*rows):
    """Blocks from rows of a path, a length and hosts."""
    builder, ends = BlocksBuilder(), Counter()
    for path, length, hosts, *held in rows:
        builder.add(
            map(Replica, hosts), path=path, offset=ends[path], length=length, held=held[0] if held else ()
        )
        ends[path] += length or 0
    return builder.build()


def cluster_of(slots):
    sizes = [Resources(cores=count + 1, memory=f"{count + 1}g") for count in slots]
    used = Resources(cores=1, memory="1g")
    return Cluster(
        Node(f"n{n}", rack=f"/r{n % 3}", resources=size, used=used) for n, size in enumerate(sizes)
    )


def random_blocks(draw, count, nodes, lengths):
    """Some are on a host that is no node, and half the files are compressed."""
    hosts = [f"n{n}" for n in range(nodes + 1)]
    files = [f"/{n}.{draw.choice(['txt', 'gz'])}" for n in range(draw.randint(1, 2 * count))]
    rows = [(draw.choice(files), lengths(draw), draw.sample(hosts, draw.randint(0, 2))) for _ in range(count)]
    return listed(*rows)


def pieces_of(blocks):
    pieces = defaultdict(list)
    for block in blocks:
        pieces[block.path if block.path.endswith(".gz") else block.index].append(block)
    return list(pieces.values())


def weight_of(blocks):
    return sum(block.length + MIB for block in blocks)


def weights_by_worker(plan):
    return [worker.bytes + MIB * len(worker.blocks) for worker in plan.workers]


@pytest.mark.parametrize("lengths", LENGTHS)
def test_no_worker_has_more_than_the_mean_and_the_largest_piece_and_the_figures_are_true(lengths):
    for seed in range(40):
        draw = random.Random(f"{lengths} {seed}")
        slots = [draw.randint(0, 3) for _ in range(draw.randint(1, 9))]
        blocks = random_blocks(draw, draw.randint(2, 90), len(slots), LENGTHS[lengths])
        running = ["n0"] * draw.randint(0, 1)
        where = draw.choice([*CONSTRAINTS, raddle.max_per_rack(1).or_after("5s")])
        plan = raddle.place(cluster_of(slots), draw.randint(1, 14), near=blocks, where=where, running=running)

        assert sorted(b for worker in plan.workers for b in worker.blocks) == list(range(len(blocks)))
        pieces = pieces_of(blocks)
        assert all(len({plan.worker_of[block.index] for block in piece}) == 1 for piece in pieces), seed
        weights = list(map(weight_of, pieces))
        assert max(weights_by_worker(plan)) <= sum(weights) / plan.count + max(weights), seed
        limit = share_limit(weights, plan.count)
        assert all(each <= limit or each in weights for each in weights_by_worker(plan)), seed

        racks = {node.host: node.rack for node in plan.cluster}
        levels, counts = Counter(), Counter()
        for worker in plan.workers:
            assert worker.bytes == sum(blocks[b].length for b in worker.blocks)
            for block in map(blocks.__getitem__, worker.blocks):
                in_rack = worker.host and worker.rack in map(racks.get, block.hosts)
                level = "node" if worker.host in block.hosts else "rack" if in_rack else "remote"
                levels[level] += block.length
                counts[level] += 1
        in_bytes = plan.node_local_bytes, plan.rack_local_bytes, plan.remote_bytes
        assert in_bytes == (levels["node"], levels["rack"], levels["remote"]), seed
        assert (plan.node_local, plan.rack_local, plan.remote) == (
            counts["node"],
            counts["rack"],
            counts["remote"],
        )


@pytest.mark.parametrize("lengths", ["tiny", "uniform", "mostly full"])
def test_where_pieces_are_small_no_worker_has_over_a_twentieth_more_than_the_mean(lengths):
    for seed in range(10):
        draw = random.Random(f"{lengths} {seed}")
        count, hosts = draw.randint(2, 8), [f"n{n}" for n in range(8)]
        # A few hosts have nearly everything, so locality pulls against even shares.
        rows = [
            (f"/{n}", LENGTHS[lengths](draw), draw.choices(hosts, [40, 20, 1, 1, 1, 1, 1, 1]))
            for n in range(50 * count)
        ]
        plan = raddle.place(cluster_of([2] * 8), count, near=listed(*rows))
        mean = weight_of(plan.blocks) / count
        assert max(block.length + MIB for block in plan.blocks) <= mean / 20
        assert max(weights_by_worker(plan)) <= 1.05 * mean, seed


def test_small_plans_are_as_good_as_brute_force_finds_and_the_bounds_are_bounds():
    reached = best = 0
    for seed in range(60):
        draw = random.Random(seed)
        slots, count = [draw.randint(1, 2) for _ in range(3)], draw.randint(2, 3)
        blocks = random_blocks(draw, draw.randint(3, 6), 3, LENGTHS["uniform"])
        pieces = pieces_of(blocks)
        limit = share_limit(map(weight_of, pieces), count)
        weights = [min(limit, weight_of(piece)) for piece in pieces]
        most_bytes = most_blocks = 0
        seats = [f"n{n}" for n, each in enumerate(slots) for _ in range(each)]
        for owners in itertools.product(range(count), repeat=len(pieces)):
            if any(
                sum(w for w, o in zip(weights, owners, strict=True) if o == one) > limit for one in owners
            ):
                continue
            for hosts in set(itertools.combinations(seats, count)):
                local = [
                    b for piece, o in zip(pieces, owners, strict=True) for b in piece if hosts[o] in b.hosts
                ]
                most_bytes = max(most_bytes, sum(block.length for block in local))
                most_blocks = max(most_blocks, len(local))
        plan = raddle.place(cluster_of(slots), count, near=blocks)
        assert plan.node_local_bytes <= most_bytes <= plan.node_local_bytes_bound, seed
        assert plan.node_local <= most_blocks <= plan.node_local_bound, seed
        reached, best = reached + plan.node_local_bytes, best + most_bytes
    assert reached >= 0.995 * best


@pytest.mark.parametrize(
    "skew",
    [Skew((100, 400, 8), many_tiny), Skew((100, 150, 8), few_huge), Skew((60, 60, 6), mixed, whole=True)],
    ids=["many tiny files", "a few huge files", "whole files"],
)
def test_plans_are_near_the_bound_that_highs_proves(skew):
    files = skew.files(seed=7)
    plan, best = files.place(), highs.solve_in_bytes(files, seconds=120)
    assert 0.98 * best.bound <= plan.node_local_bytes <= best.bound
    assert best.node_local <= plan.node_local_bytes_bound <= 1.1 * best.bound


def test_the_host_with_the_most_bytes_is_chosen_over_the_one_with_the_most_blocks():
    blocks = listed(("/big", BLOCK, ["n1"]), *((f"/{n}", 1000, ["n0"]) for n in range(20)))
    plan = raddle.place(cluster_of([1, 1]), 1, near=blocks)
    assert (plan.hosts, plan.node_local_bytes, plan.node_local_bytes_bound) == ({"n1": 1}, BLOCK, BLOCK)
    assert (plan.node_local, plan.node_local_bound) == (1, 20)


def test_a_huge_file_has_a_worker_to_itself_and_the_others_share_the_rest_evenly():
    blocks = listed(*[("/huge.gz", BLOCK, ["n0"])] * 30, *((f"/{n}", MIB, ["n0"]) for n in range(300)))
    plan = raddle.place(cluster_of([2, 2, 2]), 4, near=blocks)
    *others, alone = sorted(plan.workers, key=lambda worker: worker.bytes)
    assert alone.blocks == tuple(range(30))
    assert all(98 <= len(worker.blocks) <= 101 for worker in others)


def test_blocks_of_one_length_are_planned_just_as_those_of_none():
    draw = random.Random(1)
    rows = [draw.sample([f"n{n}" for n in range(30)], 2) for _ in range(200)]
    bare = raddle.place(cluster_of([2] * 30), 9, near=rows)
    equal = raddle.place(
        cluster_of([2] * 30), 9, near=listed(*((f"/{n}.gz", 7, on) for n, on in enumerate(rows)))
    )
    partly = listed(*((f"/{n}", n or None, on) for n, on in enumerate(rows)))
    for plan in (equal, raddle.place(bare.cluster, 9, near=partly)):
        assert (plan.node_of.tolist(), plan.worker_of.tolist()) == (
            bare.node_of.tolist(),
            bare.worker_of.tolist(),
        )
    assert (equal.node_local_bytes, equal.node_local_bytes_bound) == (
        7 * bare.node_local,
        7 * bare.node_local_bound,
    )
    assert {bare.bytes, bare.node_local_bytes, bare.node_local_bytes_bound, bare.workers[0].bytes} == {None}


@pytest.mark.parametrize("suffix", ["gz", "zip", "zst", "lz4", "snappy", "xz", "bz2", "deflate", "GZ"])
@pytest.mark.parametrize("length", [BLOCK, None])
def test_a_compressed_file_goes_to_one_worker(suffix, length):
    blocks = listed(*((path, length, [f"n{n}"]) for path in (f"/a.{suffix}", "/b.txt") for n in range(4)))
    plan = raddle.place(cluster_of([1] * 4), 4, near=blocks)
    assert len(set(plan.worker_of[:4])) == 1
    assert len(set(plan.worker_of[4:])) == 3


def test_whole_files_keeps_every_file_whole_and_says_when_workers_are_left_over():
    blocks = listed(*((path, BLOCK, [f"n{n}"]) for path in ("/a", "/b") for n in range(4)))
    plan = raddle.place(cluster_of([1] * 4), 3, near=blocks, whole_files=True)
    assert sorted(worker.blocks for worker in plan.workers) == [(), (0, 1, 2, 3), (4, 5, 6, 7)]
    note = "1 worker has nothing to read: the data is 8 blocks, and 2 pieces with files kept whole"
    assert plan.explain().notes == (note,)
    for copy in (pickle.loads(pickle.dumps(plan.blocks)), Blocks.from_dict(plan.blocks.to_dict())):
        assert copy == plan.blocks != blocks
    assert raddle.place(plan.cluster, 3, near=blocks).explain().notes == ()
    notes = raddle.place(plan.cluster, 3, near=[["n0"]]).explain().notes
    assert notes == ("2 workers have nothing to read: the data is 1 block",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"whole_files": True}, "needs files"),
        ({"whole_files": True, "near": [["n0"]]}, "block 0 does not say which file"),
        ({"whole_files": "yes", "near": [["n0"]]}, "whole_files must be"),
    ],
)
def test_whole_files_is_refused_where_it_could_not_be_heeded(options, message):
    with pytest.raises(InputError, match=message):
        raddle.place(cluster_of([1]), 1, **options)


def test_lengths_that_would_overflow_are_refused_and_the_largest_allowed_are_planned():
    with pytest.raises(InputError, match="more than 1 EiB"):
        listed(("/a", 2**62, ["n0"]), ("/b", 2**62, ["n0"]))
    hosts = [f"n{n}" for n in range(40)]
    plan = raddle.place(cluster_of([1] * 40), 30, near=listed(("/a", 2**59, hosts), ("/b", 2**59 - 1, hosts)))
    assert plan.node_local_bytes == plan.node_local_bytes_bound == 2**60 - 1


def test_a_host_counts_only_for_its_part_of_an_erasure_coded_block():
    hosts = ["n0", "n3", "n1"]  # The last has parity, and the first two share a rack.
    blocks = listed(("/coded", 1000, hosts, [600, 400, 0]))
    plan = raddle.place(cluster_of([1] * 4), 1, near=blocks)
    assert (plan.hosts, plan.node_local_bytes, plan.rack_local_bytes) == ({"n0": 1}, 600, 400)
    on_parity = raddle.place(plan.cluster, 1, near=blocks, running=["n1"])
    assert (on_parity.node_local, on_parity.rack_local, on_parity.remote_bytes) == (0, 0, 1000)

    both = [Blocks.from_dict(blocks.to_dict()), listed(("/plain", 700, ["n1"]))]
    plan = raddle.place(plan.cluster, 1, near=both)
    assert (plan.hosts, plan.node_local_bytes) == ({"n1": 1}, 700)


def test_bytes_are_shown_wherever_blocks_are():
    blocks = listed(("/a", 3 * MIB, ["n0"]), ("/b", MIB, ["n3"]), ("/c", 4 * MIB, ["n1"]))
    plan = raddle.place(cluster_of([1, 1, 0, 0]), 2, near=blocks)
    data = json.loads(json.dumps(plan.to_dict()))
    figures = [data[f"{kind}bytes"] for kind in ("", "node_local_", "rack_local_", "remote_")]
    assert figures == [8 * MIB, 7 * MIB, MIB, 0]
    assert [worker["bytes"] for worker in data["workers"]] == [4 * MIB, 4 * MIB]
    assert repr(plan).endswith("; of 8.0 MiB, 7.0 MiB node-local>")
    assert plan.to_frame()["stored_bytes"].tolist() == [3 * MIB, 4 * MIB, 0, MIB]
    card = plan._repr_mimebundle_()["text/plain"]
    assert (
        "8.0 MiB: 7.0 MiB node-local (87%), 1.0 MiB rack-local, 0 B remote\neach worker reads 4.0 MiB" in card
    )
