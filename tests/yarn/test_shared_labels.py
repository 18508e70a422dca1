"""A site as EMR sets one up: all its data nodes carry a label that is not exclusive. Its nodes also limit logs."""

from dataclasses import replace

import pytest

from raddle import Application, Cluster, GroupFailedError, Policy, hosts, label, place
from raddle.testing import YarnCluster
from raddle.testing.layout import as_nodes
from raddle.yarn import MasterSpec
from raddle.yarn.stand_in import StandInMaster
from yarn.driving import eventually

pytestmark = pytest.mark.yarn

SETTINGS = {
    "yarn.scheduler.capacity.root.outsider.accessible-node-labels": " ",
    "yarn.scheduler.capacity.root.outsider.accessible-node-labels.CORE.capacity": 0,
    "yarn.scheduler.capacity.root.default.accessible-node-labels.CORE.capacity": 100,
    "yarn.nodemanager.container-monitor.enabled": True,
    "yarn.nodemanager.container-log-monitor.enable": True,
    "yarn.nodemanager.container-log-monitor.interval-ms": 200,
    "yarn.nodemanager.container-log-monitor.dir-size-limit-bytes": 2**20,
}


@pytest.fixture(scope="module")
def site(hadoop_classpath):
    nodes = [replace(node, label="CORE") for node in as_nodes(2, "node")]
    queues = {"default": 50, "outsider": 50}
    with YarnCluster(nodes, queues=queues, exclusive_labels=False, settings=SETTINGS) as cluster:
        yield cluster


@pytest.mark.parametrize(
    ("queue", "where"),
    [("default", None), ("default", label("CORE")), ("outsider", None), ("outsider", label("CORE"))],
)
def test_workers_get_the_nodes_of_a_shared_label_as_planned(idle, queue, where):
    near = [[idle.hosts[1]], [idle.hosts[0]]]
    assert place(Cluster.from_yarn(idle.conf_dir, queue=queue), 2, where=where).explain().placed == 2
    with Application("shared", on=idle.conf_dir, queue=queue, policy=Policy(locality_wait="10m")) as app:
        assert (
            app.add_job("near", ["true"], count=2, near=near, where=where).join(timeout="2m").node_local == 2
        )
        app.add_job("anywhere", ["true"], count=2, where=where).join(timeout="2m")


def test_a_wait_for_borrowed_room_is_not_put_down_to_headroom(idle):
    with Application("shared", on=idle.conf_dir) as app:
        service = app.add_service(
            "w", ["sleep", "600"], count=2, size=idle.nodes[0].resources, where=hosts(idle.hosts[0])
        )
        eventually(lambda: service.status().ready)
        assert "headroom" not in str(service.explain())


def test_a_masters_container_names_the_label(idle, pool, monkeypatch):
    monkeypatch.setattr("raddle.yarn.pool.Master", StandInMaster)
    pool.create("main", MasterSpec(idle.conf_dir))
    assert [each.application for each in idle.containers()] == [pool["main"].application_id]


def test_a_worker_that_logs_too_much_is_told_so(idle):
    with Application("loud", on=idle.conf_dir, policy=Policy(max_attempts=1)) as app:
        job = app.add_job("w", ["sh", "-c", "seq 400000; exec sleep 600"])
        with pytest.raises(GroupFailedError, match="more logs than its node allows"):
            job.join(timeout="2m")
