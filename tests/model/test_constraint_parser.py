import pickle
import random
from datetime import timedelta

import pytest

from raddle import (
    Constraint,
    ConstraintError,
    InputError,
    affinity,
    all_of,
    anti_affinity,
    any_of,
    attribute,
    cardinality,
    hosts,
    label,
    max_per,
    max_per_node,
    max_per_rack,
    parse_constraint,
    parse_spec,
    prefer,
    racks,
    same,
    spread,
)

A, B = attribute("a", "1"), attribute("b", "2")
MIB = 2**20


@pytest.mark.parametrize(
    ("text", "built"),
    [
        ("os=rhel8,rhel9", attribute("os", "rhel9", "rhel8")),
        ("and(a=1:or(b=2:not(a=1)))", A & (B | ~A)),
        ("in,rack,db,zk", affinity("zk", "db", scope="rack")),
        ("notin,node,not-self/zk", anti_affinity("zk", namespace="not-self")),
        ("in,node,app-id/application_1_0001/zk", affinity("zk", namespace="app-id/application_1_0001")),
        (
            "cardinality,node,app-tag/nightly/7,1,3",
            cardinality("7", min=1, max=3, namespace="app-tag/nightly"),
        ),
        ("label(gpu)", label("gpu")),
        ('label("")', label("")),
        ("hosts(10.0.0.1,n1)", hosts(["n1", "10.0.0.1"])),
        ("racks(/dc1/r1)", racks("/dc1/r1")),
        ("and(max_per_node(2):max_per_rack(9))", max_per_node(2) & max_per_rack(9)),
        ("or(a=1:after(1500ms:b=2):after(2m:anywhere))", A.or_after("1.5s", B).or_after("120s")),
        ('"a b"="say \\"x\\"","x,y"', attribute("a b", "x,y", 'say "x"')),
        ("site=Zürich", attribute("site", "Zürich")),
        ("and(driver>=535:driver<550.1)", attribute("driver", at_least=535, below="550.1")),
        ("and(v=1,2:v>0:v<=007)", attribute("v", "1", "2", above=0, at_most="007")),
        ("and(max_per(zone,2):max_per_rack(3))", max_per("zone", 2) & max_per("Rack", 3)),
        ("notin,nm.yarn.io/zone,zk", anti_affinity("zk", scope="nm.yarn.io/zone")),
        ('and(spread("a b"):same(rack):prefer(or(a=1:b=2)))', spread("a b") & same("rack") & prefer(A | B)),
        ("anywhere", Constraint()),
        ("nowhere", any_of([])),
    ],
)
def test_text_and_builders_agree(text, built):
    assert parse_constraint(text) == built
    assert str(built) == text
    assert pickle.loads(pickle.dumps(built)) == built


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        (" And ( a = 1 :\r\n\tb != 2 ) ", "and(a=1:b!=2)"),
        ("NOTIN , Rack , ALL/zk", "notin,rack,all/zk"),
        ("in,node,self/b,a,a", "in,node,a,b"),
        ("cardinality,node,a,0,0", "notin,node,a"),
        ("gpu='1.8'", "gpu=1.8"),
        ("a==1", "a=1"),
        ("Max_Per( NODE , 2 )", "max_per_node(2)"),
        ("and(SPREAD(Zone) : v >= '1.2')", "and(spread(Zone):v>=1.2)"),
        ("or(same=1:spread=2:prefer=3:max_per=4)", "or(same=1:spread=2:prefer=3:max_per=4)"),
        ("a=x,in,zone,zk", 'a="in",x,zk,zone'),
        ("in,node,a,notin,zone,b", 'in,node,a,b,"notin",zone'),
        ("or(order=1:android=2:in=3:not=4)", 'or(order=1:android=2:"in"=3:not=4)'),
        ("country=in,us", 'country="in",us'),
        ("after(0.5 MIN:a=1)", "after(30s:a=1)"),
        ("yarn_node_partition/=gpu", "label(gpu)"),
    ],
)
def test_ordinary_typing_is_read_as_meant(typed, clean):
    assert str(parse_constraint(typed)) == clean


