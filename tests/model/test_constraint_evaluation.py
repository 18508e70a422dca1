import pytest

from raddle import Cluster, InputError, Node, attribute, parse_constraint, place, racks

CLUSTER = Cluster(
    [
        Node("a.example.com", rack="/r1", attributes={"os": "rhel9", "host": "A"}, aliases=("10.0.0.1",)),
        Node("b", rack="/r1", attributes={"os": "rhel8", "host": "B"}),
        Node("c", rack="/r2"),
        Node("g", rack="/r2", attributes={"os": "rhel9"}, label="gpu"),
    ]
)
TAGS = {"zk": {"a": 1}, "db": {"a": 1, "c": 3}, "worker": {"b": 2}}


@pytest.mark.parametrize(
    ("text", "allowed", "reasons"),
    [
        ("anywhere", "abc", []),
        ("os=rhel9", "a", ["2 lack os=rhel9"]),
        ("rm.yarn.io/os=rhel8,rhel9", "ab", ["1 lacks rm.yarn.io/os=rhel8,rhel9"]),
        ("os!=rhel9", "bc", ["1 has os=rhel9"]),
        ("hosts(10.0.0.1,B.example.com)", "ab", ["1 is not in hosts(10.0.0.1,B.example.com)"]),
        ("not(racks(r1))", "c", ["2 fail not(racks(r1))"]),
        ("in,node,zk,db", "a", ["1 holds no db", "1 holds no zk"]),
        ("in,rack,zk", "ab", ["1 is in a rack that holds no zk"]),
        ("notin,node,all/db", "b", ["2 already hold all/db"]),
        ("notin,node,not-self/db", "abc", []),
        ("cardinality,node,zk,db,0,1", "ab", ["1 fails cardinality,node,db,0,1"]),
        ("cardinality,node,worker,0,2", "abc", []),
        ("max_per_node(2)", "ac", ["1 is at the limit of 2 workers per node"]),
        ("max_per_rack(2)", "c", ["2 are at the limit of 2 workers per rack"]),
        ("in,os,zk", "a", ["1 lacks os", "1 fails in,os,zk"]),
        ("not(in,os,zk)", "bc", ["1 fails not(in,os,zk)"]),
        ("max_per(os,2)", "a", ["1 lacks os", "1 has reached max_per(os,2)"]),
        ("spread(rack)", "c", ["2 would make the spread by rack uneven"]),
        ("same(rack)", "ab", ["1 does not share the group's rack"]),
        ("or(same(node):racks(r2))", "bc", ["1 does not share the group's node"]),
        ("prefer(os=rhel9)", "abc", []),
        ("or(os=rhel8:in,node,zk)", "ab", ["1 fails or(os=rhel8:in,node,zk)"]),
        ("and(max_per_node(1):os!=rhel9)", "c", ["1 has os=rhel9", "1 is at the limit of 1 worker per node"]),
    ],
)
def test_allowed_hosts_and_reasons(text, allowed, reasons):
    result = parse_constraint(text).evaluate(CLUSTER, tags=TAGS)
    assert "".join(host[0] for host in result) == allowed
    assert list(result.reasons) == ["1 is in partition gpu", *reasons]
    assert len(result) + sum(result.reasons.values()) == len(CLUSTER)


def test_naming_a_label_brings_its_partition_within_reach():
    assert repr(parse_constraint("label(gpu)").evaluate(CLUSTER)) == (
        "1 of 4 nodes allowed: 3 are not in partition gpu"
    )
    assert parse_constraint("or(label(gpu):os=rhel8)").evaluate(CLUSTER).hosts == ("b", "g")


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("v>=535", ["535", "535.0", "535.104.05", "1000", "1" + "0" * 30]),
        ("v>535", ["535.104.05", "1000", "1" + "0" * 30]),
        ("v<=535.0.0", ["99", "535", "535.0"]),
        ("and(v>535.99:v<535.104.6)", ["535.104.05"]),
        ("not(v>=100)", ["99", "535-beta", ""]),
    ],
)
def test_versions_are_compared_part_by_part(text, allowed):
    values = ["99", "535", "535.0", "535.104.05", "1000", "1" + "0" * 30, "535-beta", ""]
    cluster = Cluster(Node(f"n{value}", attributes={"v": value} if value else {}) for value in values)
    assert [host[1:] for host in parse_constraint(text).evaluate(cluster)] == allowed


