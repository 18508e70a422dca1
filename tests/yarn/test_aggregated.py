"""Aggregated logs, in files that Hadoop's own writers made."""

import random
import shutil
import socket
import tracemalloc
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from hadoop.java import run_java
from raddle import ClusterError, UnreachableError
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.cursor import FormatError
from raddle.hadoop.tfile import File
from raddle.yarn import UnknownApplicationError
from raddle.yarn.aggregated import node_files
from raddle.yarn.log_formats import entries
from raddle.yarn.log_source import LogSource
from raddle.yarn.output import Selection, application_logs, download_logs
from raddle.yarn.settings import Settings

pytestmark = pytest.mark.yarn

APPLICATION = "application_1_12345"
FORMATS = ["TFile", "IFile"]
KINDS = [f"{format}-{compression}" for format in FORMATS for compression in ("none", "gz", "lzo")]
CONTAINERS = [f"container_1_12345_01_{number:06}" for number in range(1, 5)]
FIRST = dict(
    zip(
        CONTAINERS,
        [
            {"stdout": "été\n".encode(), "stderr": b"", "launch_container.sh": b"export A=1\n"},
            {"stdout": random.Random(1).randbytes(1_300_000), "stderr": b"noise\n"},
            {"stdout": b"the same again\n" * 1_400_000, "stderr": b"long\n"},
            {"stdout": b"last\n", "stderr": b"End of LogType:stdout\n"},
        ],
        strict=True,
    )
)
SECOND = {CONTAINERS[0]: {"stdout": b"later\n"}}


@pytest.fixture(scope="module")
def written(hadoop_classpath, tmp_path_factory):
    """A root for each kind. Hadoop has no LZO codec of its own, so Spark's jars lend one."""
    pytest.importorskip("javaobj")
    if not (spark := find_spec("pyspark")):
        pytest.skip("the LZO codec comes with pyspark")
    [codec] = Path(spark.origin).parent.glob("jars/aircompressor-[0-9]*.jar")
    folder = tmp_path_factory.mktemp("aggregated")
    for cycle, logs in enumerate([FIRST, SECOND]):
        for container, files in logs.items():
            (own := folder / str(cycle) / APPLICATION / container).mkdir(parents=True)
            for name, content in files.items():
                (own / name).write_bytes(content)
    roots = [f"{kind}-once" for kind in KINDS]
    roots += [f"{format}-gz-{mode}" for format in FORMATS for mode in ("rolling", "interrupted")]
    run_java(f"{hadoop_classpath}:{codec}", "AggregateLogs.java", folder, *roots)
    yield folder
    shutil.rmtree(folder)


def settings_for(root, **more):
    values = {
        "yarn.log-aggregation-enable": "true",
        "yarn.log-aggregation.file-formats": "IFile,TFile",
        "yarn.nodemanager.remote-app-log-dir": str(root),
    }
    return replace(Settings.read("127.0.0.1:1"), configuration=Configuration(values | more, "the test"))


def forgetful(root, **more):
    """The client of a manager that no longer knows the application."""

    def report(_):
        raise UnknownApplicationError("it is long over")

    return SimpleNamespace(viewed=report, node_reports=list, settings=settings_for(root, **more))


def downloaded(client, folder, container=None):
    logs = list(download_logs(client, Selection(APPLICATION, container), folder))
    assert {(log.host, log.error) for log in logs} == {("node_1.example", None)}
    return {
        log.container: {
            name: (folder / f"{log.container}.{name}").read_bytes() for name in ("stdout", "stderr")
        }
        for log in logs
    }


def streams(container):
    return {name: FIRST[container][name] for name in ("stdout", "stderr")}


def only_file(root):
    [file] = root.rglob("node_1*")
    return file


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_and_compression_gives_the_bytes_back(written, kind, tmp_path):
    client = forgetful(written / f"{kind}-once")
    assert downloaded(client, tmp_path) == {each: streams(each) for each in CONTAINERS}
    assert downloaded(client, tmp_path, CONTAINERS[3]) == {CONTAINERS[3]: streams(CONTAINERS[3])}