# The error must point at the character after the ▸.
REFUSED = [
    ("▸in,host,zk", "the scope of one host is node"),
    ("▸", "found the end"),
    ("and(a=1:b=2▸", "or '\\)'"),
    ("and(a=1:▸bogus)", "expected a constraint"),
    ("and(▸)", "expected a constraint"),
    ("▸!a=1", "expected a constraint"),
    ("a=▸!1", "expected a value"),
    ("▸ornot(a=1)", "before '\\('"),
    ("▸order(a=1:b=2)", "before '\\('"),
    ("or(a=1)▸:b=2", "expected the end"),
    ("and(a=1:b=2)▸)", "expected the end"),
    ("a=1▸:b=2", "and\\(FIRST:SECOND\\)"),
    ("a=1 ▸AND b=2", "and\\(FIRST:SECOND\\)"),
    ("and(in,node,a,▸notin,node,b)", "a new test starts here"),
    ("or(a=1,▸in,node,b)", "a new test starts here"),
    ('"a"▸1', "'=', '!=' or a comparison"),
    ("a>=▸1.x", "a dotted version"),
    ("a<▸-1", "a dotted version"),
    ("a>▸1..2", "a dotted version"),
    ("a>=1▸,2", "expected the end"),
    ("a=▸>1", "expected a value"),
    ("os=linux▸,driver>=535", "AND\\(os=linux:driver>=535\\)"),
    ("in,zone,a,▸notin,zone,b", "a new test starts here"),
    ("max_per(2▸)", "the most workers after the scope"),
    ("spread(▸)", "a scope"),
    ('▸same("")', "is not empty"),
    ("▸same(yarn_node_partition/)", "labels cannot be a scope"),
    ("▸not(and(a=1:spread(zone)))", "cannot be negated"),
    ("▸prefer(after(1s:a=1))", "never waits"),
    ("▸prefer(prefer(a=1))", "another prefer"),
    ("▸and(" + "same(a):" * 8 + "same(a))", "limit of 8"),
    ("a=b▸=c", "quotes"),
    ("a=1,▸", "expected a value"),
    ("a=▸\u201c1\u201d", "expected a value"),
    ("é=ü▸\u00a0", "expected the end"),
    ('a=▸"1', "never closed"),
    ('a="▸\\n"', "backslash"),
    ("in,node▸", "a tag"),
    ("in,zk▸", "a tag after the scope"),
    ("in,node,self/▸", "a tag"),
    ("in,node,app-id/a▸", "after the application"),
    ("in,node,▸other/a", "namespace"),
    ("▸cardinality,node,a,5,1", "the minimum, 5, is above the maximum, 1"),
    ("cardinality,node,a,▸-2,3", "a minimum"),
    ("cardinality,node,a,0,▸2147483648", "a maximum"),
    ("cardinality,node,a,▸\u0661,\u0662", "a minimum"),
    ("cardinality,node,a,8▸", "a minimum and a maximum"),
    ("▸\u0131n,node,a", "expected a constraint"),
    ("and(a=1:▸max_per_node(0))", "at least 1"),
    ("after(▸5:a=1)", "unit"),
    ("after(▸99999999999999d:a=1)", "too long"),
    ("▸not(after(5s:a=1))", "cannot be negated"),
    ("a=▸\ud800", "Unicode"),
]
REFUSED_SPECS = [
    ("zk(3),▸", "expected a constraint"),
    ("zk(▸-1)", "a count"),
    ("zk(7)▸a=1", "another entry"),
    ("▸zk", "its count"),
    ("▸in,node,zk", "its count"),
    ("▸and(spread(zone):a=1)", "its count"),
    ("▸and(in,node,zk:a=1)", "its count"),
    ("▸zk=3:db(5)", "a count or an attribute test"),
    ("a(1),and(or(x=1:y=2)▸,z=3)", "':' before another test"),
]


@pytest.mark.parametrize(
    ("parse", "marked", "complaint"),
    [(parse_constraint, *row) for row in REFUSED] + [(parse_spec, *row) for row in REFUSED_SPECS],
    ids=lambda value: ascii(getattr(value, "__name__", value)),
)
def test_bad_text_is_refused_at_the_place(parse, marked, complaint):
    with pytest.raises(ConstraintError, match=complaint) as caught:
        parse(marked.replace("▸", ""))
    assert caught.value.position == marked.index("▸")


