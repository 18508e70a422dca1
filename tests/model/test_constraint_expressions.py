import copy
import functools
import operator
import pickle
from datetime import timedelta

import pytest

from raddle import (
    Constraint,
    ConstraintError,
    affinity,
    all_of,
    attribute,
    cardinality,
    hosts,
    max_per,
    max_per_node,
    parse_constraint,
    prefer,
    same,
)
from raddle.model.constraints import as_constraint

A, B, C = (attribute(name, "1") for name in "abc")


def test_a_constraint_is_a_value():
    where = (A & max_per_node(2)).or_after("5s")
    assert {where: "found"}[parse_constraint(str(where))] == "found"
    assert pickle.loads(pickle.dumps(where)) == copy.deepcopy(where) == where
    assert where not in (A, str(where), None)
    assert repr(A) == "parse_constraint('a=1')"
    with pytest.raises(AttributeError):
        where.note = "changed"


def test_long_chains_stay_shallow():
    parts = [attribute("a", str(n)) for n in range(1000)]
    assert functools.reduce(operator.and_, parts, Constraint()) == all_of(parts)
    assert len(functools.reduce(lambda rest, part: part | rest, parts).to_dict()["children"]) == 1000


def test_text_stands_for_a_constraint():
    assert "a=1" & B | "c=1" == (A & B) | C
    assert [as_constraint(where) for where in (None, "a=1", A)] == [Constraint(), A, A]


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: A and B, "write &"),
        (lambda: not A, "write &"),
        (lambda: A & None, "got None"),
        (lambda: A | 3, "got int"),
        (lambda: ~A.or_after("5s"), "cannot be negated"),
        (lambda: attribute("os"), "at least one value"),
        (lambda: attribute("java", 1.10), "must be a string, got 1.1"),
        (lambda: attribute("", "x"), "must not be empty"),
        (lambda: hosts([]), "at least one name"),
        (lambda: max_per_node(0), "from 1 to"),
        (lambda: max_per_node(1.5), "whole number"),
        (lambda: max_per_node(2**40), "whole number"),
        (lambda: affinity("zk", scope=""), "node, rack or an attribute"),
        (lambda: attribute("cuda", at_least=12.10), "a version in quotes; got 12.1"),
        (lambda: attribute("cuda", at_least="v12"), "a dotted version, such as 535 or 12.4; got 'v12'"),
        (lambda: attribute("cuda", below=-1), "below must be a whole number"),
        (lambda: max_per("zone", 0), "from 1 to"),
        (lambda: ~same("rack"), "cannot be negated"),
        (lambda: prefer(None), "got None"),
        (lambda: affinity("zk", namespace="others"), "not-self"),
        (lambda: affinity("zk", namespace="app-id"), "name an application"),
        (lambda: affinity("all/zk"), "namespace="),
        (lambda: cardinality("zk", min=3, max=2), "above the maximum"),
        (lambda: parse_constraint(b"a=1"), "must be a string"),
    ],
)
def test_slips_are_refused(build, complaint):
    with pytest.raises(ConstraintError, match=complaint):
        build()


def test_to_dict_extends_hadoops_tree():
    tags = {"type": "ALLOCATION_TAG", "key": "app-tag/t", "values": ["zk"]}
    os = {"type": "NODE_ATTRIBUTE", "key": "os", "values": ["a", "b"]}
    text = "or(notin,rack,app-tag/t/zk:os!=b,a:not(hosts(h)):after(1.5s:max_per_rack(2)))"
    assert parse_constraint(text).to_dict() == {
        "type": "or",
        "children": [
            {"type": "single", "scope": "rack", "min": 0, "max": 0, "op": "NO_OP", "targets": [tags]},
            {"type": "single", "scope": "node", "min": -1, "max": -1, "op": "NE", "targets": [os]},
            {"type": "not", "children": [{"type": "hosts", "values": ["h"]}]},
            {"type": "after", "seconds": 1.5, "children": [{"type": "cap", "scope": "rack", "max": 2}]},
        ],
    }


def test_to_dict_has_comparisons_and_the_terms_of_a_group():
    assert parse_constraint("and(spread(zone):same(rack):prefer(v>=1.2))").to_dict()["children"] == [
        {"type": "spread", "scope": "zone"},
        {"type": "same", "scope": "rack"},
        {"type": "prefer", "children": [{"type": "compare", "key": "v", "op": ">=", "value": "1.2"}]},
    ]


def test_stages_of_a_fallback():
    where = A.or_after("5s", B).or_after("1m", C) & max_per_node(2)
    assert where.stages() == [
        (timedelta(0), A & max_per_node(2)),
        (timedelta(seconds=5), (A | B) & max_per_node(2)),
        (timedelta(minutes=1), (A | B | C) & max_per_node(2)),
    ]


@pytest.mark.parametrize(
    ("text", "simpler"),
    [
        ("and(v>=9:v>10:v>=10.0:v<20)", "and(v>10:v<20)"),
        ("or(v>=9:v>10)", "v>=9"),
        ("and(v>=550:v<535)", "nowhere"),
        ("and(max_per(zone,3):max_per(zone,2):same(a):same(a))", "and(max_per(zone,2):same(a))"),
        ("not(in,zone,zk)", "not(in,zone,zk)"),
        ("and(prefer(and(a=1:a=1,2)):prefer(anywhere))", "prefer(a=1)"),
        ("and(and(a=1):anywhere:or(b=1:nowhere):a=1)", "and(a=1:b=1)"),
        ("not(not(hosts(h)))", "hosts(h)"),
        ("not(a=1)", "a!=1"),
        ("not(in,node,zk)", "notin,node,zk"),
        ("and(a=1,2,3:rm.yarn.io/a!=2)", "a=1,3"),
        ("or(a=1:a=2:hosts(x):hosts(y))", "or(a=1,2:hosts(x,y))"),
        ("or(a=1:a!=1)", "anywhere"),
        ("and(in,node,zk:cardinality,node,zk,0,4)", "cardinality,node,zk,1,4"),
        ("and(max_per_node(3):max_per_node(2):max_per_rack(9))", "and(max_per_node(2):max_per_rack(9))"),
        ("or(a=1:after(0s:b=1):after(5s:and(c=1:c=2)))", "or(a=1:after(0s:b=1))"),
        ("or(label(gpu):a=1:anywhere)", "or(label(gpu):anywhere)"),
    ],
)
def test_simplify(text, simpler):
    assert str(parse_constraint(text).simplify()) == simpler


@pytest.mark.parametrize(
    ("text", "contradicts"),
    [
        ("and(os=a:os=b)", True),
        ("and(label(a):label(b))", True),
        ("and(racks(/a):racks(/b))", True),
        ("and(hosts(a):not(hosts(A,b)))", True),
        ("and(in,node,zk,db:notin,rack,zk)", True),
        ("and(max_per_rack(2):not(max_per_node(2)))", True),
        ("and(or(a=1:b=1):or(a=2:b=2):a=3)", True),
        ("and(in,rack,zk:notin,node,zk)", False),
        ("and(in,node,all/zk:notin,node,zk)", False),
        ("and(hosts(n1):hosts(10.0.0.1))", False),
        ("or(and(os=a:os=b):after(5s:os=c))", False),
    ],
)
def test_contradictions(text, contradicts):
    assert parse_constraint(text).is_contradiction() == contradicts


def test_the_search_for_a_contradiction_is_bounded():
    pigeons = [" or(" + ":".join(f"hole{hole}={pigeon}" for hole in range(30)) + ")" for pigeon in range(31)]
    assert all_of(pigeons).simplify() == all_of(pigeons)
