"""A plan counts the limits of the queue and the user, so a run gets as many workers as it shows."""

import shutil

import pytest

from raddle import Application, Cluster, InputError, Node, Resources, label, place
from raddle.cli import main
from raddle.testing import YarnCluster
from raddle.testing.layout import NODE_SIZE, as_nodes
from yarn.driving import eventually, override

pytestmark = pytest.mark.yarn

# Of 16 GiB, etl may have 4. Each user of solo gets its guaranteed 4, and the two queues of team share 8.
CAPACITY = {
    "etl.maximum-capacity": 25,
    "etl.accessible-node-labels.gpu.maximum-capacity": 25,
    "team.a.accessible-node-labels.gpu.capacity": 100,
    "solo.user-limit-factor": 1,
    "team.maximum-capacity": 50,
    "team.queues": "a,b",
    "team.b.maximum-am-resource-percent": 0.01,
    **{
        f"team.{name}.{key}": value
        for name in "ab"
        for key, value in [("capacity", 50), ("user-limit-factor", -1)]
    },
}
FAIR = """<allocations>
  <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
  <queue name="default"/>
  <queue name="etl"><maxResources>4096 mb, 16 vcores</maxResources></queue>
  <queue name="solo"><maxResources>16384 mb, 3 vcores</maxResources></queue>
  <queue name="team"><maxResources>8192 mb, 16 vcores</maxResources><queue name="a"/>
    <queue name="b"><maxRunningApps>1</maxRunningApps></queue>
  </queue>
</allocations>"""


@pytest.fixture(scope="module", params=["capacity", "fair"])
def scheduler(request):
    return request.param


@pytest.fixture(scope="module")
def site(scheduler, hadoop_classpath, tmp_path_factory):
    (allocations := tmp_path_factory.mktemp("fair") / "queues.xml").write_text(FAIR)
    settings = {f"yarn.scheduler.capacity.root.{key}": value for key, value in CAPACITY.items()}
    settings["yarn.scheduler.fair.allocation.file"] = allocations
    queues = dict.fromkeys(["default", "etl", "solo", "team"], 25)
    nodes = as_nodes(2, "node") + [Node("gpu", resources=NODE_SIZE, label="gpu")] * (scheduler == "capacity")
    with YarnCluster(nodes, scheduler=scheduler, queues=queues, settings=settings) as cluster:
        yield cluster


def explained(site, queue, size, where=None):
    return place(Cluster.from_yarn(site.conf_dir, queue=queue), 12, size=size, where=where).explain()


def check_a_run_gets_as_many(site, queue, size, planned, where=None):
    with Application("limited", on=site.conf_dir, queue=queue) as app:
        service = app.add_service("w", ["sleep", "600"], count=12, size=size, where=where)
        eventually(lambda: service.status().ready >= planned and service.status().asked)
        # Each node that serves a later rival has been offered to our asks too.
        for host in site.hosts[:2] * 2:
            if Cluster.from_yarn(site.conf_dir)[host].used.memory_mib < 8192:
                site.occupy(host, 1, queue="default").release()
        assert len([each for each in site.containers() if each.application == app.id]) == planned
        assert explained(site, queue, size, where).placed == 0


def test_the_queues_limit_in_each_partition(idle, scheduler):
    size = Resources(cores=1, memory="1g")
    plan = explained(idle, "etl", size)
    assert plan.placed == 4
    assert plan.notes == ("the queue etl is limited to 4 GiB, which leaves room for 4 workers",)
    check_a_run_gets_as_many(idle, "etl", size, plan.placed)
    if scheduler == "capacity":
        plan = explained(idle, "etl", size, label("gpu"))
        assert plan.notes == (
            "the queue etl is limited to 2 GiB in partition gpu, which leaves room for 2 workers",
        )
        check_a_run_gets_as_many(idle, "etl", size, plan.placed, label("gpu"))


def test_the_users_limit_or_one_on_cores(idle, scheduler):
    size = Resources(cores=1, memory="2g")
    plan = explained(idle, "root.solo", size)
    named = {
        "capacity": "user-limit-factor of the queue solo, is limited to 4 GiB",
        "fair": "limited to 3 cores",
    }
    assert (plan.placed, named[scheduler] in str(plan)) == (3, True)
    check_a_run_gets_as_many(idle, "root.solo", size, plan.placed)


def test_a_parents_limit_less_what_others_hold(idle):
    size = Resources(cores=1, memory="2g")
    with idle.occupy(idle.hosts[0], 3, queue="root.team.b"):
        plan = explained(idle, "root.team.a", size)
        assert plan.notes == (
            "the queue team is limited to 8 GiB and holds 3 GiB, which leaves room for 2 workers",
        )
        check_a_run_gets_as_many(idle, "root.team.a", size, plan.placed)
    with pytest.raises(InputError, match="team has queues under it"):
        explained(idle, "team", size)


def test_an_application_that_the_queue_has_not_let_begin_says_so(idle, scheduler):
    named = {"capacity": "maximum-am-resource-percent", "fair": "maxRunningApps"}[scheduler]
    with Application("first", on=idle.conf_dir, queue="root.team.b") as first:
        first.add_service("w", ["sleep", "600"], count=1).wait_ready(timeout="2m")
        with Application("second", on=idle.conf_dir, queue="root.team.b") as second:
            job = second.add_job("w", ["true"])
            eventually(lambda: named in str(job.explain()))
            assert "The queue team.b" in str(job.explain())
            assert "headroom" not in str(job.explain())
            first.close()
            job.join(timeout="2m")
            large = second.add_service("large", ["sleep", "600"], count=3, size=Resources(memory="4g"))
            eventually(lambda: large.status().ready and "headroom" in str(large.explain()))


def test_the_command_plans_nothing_into_a_full_queue(idle, capfd):
    with idle.occupy(idle.hosts[:2], 2, queue="etl"):
        assert main(["plan", "--on", str(idle.conf_dir), "--queue", "etl", "-n", "4"]) == 0
    said = capfd.readouterr().out
    assert "0 of 4 workers fit" in said
    assert "the queue etl is limited to 4 GiB and holds 4 GiB" in said


def test_limits_that_cannot_be_read_are_said_not_to_be_counted(idle, tmp_path):
    conf = shutil.copytree(idle.conf_dir, tmp_path / "conf")
    override(conf, {"yarn.resourcemanager.webapp.address": idle.address})  # It speaks no HTTP.
    for on, why in [(conf, "cannot read http://"), (idle.address, "web port is not known")]:
        [note] = place(Cluster.from_yarn(on, queue="etl"), 12).explain().notes
        assert note.startswith("the queue's and the user's limits are not counted")
        assert why in note