def test_tests_joined_by_a_comma_get_the_right_spelling():
    with pytest.raises(InputError) as caught:
        parse_constraint("os=linux,disk=ssd")
    assert str(caught.value).splitlines() == [
        "a comma separates the values of one attribute; to join tests, write AND(os=linux:disk=ssd) (at character 9)",
        "  os=linux,disk=ssd",
        "          ^",
    ]
    assert pickle.loads(pickle.dumps(caught.value)).position == 8


def test_an_error_in_long_text_shows_only_its_surroundings():
    with pytest.raises(ConstraintError) as caught:
        parse_constraint("or(" + "é=ü:\n" * 5000 + "?\x1b[2J" + ":é=ü" * 5000 + ")")
    _, shown, caret = str(caught.value).splitlines()
    assert shown[caret.index("^")] == "?"
    assert len(shown) < 100
    assert shown.isprintable()


@pytest.mark.parametrize(
    "text",
    ["zk(3),notin,node,zk:db(5)", "zk=3,NOTIN,NODE,zk:db=5", " zk (3) , notin,node,zk ;\n db(5)"],
)
def test_both_spec_syntaxes(text):
    assert parse_spec(text) == [("zk", 3, anti_affinity("zk")), ("db", 5, None)]


@pytest.mark.parametrize("text", ["java=8", "java=8,11", "AND(python!=3:java=1.8)", "hosts(n1)", "java>=8"])
def test_a_spec_may_be_a_bare_test_of_nodes(text):
    assert parse_spec(text) == [("", 0, parse_constraint(text))]


def test_a_keyword_may_be_a_specs_tag():
    assert parse_spec("hosts(3),a=1") == [("hosts", 3, A)]


def test_any_name_survives_printing():
    pieces = [*" \t\n\0\"'\\,:;()=!/é\u00a0\u2013\U0001f600a1", "in", "node", "and", "self", "anywhere"]
    rng = random.Random(1)

    def name():
        return "".join(rng.choices(pieces, k=rng.randint(1, 3)))

    for _ in range(2000):
        tags = [tag for tag in (name(), name()) if not tag.startswith("self/")] or ["t"]
        built = all_of(
            [
                attribute(name(), name(), name(), "") | label(name()) | hosts(name(), name()) | racks(name()),
                spread(name()) | same(name()) | max_per(name(), 2) | attribute(name(), below=1),
                affinity(tags, scope=name()),
                cardinality(tags, max=rng.randrange(3), namespace=rng.choice(["self", "app-tag/" + name()])),
            ]
        )
        assert parse_constraint(str(built)) == built


@pytest.mark.parametrize(
    "wait", [timedelta(0), timedelta(microseconds=1), timedelta(hours=25), timedelta.max]
)
def test_any_wait_survives_printing(wait):
    assert parse_constraint(str(A.or_after(wait))) == A.or_after(wait)


def test_depth_limit():
    deepest = parse_constraint("not(" * 64 + "a=1" + ")" * 64)
    with pytest.raises(ConstraintError, match="limit of 64"):
        _ = ~deepest
    with pytest.raises(ConstraintError, match="limit of 64") as caught:
        parse_constraint("and(" * 200_000)
    assert caught.value.position == 64 * len("and(")


def test_size_limit():
    longest = "a=" + "x" * (MIB - 2)
    assert str(parse_constraint(longest)) == longest
    with pytest.raises(ConstraintError, match="limit of 1 MiB"):
        parse_constraint(longest + "x")
    with pytest.raises(ConstraintError, match="limit of 1 MiB"):
        _ = parse_constraint(longest) & A


def test_fallback_limit():
    most = any_of(A.or_after(f"{seconds}s") for seconds in range(64))
    with pytest.raises(ConstraintError, match="more fallbacks than the limit of 64"):
        most.or_after("1h")


def test_the_widest_text_is_handled_whole():
    wide = parse_constraint("and(" + ":".join(f"a!={n}" for n in range(100_000)) + ")")
    assert wide.simplify() == parse_constraint("a!=" + ",".join(map(str, range(100_000))))
