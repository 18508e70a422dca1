"""Constraints and locality together, on managers that have constraints switched off."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

from raddle import Application, Policy, Resources, attribute, max_per_node, prefer, same, spread
from raddle.testing import YarnCluster
from yarn.driving import eventually
from yarn.workers import holdings

pytestmark = pytest.mark.yarn

RHEL = attribute("os", "rhel9")  # All nodes but the last.
WAIT = timedelta(seconds=1)


@pytest.fixture(scope="module", params=["capacity", "fair"])
def cluster(request, yarn):
    if request.param == "capacity":
        yield yarn
        return
    nodes = [replace(node, host=f"fair-{index}", aliases=()) for index, node in enumerate(yarn.nodes)]
    with YarnCluster(nodes, scheduler="fair") as fair:
        yield fair


@pytest.fixture(autouse=True)
def starts_empty(cluster):
    eventually(lambda: not cluster.containers())


def application(cluster, locality_wait):
    return Application("placed", on=cluster.conf_dir, policy=Policy(locality_wait=locality_wait))


def test_with_room_workers_go_to_their_data_but_never_to_a_wrong_node(cluster, workers):
    first, _, third, wrong = cluster.hosts
    blocks = [[first, wrong]] * 4 + [[third, wrong]] * 2
    workers.finish()
    with cluster.occupy(first, 3), application(cluster, "10m") as app:
        reached = app.add_job(
            "scan", workers.command, count=3, near=blocks, where=RHEL & max_per_node(2)
        ).join()
    assert Counter(run.host for run in workers.runs()) == {first: 2, third: 1}
    assert reached.node_local == 6


def test_a_spread_same_and_a_preference_hold_through_replacing_and_scaling(cluster, workers):
    def settled(service, key):
        service.wait_ready()
        nodes = dict(zip(cluster.hosts, cluster.nodes, strict=True))
        return Counter(key(nodes[worker.host]) for worker in service.workers() if worker.state == "ready")

    with application(cluster, "10m") as app:
        even = app.add_service("even", workers.command, count=4, where=spread("os") & prefer("disk=hdd"))
        assert settled(even, lambda node: node.attributes.get("disk", node.attributes["os"])) == {
            "hdd": 2,
            "ubuntu22": 2,
        }
        even.stop([worker for worker in even.workers() if worker.host == cluster.hosts[3]])
        assert settled(even, lambda node: node.attributes["os"]) == {"rhel9": 2, "ubuntu22": 2}
        even.scale(2)
        assert settled(even, lambda node: node.attributes["os"]) == {"rhel9": 1, "ubuntu22": 1}

        close = app.add_service("close", workers.command, count=2, where=same("rack") & max_per_node(1))
        [rack] = settled(close, lambda node: node.rack)
        close.stop(close.workers()[0])
        assert settled(close, lambda node: node.rack) == {rack: 2}
        workers.finish()


def test_a_constrained_service_is_spread_as_its_plan_and_stays_so_when_it_shrinks(cluster, workers):
    with application(cluster, "10m") as app:
        service = app.add_service("spread", workers.command, count=6, where=RHEL)
        service.wait_ready()
        assert Counter(worker.host for worker in service.workers()) == dict.fromkeys(cluster.hosts[:3], 2)
        service.scale(3)
        staying = [worker.host for worker in service.workers() if worker.state == "ready"]
        assert sorted(staying) == cluster.hosts[:3]
        workers.finish()


def test_a_worker_waits_for_the_node_with_its_data(cluster, workers):
    with cluster.occupy(cluster.hosts[0]) as rival, application(cluster, "10m") as app:
        job = app.add_job("scan", workers.command, near=[cluster.hosts[:1]], where=RHEL)
        eventually(lambda: holdings(cluster, app.id)[1] == 1)
        assert "1 worker is waiting for a node near the data." in job.explain().notes
        rival.release()
        assert workers.started(1)[0].host == cluster.hosts[0]


def test_a_worker_that_may_not_go_to_its_datas_node_goes_to_its_rack(cluster, workers):
    policy = Policy(locality_wait="10m", exclude=cluster.hosts[:1])
    with Application("placed", on=cluster.conf_dir, policy=policy) as app:
        app.add_job("scan", workers.command, count=2, near=[cluster.hosts[:1]] * 2)
        assert [run.host for run in workers.started(2)] == [cluster.hosts[2]] * 2


@pytest.mark.parametrize(("full", "taker", "waits"), [([0], 2, 1), ([0, 2], 1, 2)], ids=["rack", "anywhere"])
def test_without_room_it_goes_further_after_each_wait(cluster, workers, full, taker, waits):
    rivals = [cluster.occupy(cluster.hosts[index]) for index in full]
    try:
        # The wait is also how long a rung gets to deliver, so a slow machine may pass the rack over.
        with application(cluster, WAIT) as app:
            app.wait_registered()
            began = app.now
            job = app.add_job("scan", workers.command, near=[cluster.hosts[:1]], where=RHEL)
            [run] = workers.started(1)
            job.wait_ready()
            waited = app.history[0].time - began
            assert waited >= waits * WAIT
            assert run.host in ([cluster.hosts[taker]] if waited < 2 * WAIT else cluster.hosts[1:3])
            eventually(lambda: holdings(cluster, app.id) == ({run.container}, 0))
    finally:
        for rival in rivals:
            rival.release()


def test_a_timed_fallback_opens_other_nodes_only_after_its_wait(cluster, workers):
    where = attribute("disk", "ssd").or_after(WAIT, attribute("disk", "hdd")) & max_per_node(1)
    with application(cluster, WAIT) as app:
        app.wait_registered()
        began, service = app.now, app.add_service("cache", workers.command, count=3, where=where)
        service.wait_ready(2)
        started = {event.worker.host: event.time - began for event in app.history}
        assert started.keys() == set(cluster.hosts[:2])
        assert started[cluster.hosts[1]] >= WAIT
        assert str(service.explain()).startswith("2 of 3 workers fit")


# Takes one of its node's two places, or fails.
CAPPED = """
echo "$NM_HOST" >>"$0/hosts"
for place in "$0/$NM_HOST.1" "$0/$NM_HOST.2"; do
  if mkdir "$place"; then
    until [ -e "$0/go" ]; do sleep 0.1; done
    sleep 0.3
    exec rmdir "$place"
  fi
done
exit 9
"""


def test_the_cap_and_the_attribute_hold_in_waves_while_another_application_competes(cluster, tmp_path):
    blocks = [[cluster.hosts[0], cluster.hosts[3]]] * 12 + [[cluster.hosts[1]]] * 6
    with Application("rival", on=cluster.conf_dir) as other, application(cluster, "300ms") as app:
        hog = other.add_job("hog", ["sleep", "0.5"], count=16, size=Resources(cores=3, memory="3g"))
        hog.wait_ready(6)
        command = ["sh", "-c", CAPPED, tmp_path]
        job = app.add_job("scan", command, count=18, near=blocks, where=RHEL & max_per_node(2))
        eventually(
            lambda: len(list(tmp_path.glob("*.[12]"))) >= 6
        )  # However slow a node is, it gets its two.
        (tmp_path / "go").touch()
        job.join()
        hog.join()
        eventually(lambda: holdings(cluster, app.id) == (set(), 0))
    hosts = (tmp_path / "hosts").read_text().split()
    assert (len(hosts), set(hosts)) == (18, set(cluster.hosts[:3]))
