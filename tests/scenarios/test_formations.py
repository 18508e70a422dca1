"""Scopes, `spread`, `same` and `prefer` in a run, on a manager that knows no constraints."""

from collections import Counter

import pytest

import raddle
from raddle import Cluster, Node, Resources, Simulation, attribute, max_per, prefer, same, spread
from raddle.sim import Scenario, Site
from scenarios.helpers import WORK, hosts, seen, total

pytestmark = pytest.mark.parametrize("seed", range(3))


def zones(slots=4, **sizes):
    """Zones of so many nodes. Node a1 is in zone a and rack /a1, as is a3; a2 and a4 are in /a0."""
    size = Resources(cores=slots, memory=f"{slots}g")
    return [
        Node(
            f"{zone}{n}",
            rack=f"/{zone}{n % 2}",
            resources=size,
            attributes={"zone": zone, "disk": "ssd" if n == 1 else "hdd"},
        )
        for zone, count in sizes.items()
        for n in range(1, count + 1)
    ]


def stock(nodes, seed, **site):
    return Simulation(Site(Cluster(nodes), constraints=False, **site), seed=seed)


def by_zone(group):
    return Counter(host[0] for host in hosts(group).elements())


def racks(group):
    return {f"/{host[0]}{int(host[1]) % 2}" for host in hosts(group)}


@pytest.mark.parametrize("strategy", ["plan", "spark"])
def test_a_spread_holds_through_scaling_losses_and_drains(start, seed, strategy):
    simulation = stock(zones(a=6, b=3, c=2, slots=8), seed)
    service = start(simulation, strategy=strategy).add_service("w", WORK, count=12, where=spread("zone"))

    def settled():
        simulation.advance("3m")
        assert service.status().ready == service.status().target
        return sorted(by_zone(service).values())

    assert settled() == [4, 4, 4]
    service.scale(22)
    assert settled() == [7, 7, 8]
    simulation.kill_node("c1")
    simulation.drain("b1", notice="1m")
    assert settled() == [7, 7, 8]
    service.scale(7)
    assert settled() == [2, 2, 3]
    simulation.kill_node("c2")
    assert settled() == [3, 4]


def test_a_spread_near_its_data_is_granted_as_planned_and_wastes_no_container(start, seed):
    nodes = zones(a=4, b=4, c=4)
    blocks = [[host] for host in ["a1", "a2", "a3", "a4", "b2", "b3", "b4", "c1", "c4", "a1"]]
    simulation = stock(nodes, seed)
    job = start(simulation).add_job("j", WORK, count=10, near=blocks, where=spread("zone"))
    planned = raddle.place(Cluster(nodes), 10, near=blocks, where=spread("zone"))
    assert job.join().node_local == planned.node_local == 9
    assert total(simulation, "granted") == 10


def test_a_full_zone_holds_a_spread_back_until_it_has_room(start, seed):
    simulation = stock(zones(a=2, b=2, c=1), seed)
    simulation.load("c1", lasting="5m")
    service = start(simulation).add_service("w", WORK, count=9, where=spread("zone"))
    simulation.advance("4m")
    assert by_zone(service) == {"a": 1, "b": 1}
    assert "4 would make the spread by zone uneven" in str(service.explain())
    assert "such as c with 0" in str(service.explain())
    simulation.advance("2m")
    assert by_zone(service) == {"a": 3, "b": 3, "c": 3}


def test_a_spread_is_even_within_what_the_queue_gives(start, seed):
    simulation = stock(zones(a=4, b=4, c=4), seed, queue_limit=Resources(memory="9g"))
    service = start(simulation).add_service("w", WORK, count=30, where=spread("zone"))
    simulation.advance("2m")
    assert by_zone(service) == {"a": 3, "b": 3, "c": 3}


@pytest.mark.parametrize("is_silent", [False, True])
def test_scaling_down_gives_up_running_workers_where_a_waiting_one_is_needed(start, seed, is_silent):
    simulation = stock(zones(a=2, b=2, c=1), seed)
    app = start(simulation)
    service = app.add_service("w", WORK, count=12, where=spread("zone"))
    service.wait_ready()
    app.add_service("rival", WORK, count=4, where="zone=c")
    service.stop([worker for worker in service.workers() if worker.host == "c1"])
    simulation.advance("1m")
    assert by_zone(service)["c"] < 2
    if is_silent:
        simulation.silence(lasting="2m")
        simulation.run_until(lambda: seen(app, raddle.events.ManagerLost))
    service.scale(6)
    simulation.advance("3m")
    assert (by_zone(service)["a"], by_zone(service)["b"]) == (2, 2)


