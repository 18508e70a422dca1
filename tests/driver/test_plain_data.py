"""Events can be stored and sent, and public objects take no assignments."""

import copy
import dataclasses
import pickle
from datetime import timedelta
from unittest import mock

import pytest

import raddle
from raddle import Application, InputError, Policy, Simulation, events
from raddle.sim import Scenario


@pytest.fixture(scope="module")
def history():
    simulation = Simulation(4)
    simulation.model("bad", run_time="1s", exit_code=1)
    with Application("all", simulation, policy=Policy(max_failures=1)) as app:
        app.add_job("good", ["true"])
        app.add_job("bad", ["false"])
        app.add_job("huge", ["true"], where="disk=none")
        app.add_service("unwanted", ["serve"]).cancel()
        cache = app.add_service("cache", ["serve"], count=2, signal_on_drain=False)
        simulation.advance("1m")
        app.set_scheduler_excluded(["node1", "node2", "node3", "node4"])
        host = cache.workers()[0].host
        simulation.drain(host)
        simulation.advance("30s")
        simulation.recommission(host)
        simulation.advance("1m")
        app.set_scheduler_excluded([])
        simulation.restart_manager(lasting="10s")
        simulation.advance("1m")
    return app.history


def kinds_of(base):
    return [kind for each in base.__subclasses__() for kind in kinds_of(each) or [each]]


@pytest.mark.parametrize("kind", [*kinds_of(events.Event), events.GroupFailed])
def test_every_kind_of_event_can_be_pickled_and_copied(history, kind):
    event = next(each for each in history if type(each) is kind)
    for twin in pickle.loads(pickle.dumps(event)), copy.copy(event), copy.deepcopy(event):
        assert (twin, str(twin), hash(twin)) == (event, str(event), hash(event))
    assert not any(map(callable, dataclasses.asdict(event).values()))


def test_only_the_live_event_releases_a_draining_worker():
    with Application("test", Simulation(4)) as app:
        cache = app.add_service("cache", ["serve"], count=1, signal_on_drain=False)
        cache.wait_ready()
        cache.drain("cache-0", within="1h")
        event = next(app.events(events.WorkerDraining))
        with pytest.raises(InputError, match="copy"):
            pickle.loads(pickle.dumps(event)).acknowledge()
        event.acknowledge()
        assert next(app.events(events.WorkerEnded)).time < timedelta(minutes=5)


# A Group is always a Job or a Service. A Block has slots, and Python refuses it with an error of its own.
PUBLIC = [
    each
    for each in (*(getattr(raddle, name) for name in raddle.__all__), Scenario)
    if isinstance(each, type) and not issubclass(each, Exception) and each not in (raddle.Group, raddle.Block)
]


@pytest.mark.parametrize("kind", PUBLIC)
def test_no_public_object_takes_an_attribute_that_it_would_ignore(kind):
    made = tuple.__new__(kind) if issubclass(kind, tuple) else object.__new__(kind)
    with pytest.raises(AttributeError, match="wanted"):
        made.wanted = 5


def test_an_attribute_that_an_object_shows_cannot_be_replaced():
    plan = raddle.place(raddle.Cluster.virtual(2), 2)
    with pytest.raises(AttributeError, match=r"Plan\.count cannot be set"):
        plan.count = 5
    assert plan.count == 2


def test_subclasses_and_mocks_may_set_attributes():
    class Mine(Simulation):
        pass

    mine, simulation = Mine(), Simulation()
    mine.note = "kept"
    with mock.patch.object(simulation, "advance", return_value="mocked"):
        assert (mine.note, simulation.advance("1s")) == ("kept", "mocked")
