"""A job's shares of bytes, when its grants do not land as planned."""

import random
from collections import defaultdict

import pytest

import raddle
from benchmarks.skewed import MIB, Skew, many_tiny, mixed, share_limit
from benchmarks.workloads import SIZE
from raddle import Blocks, Cluster, Simulation
from raddle.sim import Behaviour
from scenarios.helpers import WORK, cluster

SKEWS = {
    "many tiny files": Skew((40, 1500, 100), many_tiny, data={"full": 0}),
    "whole files": Skew((40, 600, 100), mixed, whole=True, data={"full": 0}),
}


def record_shares(simulation, blocks):
    """By worker, the blocks of its last launch."""
    shares = {}

    def behaviour(launch):
        shares[launch.worker.index] = [blocks[index] for index in launch.blocks]
        return Behaviour(run_time="1m")

    simulation.model("j", behaviour)
    return shares


def assert_even_and_whole(shares, files):
    assert sorted(block.index for share in shares.values() for block in share) == list(
        range(len(files.blocks))
    )
    workers_of = defaultdict(set)
    for worker, share in shares.items():
        for block in share:
            workers_of[files.piece_of[block.index]].add(worker)
        weight = sum(block.length + MIB for block in share)
        assert weight <= share_limit(files.weights, len(shares)) or weight in files.weights
    assert all(len(workers) == 1 for workers in workers_of.values())


@pytest.mark.parametrize("strategy", ["plan", "spark"])
@pytest.mark.parametrize("name", SKEWS)
def test_trades_gain_bytes_and_keep_shares_even_and_files_whole(start, name, strategy):
    reached = untraded = 0
    for seed in range(3):
        files = SKEWS[name].files(seed)
        # There is room for half the workers, so the others are planned for no host.
        simulation = Simulation(Cluster(files.workload.nodes()[::2]), seed=seed)
        shares = record_shares(simulation, files.blocks)
        app = start(simulation, strategy=strategy)
        job = app.add_job("j", WORK, count=files.workload.count, size=SIZE, near=files.blocks)
        locality = job.join()
        assert_even_and_whole(shares, files)

        hosts = {end.worker.index: end.worker.host for end in job.ended()}
        local = [block for worker, share in shares.items() for block in share if hosts[worker] in block.hosts]
        assert (locality.bytes, locality.node_local_bytes) == (
            files.lengths.sum(),
            sum(b.length for b in local),
        )
        reached += locality.node_local_bytes
        # What the same hosts would have had of shares that took no notice of them.
        others = random.Random(seed).choices(list(hosts.values()), k=len(files.blocks))
        untraded += sum(b.length for b, host in zip(files.blocks, others, strict=True) if host in b.hosts)
    assert reached > 4 * untraded


def test_shares_stay_even_and_whole_when_a_new_driver_goes_on_trading(start):
    files = SKEWS["whole files"].files(1)
    simulation = Simulation(Cluster(files.workload.nodes()[:2]))
    shares = record_shares(simulation, files.blocks)
    job = start(simulation).add_job("j", WORK, count=100, near=files.blocks, size=SIZE)
    job.wait_ready(1)
    assert job.status().pending
    simulation.restart_driver(away="5s")
    job.join()
    assert_even_and_whole(shares, files)


def test_a_job_keeps_every_file_whole_on_request_and_says_once_that_workers_are_idle(start, tmp_path, caplog):
    listing = tmp_path / "blocks.csv"
    listing.write_text("path,length,hosts\n/a,10,node1\n/a,10,node2\n/b,10,node1\n/b,10,node2\n")
    simulation = Simulation(cluster(2, 2))
    shares = record_shares(simulation, Blocks.read(listing))
    locality = start(simulation).add_job("j", WORK, count=3, near=listing, whole_files=True).join()
    assert sorted([block.path for block in share] for share in shares.values()) == [
        [],
        ["/a"] * 2,
        ["/b"] * 2,
    ]
    assert caplog.text.count("in j, 1 worker has nothing to read") == 1
    assert str(locality) == "2 of 4 blocks node-local, 0 rack-local; 20 B of 40 B node-local"


def test_a_service_reports_its_bytes(start):
    files = SKEWS["many tiny files"].files(1)
    service = start(Simulation(files.workload.cluster)).add_service(
        "s", WORK, count=100, size=SIZE, near=files.blocks
    )
    service.wait_ready()
    assert service.locality().node_local_bytes >= 0.98 * files.place().node_local_bytes


def test_a_simulated_task_takes_time_by_its_weight(tmp_path):
    rows = [f"/big,{9 * MIB},node1", *(f"/{n},0,node1" for n in range(10))]
    (tmp_path / "blocks.csv").write_text("\n".join(["path,length,hosts", *rows]))
    (tmp_path / "scenario.yaml").write_text(
        "version: 1\ncluster: {nodes: 1}\n"
        "groups:\n  j: {kind: job, count: 2, tasks: {blocks: blocks.csv, time: 100s}}\n"
    )
    result = raddle.sim.Scenario.read(tmp_path / "scenario.yaml").run()
    assert 550 <= result.job_time <= 570  # Each worker has half the weight of 11 tasks.