def test_a_fallback_opens_on_time():
    where = attribute("os", "rhel9").or_after("5s")
    assert [len(where.evaluate(CLUSTER, waited=waited)) for waited in ("0s", "4999ms", "5s")] == [1, 1, 3]


def test_membership_takes_any_name_of_a_host():
    allowed = attribute("os", "rhel9").evaluate(CLUSTER)
    assert [name in allowed for name in ("A", "10.0.0.1", "b", "unknown")] == [True, True, False, False]


def test_an_empty_cluster_allows_nothing():
    assert attribute("os", "rhel9").evaluate(Cluster([])).hosts == ()


@pytest.mark.parametrize(
    ("containers", "message"),
    [
        ({"b": 1, "z": 1}, "z is not a node"),
        ([b"b"], "takes host names"),
        (["\udcff"], "takes host names"),
        ({"b": 1, "c": -1}, "the count on c must be"),
        ({"b": True}, "the count on b must be"),
        ({"b": 10**6, "c": 1}, "the number of containers"),
    ],
)
def test_wrong_tags_are_refused(containers, message):
    with pytest.raises(InputError, match=message):
        attribute("os", "rhel9").evaluate(CLUSTER, tags={"zk": containers})


@pytest.mark.parametrize("tag", ["self/zk", "not-self/zk", "app-id/7/zk", "app-tag/etl/zk"])
def test_tags_mean_what_they_mean_to_the_planner(tag):
    where, tags = parse_constraint(f"notin,node,{tag}"), {tag: [" A ", CLUSTER["c"]]}
    assert where.evaluate(CLUSTER, tags=tags).hosts == ("b",)
    assert place(CLUSTER, 3, where=where, tags=tags).hosts == {"b": 3}


@pytest.mark.parametrize("asked", ["r1", "/r1"])
@pytest.mark.parametrize("rack", ["r1", "/r1"])
def test_a_racks_leading_slash_is_optional_on_both_sides(rack, asked):
    cluster = Cluster([Node("a", rack=rack), Node("b", rack="/r2")])
    assert racks(asked).evaluate(cluster).hosts == ("a",)
    assert (racks(asked) & ~racks(rack)).is_contradiction()


def lowered(text):
    return str(parse_constraint(text)._core.lower_for_hadoop(CLUSTER._core, "w"))


@pytest.mark.parametrize(
    ("text", "for_hadoop"),
    [
        ("and(os=a,b:disk!=c,d)", "and(or(os=a:os=b):disk!=c:disk!=d)"),
        (
            "not(or(os=a:cardinality,node,all/zk,1,2))",
            "and(os!=a:or(notin,node,all/zk:cardinality,node,all/zk,3,2147483647))",
        ),
        ("max_per_rack(3)", "cardinality,rack,w,0,2"),
        ("hosts(10.0.0.1,b)", "or(host=A:host=B)"),
        ("label(gpu)", "label(gpu)"),
        ("and(os=a:not(label(gpu)))", "os=a"),
    ],
)
def test_lowering_for_hadoop(text, for_hadoop):
    assert lowered(text) == for_hadoop


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("and(os=a:hosts(c))", r"hosts\(c\).*`host` attribute"),
        ("racks(/r1)", "`rack` attribute"),
        ("or(os=a:after(5s:anywhere))", "fallback"),
        ("or(os=a:label(gpu))", "one partition"),
        ("and(os=a:label(gpu))", r"overlooks label\(gpu\)"),
        ("and(a=1:or(b=1:" * 25 + "c=1" + "))" * 25, "48 levels"),
    ],
)
def test_what_hadoop_cannot_be_sent_is_named(text, complaint):
    with pytest.raises(InputError, match=complaint):
        lowered(text)


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("os=RHEL9", ['no node passes os=RHEL9: its values are "rhel8", "rhel9"']),
        ("OS=rhel9", ['no node passes OS=rhel9: the attributes are "host", "os"']),
        ("label(GPU)", ['no node passes label(GPU): the labels are "", "gpu"']),
        ("and(os=rhel9:racks(R1))", ['no node passes racks(R1): the racks are "/r1", "/r2"']),
        ("and(os=rhel8:host=A:os!=rhel7:not(os=rhel6))", []),
        ("or(os=rhel8:os=RHEL9)", []),
    ],
)
def test_a_shortfall_shows_how_the_nodes_spell_what_none_has(text, notes):
    assert list(place(CLUSTER, 1, where=text).explain().notes) == notes
