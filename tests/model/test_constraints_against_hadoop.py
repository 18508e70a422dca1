"""Our parser and printer, held against Hadoop's own PlacementConstraintParser."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from raddle import ConstraintError, parse_constraint, parse_spec

pytestmark = pytest.mark.yarn

TAGS = ["zk", "hbase-m", "Cache", "v1.2", "app_0041", "7", "order", "android"]
NAMES = ["os", "java", "order", "android", "in", "rm.yarn.io/disk", "nm.yarn.io/disk", "example.com/tier"]
VALUES = ["1.8", "11", "x86_64", "us-east-1", "A100", "c++", "Zürich"]


def some_test(rng):
    comma = rng.choice([",", ",", ", ", " , "])
    if rng.random() < 0.4:
        return (
            rng.choice(NAMES) + rng.choice(["=", "!="]) + ",".join(rng.choices(VALUES, k=rng.randint(1, 3)))
        )
    keyword = rng.choice(["in", "notin", "cardinality"])
    words = [
        rng.choice([str.lower, str.upper, str.title])(w) for w in (keyword, rng.choice(["node", "rack"]))
    ]
    words += [
        rng.choice(["", "", "self/", "not-self/", "all/"]) + t for t in rng.sample(TAGS, rng.randint(1, 3))
    ]
    if keyword == "cardinality":
        words += map(str, sorted(rng.choices([0, 1, 2, 40, 2**31 - 1], k=2)))
    return comma.join(words)


def some_expression(rng, depth=3):
    if depth == 0 or rng.random() < 0.4:
        return some_test(rng)
    parts = (some_expression(rng, depth - 1) for _ in range(rng.randint(1, 3)))
    return rng.choice(["and", "AND", "or", "OR"]) + "(" + ":".join(parts) + ")"


def some_spec(rng):
    return ":".join(
        f"{tag}({rng.randrange(50)})" + ("," + some_expression(rng) if rng.random() < 0.8 else "")
        for tag in rng.sample(TAGS, rng.randint(1, 3))
    )


def with_a_typo(rng, text):
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(["", *",:()=!x1"]) + text[at + rng.randrange(2) :]


def ours(kind, text):
    try:
        if kind == "expression":
            return parse_constraint(text).to_dict()
        return [
            {"tag": tag, "count": count, "constraint": None if constraint is None else constraint.to_dict()}
            for tag, count, constraint in parse_spec(text)
        ]
    except ConstraintError:
        return None


def hadoops(classpath, requests):
    def in_order(node):
        node.get("targets", []).sort(key=lambda target: (target["key"], target["values"]))
        return node

    program = Path(__file__).with_name("HadoopParser.java")
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", classpath, program]
    done = subprocess.run(command, input=json.dumps(requests).encode(), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout, object_hook=in_order)


@pytest.fixture(scope="module")
def verdicts(hadoop_classpath):
    """By family of text: (text, our tree, Hadoop's tree). One JVM serves them all."""
    rng = random.Random(2)
    written = [("expression", some_expression(rng)) for _ in range(2000)]
    printed = [(kind, str(parse_constraint(text))) for kind, text in written]
    written += [("spec", some_spec(rng)) for _ in range(1000)]
    families = {
        "written": written,
        "printed": [(kind, text) for kind, text in printed if '"' not in text],  # Hadoop has no quotes.
        "mistyped": [(kind, with_a_typo(rng, text)) for kind, text in written],
    }
    trees = iter(hadoops(hadoop_classpath, [request for family in families.values() for request in family]))
    return {
        name: [(text, ours(kind, text), next(trees)) for kind, text in family]
        for name, family in families.items()
    }


@pytest.mark.parametrize("family", ["written", "printed"])
def test_well_formed_text_gives_hadoops_tree(verdicts, family):
    assert len(verdicts[family]) > 1000
    for text, our_tree, hadoops_tree in verdicts[family]:
        assert our_tree is not None, text
        assert our_tree == hadoops_tree, text


def test_mistyped_text_that_both_accept_means_the_same(verdicts):
    # Hadoop takes the space in "a= b" for part of the value, which then matches no node.
    accepted = [row for row in verdicts["mistyped"] if None not in row and "= " not in row[0]]
    # To us a mistyped scope names an attribute. Hadoop has no such scopes, and drops the test.
    accepted = [row for row in accepted if not re.search('"scope": "(?!node"|rack")', json.dumps(row[1]))]
    assert len(accepted) > 300
    for text, our_tree, hadoops_tree in accepted:
        assert our_tree == hadoops_tree, text