@pytest.mark.parametrize("scope", ["zone", "rack"])
def test_scaling_down_just_after_a_take_over_keeps_the_spread(start, seed, scope):
    simulation = stock(zones(a=1, b=1), seed)
    service = start(simulation).add_service("w", WORK, count=8, where=spread(scope))
    service.wait_ready()
    simulation.silence(lasting="1m")
    simulation.restart_driver()
    service.scale(4)
    simulation.advance("3m")
    assert (by_zone(service), total(simulation, "started")) == ({"a": 2, "b": 2}, 8)


def test_two_spreads_hold_together(start, seed):
    simulation = stock(zones(a=4, b=2), seed)
    service = start(simulation).add_service("w", WORK, count=9, where=spread("zone") & spread("node"))
    simulation.advance("1m")
    assert (by_zone(service), set(hosts(service).values())) == ({"a": 5, "b": 4}, {1, 2})
    service.scale(5)
    simulation.advance("1m")
    assert (by_zone(service), set(hosts(service).values())) == ({"a": 3, "b": 2}, {1})


def test_a_cap_on_a_zone_lets_a_replacement_start_while_its_worker_drains(start, seed):
    simulation = stock(zones(a=4, b=4), seed)
    service = start(simulation).add_service("w", WORK, count=5, where=max_per("zone", 2))
    simulation.advance("1m")
    assert by_zone(service) == {"a": 2, "b": 2}
    assert "8 have reached max_per(zone,2)" in str(service.explain())
    leaving = min(hosts(service))
    simulation.drain(leaving, notice="1h")
    simulation.advance("20s")
    assert (by_zone(service), hosts(service)[leaving]) == ({"a": 2, "b": 2}, 0)


def test_affinity_takes_an_attribute_as_its_scope(start, seed):
    app = start(stock(zones(a=3, b=3, c=3), seed))
    app.add_service("db", WORK, count=1, where="hosts(b2)").wait_ready()
    near = app.add_service("near", WORK, count=6, where=raddle.affinity("db", scope="zone"))
    far = app.add_service("far", WORK, count=6, where=raddle.anti_affinity("db", scope="zone"))
    near.wait_ready()
    far.wait_ready()
    assert (set(by_zone(near)), set(by_zone(far))) == ({"b"}, {"a", "c"})


@pytest.mark.parametrize("strategy", ["plan", "spark"])
def test_same_keeps_replacements_in_the_rack_and_moves_once_nothing_is_left_there(start, seed, strategy):
    simulation = stock(zones(a=4, b=2, c=6), seed)
    service = start(simulation, strategy=strategy).add_service("w", WORK, count=6, where=same("rack"))
    service.wait_ready()
    assert racks(service) == {"/a1"}  # The first of the tightest fits.
    simulation.kill_node("a1")
    simulation.advance("3m")
    assert hosts(service) == {"a3": 4}
    assert "same(rack) keeps the group to /a1" in str(service.explain())
    simulation.drain("a3", notice="10m")
    simulation.advance("1m")
    assert (service.status().ready, racks(service)) == (6, {"/a0"})


def test_a_worker_that_stays_after_all_keeps_its_rack_against_grants_in_the_same_reply(start, seed):
    simulation = stock(zones(a=1, b=1), seed)
    service = start(simulation).add_service("w", WORK, count=2, where=same("rack"))
    service.wait_ready()
    [home] = hosts(service)
    simulation.drain(home, notice="10m")
    simulation.run_until(lambda: service.status().draining == 2)
    service.stop(service.workers()[0])
    simulation.run_until(lambda: total(simulation, "granted") == 4)
    simulation.recommission(home)
    simulation.advance("5m")
    assert total(simulation, "released") > 0
    assert hosts(service) == {home: 2}


def test_same_goes_to_the_data(start, seed):
    job = start(stock(zones(a=4, b=4), seed)).add_job(
        "j", WORK, count=3, near=[["b2"], ["b4"], ["a1"]], where=same("rack")
    )
    assert job.join().node_local == 2


