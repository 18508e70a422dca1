"""Block locations from a real NameNode."""

from contextlib import closing

import pytest

import raddle
from raddle import ClusterError, InputError
from raddle.hadoop.locator import configuration_of
from raddle.hdfs import locate
from raddle.hdfs.namenode import FileSystem, NameNode
from raddle.yarn import read_cluster

pytestmark = pytest.mark.yarn

DAY_1 = [f"day=1/part-{n}" for n in range(7)]
DAY_2 = ["day=2/_hour=0/part-0", "day=2/late/part-0"]
HIDDEN = ["day=1/_SUCCESS", "day=1/.part-0.crc", "day=2/_temporary/part-0", "_old/part-0"]
OTHERS = ["day=3.txt", "größe 1%?#*"]


@pytest.fixture(scope="module")
def _tree(_ha_hdfs):
    for name in DAY_1 + DAY_2 + HIDDEN + OTHERS:
        _ha_hdfs.write_file(f"/tree/{name}", [_ha_hdfs.hosts[:1]])


@pytest.mark.usefixtures("ha_hdfs", "_tree")
@pytest.mark.parametrize(
    ("glob", "names"),
    [
        ("", DAY_1 + DAY_2 + OTHERS),
        ("*", DAY_1 + DAY_2 + OTHERS),
        ("day=*/", DAY_1 + DAY_2),
        ("day=*", DAY_1 + DAY_2 + OTHERS[:1]),
        ("*/part-0", DAY_1[:1]),
        ("*/late/part-0", DAY_2[1:]),
        ("*/part-0/more", None),
        ("day=1/part-[2-4]", DAY_1[2:5]),
        ("{day=2/late,day=1/part-?,day=1,missing}", DAY_2[1:] + DAY_1),
        ("/day=2/../day=1/./part-3", DAY_1[3:4]),
        ("day=1/_SUCCESS", HIDDEN[:1]),
        ("_*", HIDDEN[3:]),
        (r"größe 1%\?#\*", OTHERS[1:]),
        ("day=3.txt/*", None),
        ("day=9*", None),
        ("missing", None),
    ],
)
def test_a_glob_finds_its_files_once(glob, names):
    if names is None:
        with pytest.raises(InputError, match="nothing in hdfs://testcluster matches /tree/"):
            locate(f"hdfs:///tree/{glob}")
    else:
        assert [block.path for block in locate(f"hdfs:///tree/{glob}")] == [f"/tree/{name}" for name in names]


def test_blocks_are_where_they_were_put_whichever_name_node_is_active(ha_hdfs):
    a, b, c = ha_hdfs.hosts
    replicas = [{a}, {b, c}, {a, b, c}, {c}]
    url = ha_hdfs.write_file("/placed", replicas, block_bytes=512)
    for _ in range(2):
        found = [(block.offset, block.length, set(block.hosts)) for block in locate(url, ha_hdfs.conf_dir)]
        assert found == [(512 * index, 512, hosts) for index, hosts in enumerate(replicas)]
        ha_hdfs.failover_hdfs()


def test_a_block_names_its_file_system_and_the_state_of_its_file(ha_hdfs):
    ha_hdfs.write_file("/stated", [ha_hdfs.hosts[:1]] * 2, block_bytes=512)
    [(url, size, modified)] = {(b.url, b.file_size, b.modified) for b in locate("hdfs:///stated")}
    assert (url, size) == ("hdfs://testcluster/stated", 1024)
    assert modified > 10**12


def test_a_plan_is_near_a_url(ha_hdfs):
    ha_hdfs.write_file("/near/part-0", [ha_hdfs.hosts[2:]] * 4)
    plan = raddle.place(read_cluster(), 2, near="hdfs:///near/")
    assert (plan.hosts, plan.node_local) == ({ha_hdfs.hosts[2]: 2}, 4)


def test_an_empty_file_has_no_blocks(ha_hdfs):
    assert len(locate(ha_hdfs.write_file("/empty", []))) == 0


def test_a_folder_that_we_may_not_read_is_an_error_and_not_left_out(ha_hdfs, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "owner")
    configuration = configuration_of("yarn")
    with closing(NameNode(FileSystem.of("hdfs:///", configuration)[0], configuration)) as name_node:
        name_node.make_private_folder("/tmp/private")
    monkeypatch.setenv("HADOOP_USER_NAME", "stranger")
    with pytest.raises(ClusterError, match=r"Permission denied: user=stranger.*/tmp/private"):
        locate("hdfs:///tmp/priv*")


def test_under_kerberos(secure_yarn):
    url = secure_yarn.write_file("/secured", [[host] for host in secure_yarn.hosts])
    assert [block.hosts for block in locate(url)] == [(host,) for host in secure_yarn.hosts]
