"""Scopes, `spread`, `same` and `prefer` in `place`: examples, then seeded small problems against brute force."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from raddle import Cluster, Node, Resources, attribute, max_per, max_per_node, place, prefer, same, spread

SIZE = Resources(cores=1, memory="1g")


def node(name, slots, rack="/r", used=0, site="", **attributes):
    """A node that holds `slots` workers, of which others use `used`."""
    return Node(
        name,
        rack=rack,
        resources=Resources(cores=slots, memory=f"{slots}g"),
        used=Resources(cores=used, memory=f"{used}g"),
        attributes=attributes,
        site=site,
    )


def hosts_of(nodes, count, where, **options):
    return dict(place(Cluster(nodes), count, size=SIZE, where=where, **options).hosts)


def test_a_full_zone_holds_a_spread_back_and_is_named():
    nodes = [node("a", 9, zone="a"), node("b", 9, zone="b"), node("c", 9, used=8, zone="c"), node("x", 9)]
    plan = place(Cluster(nodes), 9, size=SIZE, where=spread("zone"))
    assert plan.hosts == {"a": 2, "b": 2, "c": 1}
    assert str(plan.explain()).splitlines() == [
        "5 of 9 workers fit: of 4 nodes, 1 does not have 1 core free, 1 lacks zone, "
        "2 would make the spread by zone uneven",
        "spread(zone) needs the next worker where there are fewest, such as c with 1",
    ]
    assert hosts_of(nodes, 9, spread("zone"), exclude=["c"]) in ({"a": 5, "b": 4}, {"a": 4, "b": 5})
    assert hosts_of(nodes, 10, prefer(spread("zone")) & "zone=a,b,c") in (
        {"a": 5, "b": 4, "c": 1},
        {"a": 4, "b": 5, "c": 1},
    )


def test_same_takes_the_best_for_the_data_and_then_the_tightest_fit():
    nodes = [node("small", 3, "/r1"), node("huge", 20, "/r2"), node("a", 3, "/r3"), node("b", 3, "/r3")]
    assert hosts_of(nodes, 4, same("rack")) == {"a": 2, "b": 2}
    assert hosts_of(nodes, 4, same("rack"), near=[["small"], ["small"], ["huge"]]) == {"huge": 4}
    assert hosts_of(nodes, 4, same("rack"), running=["small"]) == {"small": 3}


def test_a_group_that_must_widen_is_planned_afresh_in_the_wider_scope():
    nodes = [node("big", 5, "/r1", zone="a"), node("b1", 4, "/r2", zone="b"), node("b2", 3, "/r3", zone="b")]
    where = same("rack").or_after("1m", same("zone"))
    assert hosts_of(nodes, 5, where) == {"big": 5}
    assert hosts_of(nodes, 6, where) == {"b1": 4, "b2": 2}


def test_a_fallback_inside_same_or_spread_is_used_no_more_than_it_must():
    nodes = [
        node("a1", 3, "/r1", zone="a", gpu="a100"),
        node("a2", 9, "/r1", zone="a", gpu="v100"),
        node("b1", 1, "/r2", zone="b", gpu="a100"),
        node("b2", 9, "/r2", zone="b", gpu="v100"),
    ]
    gpus = attribute("gpu", "a100").or_after("5m", "gpu=v100")
    assert hosts_of(nodes, 6, same("rack") & gpus) == {"a1": 3, "a2": 3}
    assert hosts_of(nodes, 6, spread("zone") & gpus) == {"a1": 3, "b1": 1, "b2": 2}


def test_preferences_count_in_order_and_before_locality():
    nodes = [node("both", 1, a="1", b="1"), node("a", 1, a="1"), node("b", 1, b="1"), node("data", 9)]
    where = prefer("a=1") & prefer("b=1")
    for count in range(1, 5):
        assert set(hosts_of(nodes, count, where, near=[["data"]] * 9)) == set(
            ["both", "a", "b", "data"][:count]
        )
    assert place(Cluster(nodes), 3, size=SIZE, where=prefer("a=2")).explain().notes == (
        "3 workers do not get prefer(a=2)",
        'no node passes a=2: its values are "1"',
    )


def test_a_preference_for_a_label_brings_its_partition_within_reach():
    nodes = [node("plain", 9), Node("gpu", resources=Resources(cores=2, memory="2g"), label="gpu")]
    assert hosts_of(nodes, 3, prefer("label(gpu)")) == {"gpu": 2, "plain": 1}


def test_a_value_is_one_across_sites_and_a_rack_is_not():
    nodes = [node("a", 2, site="east", zone="z"), node("b", 2, site="west", zone="z")]
    assert sum(hosts_of(nodes, 4, same("zone")).values()) == 4
    assert sum(hosts_of(nodes, 4, same("rack")).values()) == 2
    assert sum(hosts_of(nodes, 4, max_per("zone", 3)).values()) == 3


def test_a_scope_that_no_node_has_is_explained():
    plan = place(Cluster([node("a", 1, zone="z")]), 1, size=SIZE, where=spread("zones"))
    assert str(plan.explain()).splitlines() == [
        "0 of 1 worker fits: of 1 node, 1 lacks zones",
        'no node passes spread(zones): the attributes are "zone"',
    ]


def test_two_spreads_hold_together_on_a_large_uneven_cluster():
    nodes = [node(f"n{n}", 4, f"/r{n % 23}", zone="abc"[n % 23 % 3]) for n in range(690)]
    plan = place(Cluster(nodes), 300, size=SIZE, where=spread("zone") & spread("node") & max_per_node(1))
    assert Counter(nodes[n].attributes["zone"] for n in plan.node_of) == dict.fromkeys("abc", 100)


@dataclass(frozen=True)
class Rules:
    """A constraint in plain terms. Zones cross racks, and some nodes have none."""

    caps: dict = field(default_factory=dict)
    spread: tuple = ()
    same: tuple = ()
    prefer: tuple = ()
    least_driver: int = 0

    def __str__(self):
        parts = [f"max_per({scope},{most})" for scope, most in self.caps.items()]
        parts += [f"{test}({scope})" for test in ("spread", "same") for scope in getattr(self, test)]
        parts += [f"prefer({name}=1)" for name in self.prefer]
        return f"and({':'.join([*parts, f'driver>={self.least_driver}'])})"


ALL_RULES = [
    Rules(caps={"zone": 2}, least_driver=9),
    Rules(caps={"zone": 2, "rack": 1}),
    Rules(caps={"zone": 3, "rack": 2, "node": 1}),
    Rules(spread=("zone",)),
    Rules(spread=("rack",), least_driver=9),
    Rules(spread=("node",)),
    Rules(spread=("zone",), caps={"node": 1}),
    Rules(spread=("zone",), caps={"rack": 2}),
    Rules(spread=("zone", "rack")),
    Rules(same=("rack",)),
    Rules(same=("zone",), caps={"rack": 2}),
    Rules(same=("zone", "rack")),
    Rules(same=("zone",), spread=("rack",)),
    Rules(prefer=("ssd",)),
    Rules(prefer=("ssd", "fast"), caps={"zone": 2}),
    Rules(prefer=("ssd",), spread=("zone",)),
    Rules(prefer=("ssd",), same=("rack",)),
]


class Problem:
    def __init__(self, seed, rules):
        draw = random.Random(f"{seed} {rules}")
        self.rules, self.nodes = rules, range(draw.randint(3, 6))
        self.values = {
            "node": list(self.nodes),
            "rack": [draw.randint(0, 2) for _ in self.nodes],
            "zone": [draw.choice([*"aabbcc", None]) for _ in self.nodes],
            "driver": [draw.choice([8, 9, 10, 11]) for _ in self.nodes],
            "ssd": [draw.randint(0, 1) for _ in self.nodes],
            "fast": [draw.randint(0, 1) for _ in self.nodes],
        }
        self.slots = [draw.choice([0, 1, 1, 2, 2, 3]) for _ in self.nodes]
        self.running = [int(draw.random() < 0.1) for _ in self.nodes]
        self.excluded = [n for n in self.nodes if draw.random() < 0.1]
        self.blocks = [draw.sample(self.nodes, draw.randint(1, 2)) for _ in range(draw.randint(1, 12))]
        self.count = sum(self.running) + draw.randint(1, 6)

    def __repr__(self):
        return repr(vars(self))

    def place(self):
        def made(n):
            attributes = {
                k: str(self.values[k][n])
                for k in ("zone", "driver", "ssd", "fast")
                if self.values[k][n] is not None
            }
            used = self.running[n] + 1
            return node(f"n{n}", self.slots[n] + used, f"/r{self.values['rack'][n]}", used, **attributes)

        plan = place(
            Cluster(map(made, self.nodes)),
            self.count,
            size=SIZE,
            near=[[f"n{n}" for n in block] for block in self.blocks],
            where=str(self.rules),
            exclude=[f"n{n}" for n in self.excluded],
            running={f"n{n}": count for n, count in enumerate(self.running)},
        )
        return plan, tuple(plan.hosts.get(f"n{n}", 0) - self.running[n] for n in self.nodes)

    def is_allowed(self, n):
        scopes = [*self.rules.caps, *self.rules.spread, *self.rules.same]
        has_values = all(self.values[scope][n] is not None for scope in scopes)
        return has_values and n not in self.excluded and self.values["driver"][n] >= self.rules.least_driver

    def holds(self, added):
        def beside(scope, n):
            values = self.values[scope]
            return sum(added[m] + self.running[m] for m in self.nodes if values[m] == values[n])

        everyone = sum(added) + sum(self.running)
        with_all = [n for n in self.nodes if all(beside(scope, n) == everyone for scope in self.rules.same)]
        over = [n for n in with_all if self.is_allowed(n)]
        return all(
            n in over
            and all(beside(scope, n) <= most for scope, most in self.rules.caps.items())
            and all(beside(scope, n) <= beside(scope, m) + 1 for scope in self.rules.spread for m in over)
            for n in self.nodes
            if added[n]
        )

    def placements(self):
        """Every count of new workers by node that keeps the rules."""
        every = itertools.product(*(range(slots + 1) for slots in self.slots))
        return [
            added for added in every if sum(added) + sum(self.running) <= self.count and self.holds(added)
        ]

    def preferred(self, added):
        """The workers on each kind of node, from the most preferred down."""
        kinds = [tuple(self.values[name][n] for name in self.rules.prefer) for n in self.nodes]
        order = itertools.product((1, 0), repeat=len(self.rules.prefer))
        return [sum(added[n] for n in self.nodes if kinds[n] == kind) for kind in order]

    def node_local(self, added):
        share = -(-len(self.blocks) // self.count)
        seats = [n for n in self.nodes for _ in range((added[n] + self.running[n]) * share)]
        worth = np.array([[n in block for n in seats] for block in self.blocks], dtype=int)
        return int(worth[linear_sum_assignment(worth, maximize=True)].sum())


@pytest.mark.parametrize("rules", ALL_RULES, ids=str)
def test_small_plans_match_brute_force(rules):
    less_local = []
    for seed in range(80):
        case = Problem(seed, rules)
        plan, added = case.place()
        placements = case.placements()
        assert added in placements, case

        best = max((sum(each), case.preferred(each)) for each in placements)
        assert (sum(added), case.preferred(added)) == best, case
        local = {
            each: case.node_local(each) for each in placements if (sum(each), case.preferred(each)) == best
        }
        assert plan.node_local == local[added] <= max(local.values()) <= plan.node_local_bound, case
        less_local += [seed] * (plan.node_local < max(local.values()))

        assert Counter(filter(None, plan.node_reasons)) == {
            each: each.nodes for each in plan.explain().reasons
        }
        assert not plan.unplaced or all(plan.node_reasons), case
    assert less_local == []