def test_two_groups_that_come_together_do_not_choose_one_rack(start, seed):
    app = start(stock(zones(a=4), seed))
    first, second = (app.add_service(name, WORK, count=6, where=same("rack")) for name in ("x", "y"))
    first.wait_ready(timeout="1m")
    second.wait_ready(timeout="1m")
    assert racks(first) | racks(second) == {"/a0", "/a1"}


def test_a_service_waits_for_a_value_that_can_hold_it_rather_than_start_in_one_that_cannot(start, seed):
    simulation = stock(zones(a=1, b=2), seed)
    simulation.load(where="zone=b", lasting="5m")
    service = start(simulation).add_service("w", WORK, count=6, where=same("zone"))
    simulation.advance("4m")
    assert "For same(zone), the group asks for nodes in b." in str(service.explain())
    service.wait_ready(timeout="2m")


def test_a_value_that_looks_free_and_grants_nothing_is_given_up(start, seed):
    simulation = stock(zones(a=1, b=2), seed)
    simulation.kill_node("a1", lasting="1h", delay="10m")
    service = start(simulation).add_service("w", WORK, count=4, where=same("zone"))
    simulation.advance("20s")
    assert "the group asks for nodes in a" in str(service.explain())
    service.wait_ready(timeout="1m")
    assert by_zone(service) == {"b": 4}


def test_same_keeps_out_of_a_site_whose_queue_has_no_room_for_the_group(start, seed):
    tight = Site(Cluster(zones(a=1, slots=8)), queue_limit=Resources(memory="6g"))
    app = start(Simulation({"tight": tight, "roomy": Cluster(zones(b=1, slots=9))}, seed=seed))
    size = Resources(cores=1, memory="1g")
    app.add_service("first", WORK, count=2, size=size, where="zone=a").wait_ready()
    service = app.add_service("w", WORK, count=6, size=size, where=same("rack"))
    service.wait_ready(timeout="1m")
    assert by_zone(service) == {"b": 6}


def test_the_whole_group_widens_at_once_and_its_replacements_do_not_wait_again(start, seed):
    simulation = stock(zones(a=1, b=4, slots=2), seed)
    service = start(simulation).add_service(
        "w", WORK, count=5, where=same("rack").or_after("2m", same("zone"))
    )
    simulation.advance("90s")
    assert (service.status().ready, len(racks(service))) == (4, 1)
    due = "The fallback after 2 min is due in 30 s. It allows or(same(rack):same(zone))."
    assert due in service.explain().notes
    service.scale(6)
    simulation.advance("35s")
    assert by_zone(service) == {"b": 6}
    service.stop(service.workers()[0])
    simulation.advance("20s")
    assert by_zone(service) == {"b": 6}


def test_a_gang_starts_again_in_another_rack_once_its_own_cannot_hold_it(start, seed):
    simulation = stock(zones(a=4, slots=2), seed)
    simulation.model("g", run_time="10m")
    gang = start(simulation).add_job("g", WORK, count=4, together=True, where=same("rack"))
    simulation.advance("1m")
    assert hosts(gang) == {"a1": 2, "a3": 2}
    simulation.kill_node("a3")
    simulation.advance("3m")
    assert hosts(gang) == {"a2": 2, "a4": 2}


def test_a_gang_reaches_a_fallback_that_is_further_off_than_it_holds_its_grants(start, seed):
    simulation = stock(zones(a=4, slots=2), seed)
    simulation.model("g", run_time="1h")
    gang = start(simulation).add_job(
        "g", WORK, count=6, together=True, where=same("rack").or_after("5m", same("zone"))
    )
    simulation.advance("299s")
    assert not hosts(gang)
    simulation.advance("5m")
    assert by_zone(gang) == {"a": 6}


def test_a_small_zone_that_has_died_does_not_make_a_spread_gang_unplaceable(start, seed):
    simulation = stock(zones(a=1, b=1) + zones(c=1, slots=1), seed)
    app = start(simulation)
    app.add_job("first", WORK).join()
    simulation.kill_node("c1")
    simulation.advance("1m")
    gang = app.add_job("g", WORK, count=8, together=True, where=spread("zone"))
    gang.join()
    assert Counter(end.worker.host for end in gang.ended()) == {"a1": 4, "b1": 4}


