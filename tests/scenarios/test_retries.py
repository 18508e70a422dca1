"""A job's retry starts only after the last attempt has ended. The test plays the manager and the nodes."""

from datetime import timedelta

import pytest

from raddle import Cluster, Node, Policy
from raddle._core import allocator as core
from raddle._core.cluster import SiteRules
from raddle._core.protocol import Exit, Grant, Registration, Reply

PREEMPTED, ABORTED, KILLED = (Exit("c1", status, "") for status in (-102, -100, -105))


class Played:
    """One worker that runs in c1, on the first of `sites`."""

    def __init__(self, *, is_job=True, sites=("",)):
        self.now = timedelta(0)
        self.allocator = core.Allocator(
            Policy()._to_core(), [core.SiteSpec(name=name) for name in sites], core.LogBuffer(), 0
        )
        for site in range(len(sites)):
            self.register(site)
        kind = core.GroupKind.job if is_job else core.GroupKind.service
        spec = core.GroupSpec(name="w", kind=kind, size={"memory": 1024})
        self.allocator.add_group(self.now, spec, 1, None)
        [ask] = self.beat().asks
        self.beat(grants=[Grant("c1", ask.id, "node1", {"memory": 1024})])
        assert self.allocator.may_launch(self.now, 0, "c1")
        self.allocator.launched(self.now, 0, "c1")
        assert self.actions() == ["launch"]

    def register(self, site=0):
        self.allocator.registered(self.now, site, Registration(SiteRules(), [], timedelta(0)))
        self.allocator.listed(self.now, site, Cluster.virtual(2)._core.nodes())

    def beat(self, **news):
        """A second later. Returns the call."""
        self.now += timedelta(seconds=1)
        call, reply = self.allocator.take_errand(self.now, 0).call, Reply()
        for name, value in news.items():
            setattr(reply, name, value)
        self.allocator.replied(self.now, 0, reply)
        self.allocator.check_invariants()
        return call

    def seconds_until_retry(self, most, node):
        """`node` is its answer to each kill: "runs", "silent" or an Exit."""
        for seconds in range(1, most + 1):
            self.beat()
            if "kill" in self.actions():
                if node == "silent":
                    self.allocator.node_silent(self.now, 0, "c1")
                else:
                    self.allocator.node_answered(self.now, 0, "c1", None if node == "runs" else node)
            if self.allocator.status(0).pending:
                return seconds
        return None

    def actions(self):
        return [action.kind.name for action in self.allocator.take_actions()]

    def causes(self):
        events = self.allocator.take_events()
        return [each.outcome.cause.name for each in events if each.kind == core.EventKind.worker_ended]


def test_it_waits_for_a_node_that_is_slow_to_kill_even_across_a_managers_restart():
    played = Played()
    played.beat(exits=[PREEMPTED])
    assert played.seconds_until_retry(60, "runs") is None
    played.register()
    assert played.seconds_until_retry(60, "runs") is None
    assert "1 worker is waiting for the last attempt to end." in played.allocator.explain(0).notes
    assert played.seconds_until_retry(6, KILLED) is not None
    assert (played.causes(), played.allocator.status(0).failures) == (["preempted"], 0)


def test_an_attempt_that_finishes_before_it_is_killed_is_not_run_again():
    played = Played()
    played.beat(exits=[PREEMPTED])
    assert played.seconds_until_retry(5, Exit("c1", 0, "")) is None
    assert (played.causes(), played.allocator.status(0).succeeded) == (["succeeded"], 1)


@pytest.mark.parametrize("taken", [PREEMPTED, ABORTED])
def test_a_silent_node_that_its_manager_still_has_gets_half_a_minute_to_kill(taken):
    played = Played()
    played.beat(exits=[taken])
    assert 30 <= played.seconds_until_retry(60, "silent") <= 36


def test_a_silent_node_that_its_manager_has_lost_is_not_waited_for():
    played = Played()
    played.beat(exits=[ABORTED], updated_nodes=[Node("node1", state="gone")._to_core()])
    assert played.seconds_until_retry(60, "silent") == 1
    assert played.causes() == ["node_lost"]


def test_a_process_that_cannot_be_killed_does_not_hang_the_job():
    played = Played()
    played.beat(exits=[PREEMPTED])
    assert played.seconds_until_retry(1000, "runs") == pytest.approx(15 * 60, abs=2)


def test_a_service_is_replaced_without_waiting():
    played = Played(is_job=False)
    played.beat(exits=[PREEMPTED])
    assert (played.allocator.status(0).pending, played.causes()) == (1, [])
    played.seconds_until_retry(1, KILLED)
    assert played.causes() == ["preempted"]


def test_a_container_that_a_restarted_manager_does_not_know_is_stopped_through_its_node():
    played = Played()
    played.register()
    played.beat()
    assert played.beat(survivors=[Grant("c1", 0, "node1", {})]).releases == ["c1"]
    assert played.seconds_until_retry(60, "runs") is None
    assert played.seconds_until_retry(6, KILLED) is not None


def test_the_containers_of_a_site_that_is_given_up_are_stopped_through_their_nodes():
    played = Played(sites=("a", "b"))
    played.allocator.unreachable(played.now, 0, "no answer")
    played.allocator.advance(played.now + timedelta(minutes=15))
    assert (played.actions(), played.allocator.status(0).pending) == (["kill"], 1)
