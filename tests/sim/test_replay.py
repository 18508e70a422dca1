"""A history, played again."""

import json
from collections import Counter

import pytest

from raddle import Application, EventLog, InputError, Policy, Resources, Simulation, hosts, racks
from raddle.cli import main
from raddle.sim import History, Scenario, sweep

WHOLE_NODE = Resources(memory="64g")


@pytest.fixture
def replayed(tmp_path):
    def replayed(rows, nodes=4, seed=0, header="time,host,event", **how):
        """What befalls the nodes, as the minute, the event and the host."""
        (tmp_path / "history.csv").write_text("\n".join([header, *rows.split()]))
        simulation = Simulation(nodes, seed=seed)
        simulation.replay(tmp_path / "history.csv", **how)
        simulation.advance("2d")
        return [
            (round(row.time / 60, 2), row.detail or row.event.removeprefix("node_"), row.host)
            for row in simulation.rows("node_down", "node_up", "fault", "fault_missed")
            if row.detail not in ("kill_node", "recommission") or row.event == "fault_missed"
        ]

    return replayed


def test_a_node_goes_at_its_time_and_is_announced_before_it(replayed):
    assert replayed("10m,node1,down 30m,node1,up 31m,node1,down", notice="2m") == [
        *[(8, "spot", "node1"), (10, "down", "node1"), (30, "up", "node1")],
        *[(30, "spot", "node1"), (31, "down", "node1")],  # No notice comes before the node does.
    ]


def test_a_node_that_is_first_seen_to_come_was_away_until_then(replayed):
    assert replayed("0,node1,add 5m,node2,add") == [(0, "down", "node2"), (5, "up", "node2")]


def test_a_loss_and_a_return_at_one_instant_both_happen(replayed):
    assert replayed("5m,node1,spot 5m,node1,up")[1:] == [(5, "down", "node1"), (5, "up", "node1")]


@pytest.mark.parametrize("rows", ["1m,down 2m,down 3m,up 4m,up", "1m,down 2m,down 4m,up"])
def test_outages_that_overlap_are_one(replayed, rows):
    assert replayed(rows.replace(",", ",node1,")) == [(1, "down", "node1"), (4, "up", "node1")]


def test_lasting_is_for_losses_with_no_return(replayed):
    events = replayed("1m,node1,down 2m,node1,up 10m,node1,down 30m,node1,down", lasting="5m")
    assert [minute for minute, event, _ in events if event == "up"] == [2, 15, 35]
    with pytest.raises(InputError, match="node1 is lost again without having come back; set lasting"):
        replayed("10m,node1,down 30m,node1,down")


def test_a_replaced_host_is_followed_by_its_later_rows(replayed):
    events = replayed("1m,node1,down 9m,node1,down", lasting="5m", replaced=True)
    assert [host for _, _, host in events] == ["node1", "node1-2", "node1-2", "node1-3"]


@pytest.mark.parametrize("start", ["2024-03-01 10:00", "10h"])
def test_a_replay_can_begin_midway_with_the_nodes_as_they_were(replayed, start):
    rows = "08:00,node1,down 09:00,node1,up 09:30,node2,down 10:20,node2,up 10:30,node3,down"
    rows = " ".join(f"2024-03-01T{row}" for row in rows.split())
    assert replayed(rows, start=start, at="1m") == [
        (1, "down", "node2"),
        (21, "up", "node2"),
        (31, "down", "node3"),
    ]


def test_rows_without_hosts_hit_drawn_nodes(replayed):
    events = replayed("1m 1m 20m", header="time", lasting="5m")
    assert [minute for minute, event, _ in events if event == "down"] == [1, 1, 20]
    assert events[0][2] != events[1][2]


def test_each_foreign_host_is_one_node_that_the_seed_draws(replayed):
    rows = "1m,a,down 2m,a,up 3m,b,down 4m,b,up 5m,a,down"
    hit = [
        [host for _, event, host in replayed(rows, seed=seed, draw_hosts=True) if event == "down"]
        for seed in range(20)
    ]
    assert all(first == again != other for first, other, again in hit)
    assert len({first for first, _, _ in hit}) == 4


def test_a_new_host_takes_the_place_of_one_that_has_gone(replayed):
    rows = "0,a,add 5m,a,remove 5m,b,add 8m,b,remove 9m,c,add"
    assert replayed(rows, nodes=1, draw_hosts=True) == [
        (5, "down", "node1"),
        (5, "up", "node1-2"),
        (8, "down", "node1-2"),
        (9, "up", "node1-3"),
    ]


def test_more_hosts_than_nodes_take_turns_if_they_can(replayed):
    rows = "1m,a,down 10m,b,down 20m,c,down"
    assert len(replayed(rows, nodes=1, draw_hosts=True, lasting="5m")) == 6
    with pytest.raises(InputError, match="needs more than the 2 nodes that it can use"):
        replayed(rows, nodes=2, draw_hosts=True)


def test_where_limits_the_nodes_that_stand_for_hosts(replayed):
    assert {
        host for _, _, host in replayed("1m,a,down 2m,b,down", draw_hosts=True, where=racks("/rack1"))
    } == {
        "node1",
        "node3",
    }