def test_a_preference_that_no_node_meets_is_warned_of_once(start, seed, caplog):
    service = start(stock(zones(a=2), seed)).add_service("w", WORK, count=1, where=prefer("disk=sdd"))
    service.wait_ready()
    service.scale(2)
    service.wait_ready()
    assert [record.message for record in caplog.records] == [
        'w has a preference, but no node passes disk=sdd: its values are "hdd", "ssd"'
    ]


def test_a_scenario_file_takes_the_terms_of_a_whole_group(seed, tmp_path):
    path = tmp_path / "zones.yaml"
    path.write_text(
        """
        version: 1
        duration: 2m
        cluster:
          nodes:
            - {name: a, count: 6, attributes: {zone: a, driver: "550"}}
            - {name: b, count: 1, attributes: {zone: b, driver: "535.1"}}
            - {name: c, count: 6, attributes: {zone: c, driver: "470"}}
        groups:
          w: {count: 6, where: "and(spread(zone):driver>=535)"}
        """
    )
    trace = Scenario.read(path).run(seed=seed).trace
    started = [
        host[0] for event, host in zip(trace["event"], trace["host"], strict=True) if event == "started"
    ]
    assert Counter(started) == {"a": 3, "b": 3}


def test_failures_do_not_exclude_the_last_node_of_the_groups_rack(start, seed):
    simulation = stock(zones(a=4, slots=1), seed)
    app = start(simulation, max_failures=100, max_failures_per_node=1, stable_after="1s", exclude_for="1h")
    service = app.add_service("w", WORK, count=2, where=same("rack") & "max_per_node(1)")
    for _ in range(5):
        service.wait_ready(timeout="2m")
        simulation.crash(hosts="a1")
        simulation.advance("5s")
    assert seen(app, raddle.events.NodeExcluded) == []


@pytest.mark.parametrize(
    "near", [None, [["a2"], ["a3"], ["b2"]] * 2, raddle.HostCounts({"a2": 9, "b3": 9}, tasks=18)]
)
def test_a_preference_comes_before_the_data_for_replacements_too_and_adds_no_wait(start, seed, near):
    simulation = stock(zones(a=3, b=3, slots=2), seed)
    service = start(simulation).add_service("w", WORK, count=3, near=near, where=prefer("disk=ssd"))
    service.wait_ready()
    assert set(hosts(service)) == {"a1", "b1"}
    service.stop(service.workers()[0])
    simulation.advance("20s")
    assert (set(hosts(service)), service.status().ready) == ({"a1", "b1"}, 3)
    service.scale(6)
    service.wait_ready(timeout="2.9s")
    assert hosts(service)["a1"] + hosts(service)["b1"] == 4
    service.scale(4)
    simulation.advance("1m")
    assert hosts(service) == {"a1": 2, "b1": 2}


def test_a_comparison_holds_where_the_manager_places_the_group(start, seed):
    nodes = [
        Node(f"n{v}", resources=Resources(cores=4, memory="4g"), attributes={"driver": v})
        for v in ("99", "535.10", "550")
    ]
    where = attribute("driver", at_least=535, below="550")
    service = start(Simulation(Cluster(nodes), seed=seed)).add_service(
        "w", WORK, count=3, where=where, visible_tags=True
    )
    service.wait_ready()
    assert hosts(service) == {"n535.10": 3}


@pytest.mark.parametrize(
    "where", ["spread(zone)", "same(rack)", "prefer(disk=ssd)", "max_per(zone,2)", "in,zone,db"]
)
def test_what_the_manager_cannot_honour_is_refused_by_name(start, seed, where):
    app = start(Simulation(seed=seed))
    for options in {"where": where, "visible_tags": True}, {"where": f"and({where}:notin,node,not-self/x)"}:
        with pytest.raises(raddle.InputError, match="the resource manager must place it") as refusal:
            app.add_service("w", WORK, **options)
        assert str(refusal.value).endswith(where)


def test_sparks_strategy_refuses_a_preference(start, seed):
    with pytest.raises(raddle.InputError, match=r"prefer\(disk=ssd\)"):
        start(Simulation(seed=seed), strategy="spark").add_service("w", WORK, where=prefer("disk=ssd"))
