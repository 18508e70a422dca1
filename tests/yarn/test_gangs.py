"""Gangs on real YARN. RADDLE_GANG_ROUNDS sets how often two of them compete."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from raddle import Application, GroupFailedError, Node, Policy, Resources, UnplaceableError
from raddle.testing import YarnCluster, hosts
from yarn.driving import eventually

pytestmark = pytest.mark.yarn


@pytest.fixture(scope="module")
def yarn(hadoop_classpath):
    nodes = [Node(f"n{index}", resources=Resources(cores=2, memory="2g")) for index in range(5)]
    settings = {"yarn.scheduler.capacity.root.small.maximum-capacity": "40"}
    with YarnCluster(nodes, queues={"default": 80, "small": 20}, settings=settings) as cluster:
        yield cluster


@pytest.fixture
def rivals(yarn):
    with ExitStack() as stack:
        yield [stack.enter_context(Application(name, on=yarn.conf_dir)) for name in "ab"]
    eventually(lambda: not yarn.containers())


def meeting(folder):
    """A command that ends only once all six of its gang have started."""
    folder.mkdir()
    return ["sh", "-c", 'cd "$0"; : >"$RANK"; until [ "$(ls | wc -l)" = 6 ]; do sleep 0.1; done', folder]


@pytest.mark.parametrize("round_", range(int(os.environ.get("RADDLE_GANG_ROUNDS", 1))))
def test_two_gangs_of_most_of_the_cluster_both_finish(rivals, tmp_path, round_):
    for app in rivals:
        app.wait_registered()
    # Half the time the younger asks first, though the scheduler serves the older first.
    gangs = [
        app.add_job("w", meeting(tmp_path / app.name), count=6, together=True)
        for app in rivals[:: (-1) ** round_]
    ]
    for gang in gangs:
        gang.join(timeout="9m")
        assert len(gang.ended()) == 6


def test_two_gangs_that_hold_each_other_up_give_way(yarn, rivals, tmp_path):
    for app, open_to_it in zip(rivals, (yarn.hosts[:2], yarn.hosts[2:4]), strict=True):
        app.set_scheduler_excluded(set(yarn.hosts) - set(open_to_it))
    bystander = yarn.occupy(yarn.hosts[4:], 2)
    brief = Policy(gather_for="10s")
    gangs = [
        app.add_job("w", meeting(tmp_path / app.name), count=6, together=True, policy=brief) for app in rivals
    ]
    eventually(lambda: [gang.explain().placed for gang in gangs] == [4, 4])
    assert not list(tmp_path.glob("[ab]/*"))
    for app in rivals:
        app.set_scheduler_excluded([])
    for gang in gangs:
        gang.join(timeout="5m")
        assert len(gang.ended()) == 6
    bystander.release()


def test_a_gang_that_is_too_large_for_its_queue_says_so(yarn):
    with Application("large", on=yarn.conf_dir, queue="small") as app:
        gang = app.add_job("w", ["true"], count=6, together=True)
        with pytest.raises(UnplaceableError, match="the queue small is limited to 4 GiB"):
            gang.join(timeout="1m")


def test_a_gang_and_its_own_settings_are_taken_over(yarn, tmp_path):
    app = Application("left", on=yarn.conf_dir)
    app.add_service("w", ["sleep", "600"], count=1).cancel()
    server = app.add_service("server", ["sleep", "600"], count=1, port=True)
    script = 'until [ -e "$0" ] && [ "$RANK" = 1 ]; do sleep 0.1; done; exit 3'
    life = {"together": True, "time_limit": "1h", "policy": Policy(max_attempts=2)}
    gang = app.add_job("w", ["sh", "-c", script, tmp_path / "fail"], count=3, **life)
    for group in server, gang:
        group.wait_ready(timeout="2m")
    before = {name: group.workers() for name, group in app.groups.items()}
    with Application.attach(app.detach()) as app:
        assert {name: group.workers() for name, group in app.groups.items()} == before
        (tmp_path / "fail").touch()
        with pytest.raises(GroupFailedError, match="w has failed 2 times") as failure:
            app.groups["w"].join(timeout="2m")
        assert (failure.value.worker.rank, failure.value.worker.attempt) == (1, 1)


def test_xgboost_trains_in_one_rack_through_a_preemption_and_a_killed_node(hadoop_classpath, tmp_path):
    pytest.importorskip("xgboost")
    if why := hosts.why_unavailable():
        pytest.skip(why)
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    command = [*alone, sys.executable, "-m", "yarn.training", tmp_path]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    seen = json.loads(run.stdout)

    runs = [[end for end in seen["ends"] if end["attempt"] == attempt] for attempt in range(3)]
    assert [len(ends) for ends in runs] == [4, 4, 4]
    assert [len({end["rack"] for end in ends}) for ends in runs] == [1, 1, 1]
    causes = [{end["cause"] for end in ends} for ends in runs]
    assert causes == [{"preempted", "peer_ended"}, {"node_lost", "peer_ended"}, {"succeeded"}]
    assert (seen["failures"], seen["excluded"]) == (0, [])
    for log in seen["logs"]:
        assert "of 4 starts at round 20" in log
        assert float(re.search(r"([\d.]+)% right after 30 rounds", log)[1]) > 90