@pytest.mark.parametrize(
    ("rows", "how", "message"),
    [
        (
            "1m,nod1,down",
            {},
            "there is no node nod1; give the cluster the history's hosts, or set draw_hosts",
        ),
        ("1m,node1,down", {"start": "1h"}, "after the end of <History: 1 incident in 60 s>"),
        ("1m,node1,crash", {"notice": "2m"}, "notice has no effect since no loss lacks a notice"),
        ("1m,node1,down", {"where": racks("/rack1")}, "where has no effect without draw_hosts"),
        ("1m,node1,down", {"every": "1h"}, "unknown key 'every'"),
    ],
)
def test_a_replay_refuses_what_it_cannot_do(replayed, rows, how, message):
    with pytest.raises(InputError, match=message):
        replayed(rows, **how)


def test_a_scenario_finds_its_history_beside_it_and_lasts_as_long(tmp_path, capsys):
    (tmp_path / "losses.csv").write_text("time,host\n2024-03-01 09:00,node1\n2024-03-29 17:00,node2\n")
    (tmp_path / "month.yaml").write_text(
        "version: 1\ncluster: {nodes: 2}\ngroups: {web: {count: 2, size: {memory: 64g}, exit_on_signal: 5s}}\n"
        "faults:\n  - {kind: replay, history: losses.csv, lasting: 10m}\n"
    )
    assert main(["simulate", str(tmp_path / "month.yaml"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["losses"] == 2
    runs = sweep(tmp_path / "month.yaml", {"faults.0.notice": ["0s", "2m"]}, seeds=1)
    assert (runs["losses"], runs["handovers"]) == ([2, 0], [0, 2])


def serve(simulation, policy=None, events=None):
    simulation.model("web", exit_on_signal="5s")
    with Application("a", simulation, policy=policy or Policy()) as app:
        if events:
            app.record_events(events)
        app.add_service("web", ["serve"], count=6, size=WHOLE_NODE)
        simulation.advance("2h")
    return app


@pytest.fixture
def saved_run(tmp_path):
    simulation = Simulation(6)
    simulation.spot("node1", at="10m", notice="3m", lasting="1m")
    simulation.kill_node("node2", at="20m", lasting="10m")
    simulation.drain("node3", at="40m", notice="5m", lasting="10m")
    simulation.crash(at="60m", hosts="node4", status=-104)
    simulation.preempt(at="70m", hosts="node5")
    simulation.drain("node6", at="80m")
    simulation.recommission("node6", at="82m")
    simulation.silence(at="90m", lasting="5m")
    serve(simulation, events=tmp_path / "events.jsonl")
    return tmp_path / "events.jsonl"


def minutes(history):
    def minute(seconds):
        return None if seconds is None else round(seconds / 60)

    return [
        (minute(each.time - (each.notice or 0)), each.kind, each.host, minute(each.back), each.status)
        for each in sorted(history, key=lambda each: each.time - (each.notice or 0))
    ]


def test_a_saved_run_gives_its_faults_and_not_their_consequences(saved_run):
    assert minutes(History.read(saved_run)) == [
        (10, "spot", "node1", 14, None),
        (20, "loss", "node2", 30, None),
        (40, "drain", "node3", 55, None),
        (60, "crash", "node4", None, -104),
        (70, "preempt", "node5", None, None),
        (80, "drain", "node6", 82, None),
        (90, "silence", "", 95, None),
    ]


def test_a_saved_run_replays_as_it_went_and_otherwise_under_another_policy(saved_run):
    same, deaf = Simulation(6, seed=1), Simulation(6)
    same.replay(saved_run)
    deaf.replay(EventLog.read(saved_run))
    assert minutes(History.from_events(serve(same).history)) == minutes(History.read(saved_run))
    serve(deaf, Policy(drain_on_notice=False))
    assert [row.host for row in same.rows("lost")] == ["node2"]
    assert [row.host for row in deaf.rows("lost")][:3] == ["node1", "node2", "node3"]


def test_a_gangs_shared_warnings_and_ends_are_one_incident_each():
    simulation = Simulation(8)
    simulation.model("train", run_time="1h", save_on_signal=True, save_time="5s", exit_without_peer="1s")
    with Application("a", simulation) as app:
        job = app.add_job("train", ["train"], count=4, size=WHOLE_NODE, together=True)
        for fault in simulation.spot, simulation.kill_node, simulation.preempt, simulation.crash:
            simulation.advance("10m")
            fault(hosts=job.workers()[0].host)
        job.join()
    assert [each.kind for each in History.from_events(app.history)] == ["spot", "loss", "preempt", "crash"]


def test_a_crash_hits_its_host_if_a_worker_is_there_and_otherwise_another(tmp_path, caplog):
    (tmp_path / "crashes.csv").write_text(
        "time,host,exit code,group\n1h,node1,137,web\n2h,node4,137,web\n3h,node1,1,etl\n"
    )
    settings = {
        "cluster": {"nodes": 4},
        "groups": {"web": {"count": 2, "size": {"memory": "64g"}, "where": hosts("node1", "node2")}},
        "faults": [{"kind": "replay", "history": tmp_path / "crashes.csv"}],
    }
    trace = Scenario(settings).run().trace
    hit = [host for event, host in zip(trace["event"], trace["host"], strict=True) if event == "failed"]
    assert hit[0] == "node1"
    assert Counter(trace["event"])["failed"] == 2
    assert "no effect on the group 'etl'" in caplog.text
    assert Scenario(settings).changed({"faults.0.workers": "web"}).run().failures == 3