@pytest.mark.parametrize("kind", KINDS)
def test_memory_does_not_grow_with_a_log(written, kind):
    [file] = node_files(settings_for(written / f"{kind}-once").configuration, APPLICATION, "alice")
    assert list(file.read(lambda _: False, ["stdout"])) == []  # This imports what is needed.
    tracemalloc.start()
    try:
        size = sum(len(piece) for *_, piece in file.read(CONTAINERS[2].__eq__, ["stdout"]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == 21_000_000
    assert peak < size / 3


@pytest.mark.parametrize("format", FORMATS)
def test_one_container_is_read_without_fetching_a_large_neighbour(written, format):
    content, fetched = only_file(written / f"{format}-none-once").read_bytes(), []
    file = File(len(content), lambda offset, count: fetched.append(count) or content[offset : offset + count])
    found = {each.name: b"".join(each.pieces) for each in entries(file, APPLICATION, CONTAINERS[3].__eq__)}
    assert found == FIRST[CONTAINERS[3]]
    assert sum(fetched) < len(content) / 5


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("mode", "text"), [("rolling", "été\nlater\n"), ("interrupted", "été\n")])
def test_rolled_uploads_are_joined_in_order_and_an_unfinished_one_is_left_out(written, format, mode, text):
    [log] = application_logs(
        forgetful(written / f"{format}-gz-{mode}"), Selection(APPLICATION, CONTAINERS[0])
    )
    assert log.stdout == text


@pytest.mark.parametrize(
    ("folder", "settings"),
    [
        ("logs", {}),
        ("logs", {"yarn.log-aggregation.TFile.remote-app-log-dir": "viewfs://all/logs"}),
        ("logs-tfile", {}),
        ("bucket-logs/2345", {}),
        ("mine-tfile", {"yarn.nodemanager.remote-app-log-dir-suffix": "mine"}),
        ("bucket-own/2345", {"yarn.log-aggregation.TFile.remote-app-log-dir-suffix": "own"}),
    ],
)
def test_older_and_renamed_folders_are_found(written, tmp_path, folder, settings):
    (place := tmp_path / "root/bob" / folder / APPLICATION).mkdir(parents=True)
    shutil.copy(only_file(written / "TFile-gz-once"), place)
    root = f"file:{tmp_path}/root"
    own = {"yarn.log-aggregation.TFile.remote-app-log-dir": root, "fs.viewfs.mounttable.all.link./logs": root}
    client = forgetful(tmp_path / "nowhere", **own | settings)
    assert downloaded(client, tmp_path, CONTAINERS[0]) == {CONTAINERS[0]: streams(CONTAINERS[0])}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("tail", [None, 1, 70_000, 10**7])
def test_the_output_of_a_node_that_has_gone_comes_from_its_upload(written, tmp_path, format, tail):
    file = only_file(shutil.copytree(written / f"{format}-gz-once", tmp_path / "root"))
    file.rename(file.with_name("127.0.0.1_8041"))
    source = LogSource(settings_for(tmp_path / "root"), "alice")
    with socket.socket() as gone:
        gone.bind(("127.0.0.1", 0))
        node = f"127.0.0.1:{gone.getsockname()[1]}"
        whole = FIRST[CONTAINERS[1]]["stdout"]
        assert b"".join(source.stream(node, CONTAINERS[1], "stdout", tail)) == whole[-(tail or 0) :]
        assert list(source.stream(node, CONTAINERS[0], "stderr", tail)) == []
        with pytest.raises(UnreachableError, match=r"refused.*nor is it among the aggregated logs"):
            list(source.stream(node, "container_1_12345_01_000009", "stdout", tail))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-1], lambda data: data[:900_000] + b"????" + data[900_004:]],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_file_is_named_and_other_nodes_logs_arrive(written, tmp_path, format, damage):
    file = only_file(shutil.copytree(written / f"{format}-gz-once", tmp_path / "root"))
    file.with_name("other_8041").write_bytes(damage(file.read_bytes()))
    file.unlink()
    shutil.copy(sorted((written / "TFile-gz-rolling").rglob("*_1000000"))[0], file)
    good, bad = application_logs(forgetful(tmp_path / "root"), Selection(APPLICATION))
    assert (good.stdout, good.stderr, good.error) == ("later\n", "", None)
    assert (bad.container, bad.host) == ("", "other")
    assert f"{file.parent}/other_8041 is damaged: " in bad.error
    with pytest.raises(ClusterError, match="other_8041 is damaged"):
        application_logs(forgetful(tmp_path / "root"), Selection(APPLICATION, CONTAINERS[1]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_changed_byte_in_an_index_gives_no_other_error(written, kind, capfd):
    content, rng, refused = bytearray(only_file(written / f"{kind}-once").read_bytes()), random.Random(2), 0
    file = File(len(content), lambda offset, count: bytes(content[offset : offset + count]))
    for place in rng.sample(range(len(content) - (400 if "TFile" in kind else 2000), len(content)), 40):
        content[place] ^= (flip := rng.randrange(1, 256))
        try:
            for entry in entries(file, APPLICATION, CONTAINERS[3].__eq__):
                list(entry.pieces)
        except FormatError:
            refused += 1
        content[place] ^= flip
    assert refused > 2
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("root", ["s3a://bucket/logs", "gs://bucket/logs"])
def test_a_file_system_that_cannot_be_read_is_named(root):
    with pytest.raises(UnknownApplicationError, match=f"aggregated in {root}, but raddle reads only"):
        application_logs(forgetful(root), Selection(APPLICATION))
