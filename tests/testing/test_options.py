"""What the test cluster does before any JVM runs."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from raddle import ClusterError, InputError, Node, Resources
from raddle.testing import YarnCluster, hadoop
from raddle.testing.command import main
from raddle.testing.layout import Network, on_loopback

pytest_plugins = ["pytester"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": -1}, "nodes must be a count"),
        ({"nodes": ["a", "b"]}, "list of Node"),
        ({"nodes": [Node("a"), Node("a")]}, "same host"),
        ({"nodes": [Node("a", rack="/row 1")]}, "no spaces"),
        ({"nodes": [Node("a", resources=Resources(cores=1))]}, "both cores and memory"),
        ({"nodes": [Node("a", used=Resources(cores=1))]}, r"with used=; use occupy\(\)"),
        ({"nodes": [Node("a", state="unhealthy")]}, "with state="),
        ({"nodes": [Node("a", decommission_timeout="1m")]}, "with decommission_timeout="),
        ({"phantom_nodes": [Node("a", site="east")]}, "with site="),
        ({"queues": {}}, "add up to 100"),
        ({"queues": {"a": 150, "b": -50}}, "0 or more"),
        ({"heartbeat": "0s"}, "more than 0"),
        ({"scheduler": "fifo"}, "scheduler must be one of 'capacity', 'fair'"),
        ({"protection": "auth-conf"}, "protection must be one of"),
        ({"queues": {"a": 50, "b": 30}}, "add up to 100"),
        ({"queues": {"urgent": 100}, "preemption": True}, "is taken"),
        ({"heartbeat": 100}, "heartbeat needs a number and a unit"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        YarnCluster(**arguments)


@pytest.mark.parametrize(
    ("operation", "option"),
    [("preempt", "preemption=True"), ("failover", "ha=True"), ("kinit", "kerberos=True")],
)
def test_an_operation_names_the_option_that_it_needs(operation, option):
    with pytest.raises(InputError, match=option):
        getattr(YarnCluster(), operation)()


def test_a_folder_for_hdfs_is_checked_before_hadoop_starts(tmp_path, capsys):
    assert main(["--data", str(tmp_path / "missing")]) == 2
    assert "--data needs a folder" in capsys.readouterr().err
    with pytest.raises(InputError, match="hdfs=True"):
        YarnCluster().put(tmp_path)


def test_a_cluster_that_was_not_entered_says_so():
    with pytest.raises(ClusterError, match="not running"):
        YarnCluster().containers()


def test_a_version_cannot_be_a_path():
    with pytest.raises(InputError, match="release of Hadoop 3"):
        hadoop.classpath("../3.4.2")


def test_the_command_says_what_is_missing(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert main([]) == 1
    assert "PATH has no java or javac or mvn" in capsys.readouterr().err


def test_concurrent_callers_fill_the_cache_once(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    together, fills = threading.Barrier(8), []

    def fill(folder):
        fills.append(folder)
        for number in range(200):
            (folder / str(number)).touch()

    def use(_):
        together.wait()
        return len(list(hadoop.cached("entry", fill).iterdir()))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(use, range(8))) == {200}
    assert len(fills) == 1


def test_a_failed_download_leaves_nothing_in_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def fail(folder):
        (folder / "half.jar").touch()
        raise ClusterError("cut off")

    with pytest.raises(ClusterError):
        hadoop.cached("entry", fail)
    assert not list(hadoop.cached("entry", lambda _: None).iterdir())


def test_clusters_get_ranges_of_their_own():
    first, second = Network(), Network()
    assert first.master(0) != second.master(0)
    first.release()
    second.release()


@pytest.mark.parametrize(
    ("host", "address"),
    [("n1", "127.9.1.1"), ("10.0.0.7", "127.9.1.1"), ("127.0.0.1", "127.9.1.1"), ("127.0.0.7", "127.0.0.7")],
)
def test_every_node_ends_up_on_loopback(host, address):
    assert on_loopback(Node(host), iter(["127.9.1.1"])).host == address


@pytest.mark.parametrize(("ci", "outcome"), [("", {"skipped": 2}), ("true", {"errors": 2})])
def test_without_java_tests_skip_except_in_ci(pytester, monkeypatch, ci, outcome):
    pytester.makeconftest(Path(__file__).parents[1].joinpath("conftest.py").read_text())
    pytester.makeini("[pytest]\nmarkers =\n  yarn\n  slow")
    pytester.makepyfile("import pytest\n@pytest.mark.yarn\ndef test_marked(): ...\ndef test_using(yarn): ...")
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setenv("RADDLE_NO_SKIPS", ci)
    result = pytester.runpytest("-rs")
    result.assert_outcomes(**outcome)
    result.stdout.fnmatch_lines(["*PATH has no java*"])


@pytest.mark.parametrize(("missing", "outcome"), [("gssapi", {"skipped": 1}), ("numpy", {"errors": 1})])
def test_a_file_that_imports_a_missing_extra_is_skipped(pytester, monkeypatch, missing, outcome):
    pytester.makeconftest(Path(__file__).parents[1].joinpath("conftest.py").read_text())
    pytester.makepyfile(f"import {missing}\ndef test_it(): ...")
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.delenv("RADDLE_NO_SKIPS", raising=False)
    result = pytester.runpytest("-rs")
    result.assert_outcomes(**outcome)
    assert ("needs gssapi, which is not installed" in result.stdout.str()) == (missing == "gssapi")


def test_a_negative_count_does_not_occupy_everything():
    with pytest.raises(InputError, match="count must be a whole number"):
        YarnCluster().occupy("nodes-0", -1)
