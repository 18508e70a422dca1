import json
import pickle

import numpy as np
import pytest

from raddle import Block, Blocks, InputError
from raddle.inputs.near import as_blocks
from raddle.model.blocks import BlocksBuilder, Replica


@pytest.fixture
def blocks():
    builder = BlocksBuilder()
    builder.add([Replica("n1", "192.0.2.1", "/r1"), Replica(address="192.0.2.2")], path="/a", length=2**40)
    builder.add([], path="/a", offset=2**40, length=0)
    builder.add([Replica("n1", "192.0.2.1", "/r1"), Replica("n1")], path='/"é"\n')
    return builder.build()


def test_host_lists_give_blocks_with_nothing_else_known():
    blocks = Blocks(iter([["n1", "n2"], (), {"n2"}]))
    assert list(blocks) == [
        Block(0, None, 0, None, ("n1", "n2")),
        Block(1, None, 0, None, ()),
        Block(2, None, 0, None, ("n2",)),
    ]
    assert blocks.hosts == ("n1", "n2")


def test_indexing_is_that_of_a_list(blocks):
    assert blocks[0] == Block(0, "/a", 0, 2**40, ("n1", "192.0.2.2"))
    assert blocks[-1] == blocks[np.int32(2)] == Block(2, '/"é"\n', 0, None, ("n1",))
    assert blocks[1:] == list(blocks)[1:]
    with pytest.raises(IndexError, match="no block 3 among 3"):
        blocks[3]


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        ("n1", "a list of host lists"),
        ({"n1": 3}, "a list of host lists"),
        (7, "a list of host lists"),
        (["n1", "n2"], "block 0 must be a list of hosts.*got 'n1'"),
        ([["n1"], None], "block 1 must be a list of hosts"),
        ([[["n1"]]], "block 0 must be a list of hosts"),
        ([[1]], "a name or an address, got 1"),
        ([[" "]], "a name or an address"),
    ],
)
def test_what_is_not_host_lists_is_refused(hosts, message):
    with pytest.raises(InputError, match=message):
        Blocks(hosts)


def test_arrays_give_the_same_as_lists_and_are_copied():
    replicas = np.array([0, 1, 1], np.int32)
    blocks = Blocks.from_arrays(np.array(["n1", "n2"]), [0, 2, 3], replicas)
    replicas[:] = 0
    assert blocks == Blocks([["n1", "n2"], ["n2"]])


@pytest.mark.parametrize(
    ("starts", "replicas", "message"),
    [
        ([0, 2], [0], "must rise from 0"),
        ([], [], "must rise from 0"),
        ([0, 1], [1], "host number 1"),
        ([0, 1], [2**32], "out of range"),
        ([0, 1], [0.5], "integers"),
        ([0, 1], [[0]], "flat"),
    ],
)
def test_wrong_arrays_are_refused(starts, replicas, message):
    with pytest.raises(InputError, match=message):
        Blocks.from_arrays(["n1"], starts, replicas)


def test_json_for_a_worker_holds_only_its_blocks(blocks):
    unlisted = {"url": None, "file_size": None, "modified": None}
    assert json.loads(blocks.to_json(np.array([2, 0]))) == [
        {"index": 2, "path": '/"é"\n', "offset": 0, "length": None, "hosts": ["n1"]} | unlisted,
        {"index": 0, "path": "/a", "offset": 0, "length": 2**40, "hosts": ["n1", "192.0.2.2"]} | unlisted,
    ]


def test_storing_loses_nothing(blocks):
    for each in (blocks, Blocks([]), Blocks([["n1"]])):
        assert Blocks.from_dict(json.loads(json.dumps(each.to_dict()))) == each
        assert pickle.loads(pickle.dumps(each)) == each
    assert blocks != Blocks(block.hosts for block in blocks)


def test_damaged_storage_is_an_input_error(blocks):
    with pytest.raises(InputError, match="damaged"):
        Blocks.from_dict(blocks.to_dict() | {"starts": "AAAA"})


def test_blocks_past_the_limit_are_refused_without_reading_on(monkeypatch):
    monkeypatch.setattr("raddle.model.blocks.MAX_BLOCKS", 5)
    assert len(Blocks([["n1"]] * 5)) == 5
    with pytest.raises(InputError, match="limit of 5"):
        Blocks(iter(lambda: ["n1"], None))


def test_near_takes_blocks_or_lists(blocks):
    assert as_blocks(blocks) is blocks
    assert as_blocks([["n1"]]) == Blocks([["n1"]])
