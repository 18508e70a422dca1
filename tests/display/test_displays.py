import subprocess
import sys
from datetime import timedelta
from html.parser import HTMLParser

import pytest
from IPython.core.formatters import DisplayFormatter

import raddle
from raddle.sim import Scenario

MARKUP = "<img/src=x>&amp;$a$"


def pretty(shown):
    formatter = DisplayFormatter()
    formatter.ipython_display_formatter.enabled = False
    return formatter.format(shown)[0]["text/plain"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data + "|"


@pytest.fixture
def cluster():
    size = raddle.Resources(cores=4, memory="8g")
    return raddle.Cluster(
        [
            raddle.Node("a", rack="/r1", resources=size, attributes={"os": "rhel9"}, aliases=("192.0.2.1",)),
            raddle.Node(
                "b", rack="/r1", resources=size, attributes={"os": "rhel8"}, used=raddle.Resources(cores=1)
            ),
            raddle.Node("c", rack="/r2", resources=size, state="unhealthy"),
        ]
    )


@pytest.fixture
def plan(cluster):
    return raddle.place(
        cluster, 3, near=[["192.0.2.1", "b"], ["a"], ["b"]], where="os=rhel9" & raddle.max_per_node(2)
    )


def test_a_cluster(cluster):
    assert pretty(cluster).splitlines() == [
        "Cluster: 3 nodes on 2 racks",
        "8 cores, 16 GiB in all; 7 cores, 16 GiB free",
        "not counted: 1 unhealthy",
        "host  rack  state      cores  used_cores  memory_mib  used_memory_mib  os",
        "a     /r1   running        4           0       8,192                0  rhel9",
        "b     /r1   running        4           1       8,192                0  rhel8",
        "c     /r2   unhealthy      4           0       8,192                0",
    ]
    assert cluster.to_frame().set_index("host").loc["b", ["used_cores", "os"]].tolist() == [1, "rhel8"]


def test_an_attribute_never_replaces_a_column():
    frame = raddle.Cluster([raddle.Node("a", attributes={"host": "x", "cores": "many"})]).to_frame()
    assert frame.loc[0, ["host", "host_", "cores", "cores_"]].tolist() == ["a", "x", 16, "many"]


def test_a_large_table_is_cut_short_but_its_frame_is_whole():
    cluster = raddle.Cluster.virtual(5000)
    assert len(cluster._repr_html_()) < 6000
    assert pretty(cluster).endswith("and 4,988 more; to_frame() has them all")
    assert len(cluster.to_frame()) == 5000


def test_a_plan(plan):
    frame = plan.to_frame()
    assert frame[["host", "workers", "blocks", "replicas"]].to_numpy().tolist() == [
        ["a", 2, 2, 2],
        ["b", 0, 0, 2],
        ["c", 0, 0, 0],
    ]
    assert frame.loc[1, ["reason", "detail"]].tolist() == ["attribute", "os=rhel9"]
    assert str(plan.explain()) in pretty(plan)
    assert "2 blocks node-local, 1 remote" in pretty(plan)


def test_an_explanation(plan):
    explanation = plan.explain()
    assert pretty(explanation).splitlines()[0] == explanation.summary
    assert explanation.to_frame()["nodes"].sum() == 3


def test_a_constraint_shows_its_stages():
    assert pretty(raddle.attribute("disk", "ssd").or_after("30s", "disk=hdd")).splitlines()[1:] == [
        "at first: disk=ssd",
        "after 30 s: disk=hdd,ssd",
    ]
    assert "no node of any cluster" in pretty(raddle.hosts("a") & ~raddle.hosts("a"))


def test_node_health_has_the_worst_first():
    health = raddle.NodeHealth(clock=raddle.ManualClock())
    for host in "abbb":
        health.record_failure(host)

    assert [line.split()[0] for line in pretty(health).splitlines()[1:]] == ["host", "b", "a"]
    assert health.to_frame().set_index("host").loc["b", "remaining"] == timedelta(hours=1)


def test_a_result():
    scenario = Scenario(
        {"cluster": {"nodes": 2}, "groups": {"scan": {"kind": "job", "count": 2, "run_time": "1m"}}}
    )
    result = scenario.run()

    assert "workers: 2 started, 0 drained, 0 lost, 0 failed" in pretty(result)
    assert str(result) == pretty(result)
    assert result.to_frame()["event"].tolist().count("started") == 2
    with pytest.raises(raddle.InputError, match="trace=True"):
        scenario.run(trace=False).to_frame()


def test_a_group_says_why_workers_wait(cluster):
    with raddle.Application("etl", on=raddle.Simulation(cluster)) as app:
        cache = app.add_service("cache", ["serve"], count=3, where=raddle.max_per_node(1))
        cache.wait_ready(2)

        assert "1 pending, 2 ready" in pretty(cache)
        assert str(cache.explain()) in Page(cache._repr_html_()).text
        assert sorted(cache.to_frame()["state"]) == ["pending", "ready", "ready"]
    assert "the application has been closed" in pretty(cache)


def test_empty_things_show_themselves():
    nothing = raddle.Cluster([])
    plan = raddle.place(nothing, 0)
    for shown in nothing, plan, plan.explain(), raddle.NodeHealth():
        assert "table" not in Page(shown._repr_html_()).tags
        assert shown.to_frame().empty


def test_names_stay_text():
    cluster = raddle.Cluster([raddle.Node(MARKUP, rack=MARKUP, attributes={MARKUP: MARKUP})])
    where = raddle.attribute(MARKUP, "other")
    health = raddle.NodeHealth(exclude=[MARKUP])
    group = {"count": 1, "where": str(where)}
    result = Scenario({"duration": "1m", "cluster": {"nodes": 1}, "groups": {"web": group}}).run()
    with raddle.Application("etl", on=raddle.Simulation(cluster)) as app:
        cache = app.add_service("cache", ["serve"], count=1)
        cache.wait_ready()
        explanation = raddle.place(cluster, 1, where=where).explain()

        for shown in cluster, where, raddle.place(cluster, 1), explanation, health, cache, result:
            page = Page(shown._repr_html_())
            assert MARKUP in page.text
            assert page.tags <= {"div", "b", "span", "table", "tr", "th", "td"}


@pytest.mark.parametrize(
    ("missing", "code"),
    [
        ("pandas", "raddle.Cluster.virtual().to_frame()"),
        ("matplotlib", "import raddle.plot"),
    ],
)
def test_a_missing_extra_is_named(missing, code):
    script = f"import sys; sys.modules[{missing!r}] = None; import raddle; raddle.Cluster.virtual()._repr_html_(); "
    ended = subprocess.run([sys.executable, "-c", script + code], capture_output=True, text=True)
    assert ended.stderr.endswith(f"needs {missing}: pip install 'matplotlib>=3.8' 'pandas>=2.1'\n")


def test_one_of_a_thing_is_singular():
    health = raddle.NodeHealth(exclude=["b"], clock=raddle.ManualClock())
    health.record_failure("a")
    plan = raddle.place(raddle.Cluster([raddle.Node("a")]), 1, near=[["a"]])
    assert repr(health) == "<NodeHealth: 1 failure, 1 host excluded>"
    assert repr(plan) == "<Plan: 1 of 1 worker on 1 host; of 1 block, 1 node-local and 0 rack-local>"
    assert repr(plan.blocks) == "<Blocks: 1 on 1 host>"
