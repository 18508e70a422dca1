import gzip
import os
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from raddle import Blocks, Cluster, InputError
from raddle.inputs.near import as_blocks

EXAMPLES = Path(__file__).parents[2] / "examples"
both_readers = pytest.mark.parametrize("read", [Cluster.read, Blocks.read])


@both_readers
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "the file is empty"),
        ("host\nn1\n".encode("utf-16"), "not UTF-8"),
        ("host\nn1\n".encode("utf-16-le"), "binary or UTF-16"),
        (gzip.compress(b"host\nn1\n", mtime=0), "unpack it"),
        (b"host\n" + b"#\n" * 50_000 + b"\xe9\n", "not UTF-8"),
        ("host\n\x1b[32mn1\x1b[0m\n", "colour codes"),
        ('<?xml version="1.0"?><nodes/>', "Accept: application/json"),
        ('{"nodes":\n {"node": [', "line 2, column 12: the JSON is cut short"),
        ('HTTP/1.1 200 OK\n\n{"nodes" 1}', "line 3, column 10: this is not valid JSON"),
        # The newest Pythons go as deep as the stack allows.
        pytest.param('{"BlockLocations": 0, "nodes":' + "[" * 1_000_000, "nested too deeply", id="deep"),
        ('{"nodes": [1,\n]}', r"line \d, column \d+: .*trailing comma"),
        ('{"nodes": null}\n{"nodes": null}', "line 2: more JSON follows"),
        ({"apps": None}, "this JSON is not a"),
        ([], "this JSON is not a"),
        ({"RemoteException": {"exception": "Denied", "message": "not yours"}}, "error: Denied: not yours"),
        ("Dear diary\n", "the file begins 'Dear diary'"),
        ('host\nn1\n"n2\nn3\n', "line 3: a quote is not closed"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_wrong_file_is_named_with_the_cause(read, saved, content, message):
    with pytest.raises(InputError, match=f"input[:,] .*{message}"):
        read(saved(content))


@both_readers
def test_a_file_that_cannot_be_opened(read, tmp_path):
    with pytest.raises(InputError, match="absent: cannot read this file: No such file"):
        read(tmp_path / "absent")
    with pytest.raises(InputError, match="Is a directory"):
        read(tmp_path)


def test_swapped_files_are_recognised(saved):
    with pytest.raises(InputError, match="lists blocks and not nodes"):
        Cluster.read(EXAMPLES / "fsck.txt")
    with pytest.raises(InputError, match="describe nodes, not blocks"):
        Blocks.read(EXAMPLES / "nodes.csv")
    with pytest.raises(InputError, match="describe blocks, not nodes"):
        Cluster.read(saved("path,hosts\n/a,n1\n"))


@pytest.mark.parametrize(("above", "below"), [("```json\n", "\n```\n"), ("$ curl rm\n  ", "[etl@edge ~]$ ")])
def test_a_pasted_reply_may_have_text_around_it(saved, above, below):
    reply = '{"BlockLocations":{"BlockLocation":[{"hosts":["a"],"offset":0,"length":1}]}}'
    assert Blocks.read(saved(above + reply + below)).hosts == ("a",)


def test_a_pipe_is_read_like_a_file():
    reading, writing = os.pipe()
    os.write(writing, (EXAMPLES / "fsck.txt").read_bytes())
    os.close(writing)
    try:
        assert Blocks.read(f"/dev/fd/{reading}") == as_blocks(str(EXAMPLES / "fsck.txt"))
    finally:
        os.close(reading)


def test_lines_survive_the_seam_after_the_head(saved):
    hosts = [f"host{n}" for n in range(12_000)]
    assert list(Blocks.read(saved("hosts\r\n" + "\r\n".join(hosts))).hosts) == hosts


@pytest.mark.parametrize(
    ("read", "start", "repeated", "message"),
    [
        (Cluster.read, "host\n", "n", "line 2: the line is longer than the limit"),
        (Cluster.read, '{"nodes":{"node":[', '{"nodeHostName":"n"},', "more nodes than the limit of 100,000"),
        (Cluster.read, '{"rows":[', "[],", "this JSON is not a"),
        (Blocks.read, "", "0. blk_1 len=1 repl=1 [n1]\n", "more blocks than the limit"),
        (Blocks.read, "hosts\n", "n1\n", "more lines of blocks than the limit"),
        (Blocks.read, '{"BlockLocations":{"BlockLocation":[', "{},", "more blocks than the limit"),
        (Blocks.read, "hosts\r", "n1\r", "more lines of blocks than the limit"),
        (Cluster.read, '{"nodes":{"node":[', '{"id":"n:1"},', "more nodes than the limit of 100,000"),
    ],
)
def test_too_much_is_refused_without_being_held(read, saved, monkeypatch, start, repeated, message):
    monkeypatch.setattr("raddle.inputs.fsck.MAX_BLOCKS", 1000)
    monkeypatch.setattr("raddle.inputs.blocks_csv.MAX_BLOCKS", 1000)
    monkeypatch.setattr("raddle.inputs.webhdfs.MAX_BLOCKS", 1000)
    path = saved(start + repeated * (40_000_000 // len(repeated)))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 16_000_000
    finally:
        tracemalloc.stop()


def test_replicas_on_too_many_nodes(saved, monkeypatch):
    monkeypatch.setattr("raddle.model.blocks.MAX_NODES", 2)
    with pytest.raises(InputError, match="line 4: the replicas are on more nodes than the limit of 2"):
        Blocks.read(saved("hosts\na b\nb a\nc\nd\n"))


SEEDS = [
    (Cluster.read, (EXAMPLES / "nodes.csv").read_text()[:230]),
    (Blocks.read, (EXAMPLES / "fsck.txt").read_text()),
    (Blocks.read, "block,path,offset,size (kb),host,rack\n1,/a,0,1.5,n1,/r\n1,/a,0,1.5,n2,/r\n"),
    (Blocks.read, '{"BlockLocations":{"BlockLocation":[{"hosts":["a"],"offset":0,"length":1}]}}'),
    (
        Cluster.read,
        '{"nodes":{"node":[{"id":"a:1","nodeLabels":["x"],"totalResource":{"memory":1,"vCores":1}}]}}',
    ),
]


@settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(SEEDS), st.floats(0, 1), st.integers(0, 9), st.text('019-.,;:e"[]{}/ \n\t²é', max_size=4)
)
def test_damage_gives_a_result_or_an_input_error(saved, seed, where, removed, inserted):
    read, text = seed
    at = int(where * len(text))
    path = saved(text[:at] + inserted + text[at + removed :])
    try:
        outcome = read(path)
    except InputError as error:
        outcome = str(error)
    assert isinstance(outcome, Cluster | Blocks) or outcome.startswith(str(path))


@pytest.mark.parametrize(
    ("read", "start"),
    [
        (Cluster.read, "host\n"),
        (Blocks.read, "path,hosts\n"),
        (Blocks.read, "FSCK started by me for path /\n"),
    ],
)
def test_input_that_goes_on_without_data_is_refused(read, start, tmp_path, monkeypatch):
    monkeypatch.setattr("raddle.inputs.source._LONGEST_GAP", 100)
    (tmp_path / "endless").write_text(start + "\n" * 200)
    with pytest.raises(InputError, match="line 102: the last 100 lines hold no data"):
        read(tmp_path / "endless")


@pytest.mark.parametrize("name", ["logs", "logs/*.txt", "logs/a.gz", "logs/a.parquet"])
def test_data_that_is_named_with_no_scheme_is_told_its_url(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    for each in "a.gz", "a.parquet", "a.txt":
        (tmp_path / "logs" / each).write_bytes(b"\x1f\x8b")
    with pytest.raises(InputError) as refusal:
        as_blocks(name)
    assert f"file://{tmp_path}/{name}" in str(refusal.value)
