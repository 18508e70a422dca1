from collections import Counter

import pytest

import raddle
from raddle import Cluster, Node, Resources, Simulation
from raddle.sim import Site
from scenarios.helpers import WORK, causes, cluster, nodes, total


def sites(group):
    return Counter(worker.site for worker in group.workers() if worker.state == "ready")


def five_in_each(start, names, **settings):
    simulation = Simulation({name: cluster(5, slots=1) for name in names}, **settings)
    app = start(simulation)
    service = app.add_service("w", WORK, count=5 * len(names))
    service.wait_ready()
    return simulation, app, service


@pytest.mark.parametrize("killed", [True, False])
def test_ending_reaches_every_site_that_answers_and_names_the_other(start, killed):
    simulation, app, _ = five_in_each(start, "ABC")
    simulation.silence(site="C")
    if killed:
        simulation.kill_application(site="A")
        simulation.run_until(lambda: app.closed, timeout="4s")
    began = simulation.now
    with pytest.raises(raddle.UnreachableError, match=f"of {app.ids['C']} in C \\(no answer\\)"):
        app.close()
    assert (simulation.now - began).total_seconds() == pytest.approx(30, abs=1)
    ends = simulation.rows("application_ended")
    assert [row.site for row in ends] == ["A", "B"]
    assert ends[-1].time <= began.total_seconds() + 1
    assert len(simulation.rows("exited")) == 15  # Those in C were stopped through their nodes.


def test_a_driver_that_is_back_before_its_masters_expire_adopts_each_container_once(start):
    simulation, app, service = five_in_each(start, "AB", master_expiry="600s")
    workers, ids = service.workers(), app.ids
    simulation.restart_driver(away="590s")
    simulation.advance("20m")
    assert (service.workers(), service.ended(), app.ids) == (workers, [], ids)
    assert (total(simulation, "asked"), total(simulation, "started")) == (10, 10)


def test_a_driver_that_is_back_too_late_hears_of_the_loss_and_gets_new_masters(start):
    simulation, app, service = five_in_each(start, "AB", master_expiry="600s")
    ids = app.ids
    simulation.restart_driver(away="610s")
    simulation.advance("1m")
    assert (causes(service), service.status().failures) == ({"unknown": 10}, 0)
    assert sites(service) == {"A": 5, "B": 5}
    assert not set(app.ids.values()) & set(ids.values())


def test_workers_go_to_the_site_that_has_their_data(start):
    simulation = Simulation({name: Cluster(nodes(4, 4, name)) for name in ("east", "west")})
    job = start(simulation).add_job("j", WORK, count=4, near=[["west1"], ["west2"], ["west4"], ["east3"]])
    assert job.join().node_local == 4
    assert Counter(end.worker.site for end in job.ended()) == {"west": 3, "east": 1}


def test_the_rest_go_by_weight_and_equal_names_do_not_collide(start):
    simulation = Simulation({"A": Site(4, weight=3), "B": Site(4)})
    service = start(simulation).add_service("w", WORK, count=12)
    service.wait_ready()
    assert sites(service) == {"A": 9, "B": 3}
    assert len({worker.container for worker in service.workers()}) == 9

    simulation.kill_node(site="B")
    simulation.advance("1m")
    assert (sites(service), causes(service)) == ({"A": 12}, {"node_lost": 3})


def test_a_notice_for_one_site_leaves_the_same_name_in_another_alone(start):
    simulation, app, service = five_in_each(start, "AB")
    simulation.spot("node1", site="A", notice="1m")
    assert app.notice("node2", "1m", site="B")
    with pytest.raises(raddle.InputError, match="no site 'C'"):
        app.notice("node2", "1m", site="C")
    simulation.advance("2m")
    assert {(end.worker.site, end.worker.host) for end in service.ended()} == {("A", "node1"), ("B", "node2")}


def test_two_sites_that_look_free_and_grant_nothing_do_not_pass_an_ask_between_them(start):
    labelled = Cluster([Node("gpu1", label="gpu", resources=Resources(cores=1, memory="1g"))])
    closed = Site(labelled, weight=9, queue_limit=Resources(memory="1m"))  # Headroom says nothing of a label.
    app = start(Simulation({"A": closed, "B": closed, "C": labelled}))
    service = app.add_service("w", WORK, count=1, where=raddle.label("gpu"))
    service.wait_ready(timeout="2m")
    assert sites(service) == {"C": 1}


@pytest.mark.parametrize("trouble", ["silence", "load"])
def test_the_share_of_a_silent_or_full_site_moves_and_its_late_grants_go_back(start, trouble):
    simulation = Simulation({"A": 4, "B": 4})
    service = start(simulation).add_service("w", WORK, count=12)
    simulation.run_until(lambda: total(simulation, "asked") == 12)
    getattr(simulation, trouble)(site="B", lasting="2m")
    service.wait_ready(timeout="1m")
    simulation.advance("5m")
    assert sites(service) == {"A": 12}
    assert max(row.running for row in simulation.rows()) == 12
    assert total(simulation, "released") == total(simulation, "granted") - 12 == 6 * (trouble == "silence")
    assert simulation.rows()[-1].asked == 0


def test_a_cap_on_a_zone_holds_after_a_take_over_while_a_site_is_silent(start):
    simulation = Simulation({name: Cluster(nodes(2, 2, name, zone="a")) for name in ("east", "west")})
    service = start(simulation).add_service("w", WORK, count=4, where="max_per(zone,2)")
    service.wait_ready(2)
    simulation.silence(site=next(iter(sites(service))), lasting="2m")
    simulation.restart_driver(away="1s")
    simulation.advance("5m")
    assert total(simulation, "started") == service.status().ready == 2
