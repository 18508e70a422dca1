"""Erasure-coded files on a real NameNode."""

from collections import defaultdict

import pytest

import raddle
from hadoop.java import run_java
from raddle.hdfs import locate

pytestmark = pytest.mark.yarn


def bytes_by_host(blocks):
    cluster = raddle.Cluster.around(blocks)
    return {n.host: raddle.place(cluster, 1, near=blocks, running=[n.host]).node_local_bytes for n in cluster}


def test_each_host_counts_for_the_bytes_that_hadoops_client_would_read_there(
    ha_hdfs, hadoop_classpath, tmp_path
):
    classpath = f"{ha_hdfs.conf_dir}:{hadoop_classpath}"
    printed = run_java(
        classpath, "WriteStriped.java", "/striped", "2700000", tmp_path / "fsck.txt", text=True
    )
    expected = defaultdict(dict)
    for path, host, size in (line.split() for line in printed.splitlines() if line.startswith("/striped/")):
        expected[path][host] = int(size)
    assert [sum(sizes.values()) for sizes in expected.values()] == [2700000] * 2
    for path, sizes in expected.items():
        assert bytes_by_host(locate(f"hdfs://{path}")) == sizes

    # fsck names hosts by address.
    by_fsck = bytes_by_host(raddle.Blocks.read(tmp_path / "fsck.txt"))
    assert sorted(by_fsck.values()) == sorted(bytes_by_host(locate("hdfs:///striped")).values())
