"""The production-like site is what it claims to be."""

import fcntl
import getpass
import json
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import raddle
import raddle.hdfs
from production.client import on_client
from raddle.testing import YarnCluster
from yarn.driving import eventually

pytestmark = pytest.mark.yarn


def connects(host, port, timeout=60):
    try:
        socket.create_connection((host, port), timeout).close()
    except TimeoutError:
        return False
    return True


@on_client
def test_a_worker_is_another_user_on_another_host_without_the_clients_files(plain_site, tmp_path):
    assert (socket.gethostname(), getpass.getuser()) == ("client.raddle.test", "alice")
    look = 'uname -n; id -un; for path; do if [ -e "$path" ]; then echo "$path"; fi; done'
    paths = [tmp_path, raddle.__file__, plain_site.conf_dir, "/etc/hadoop/conf"]
    with raddle.Application("look", on="yarn") as app:
        job = app.add_job("w", ["sh", "-c", look, "-", *paths], where=raddle.hosts(plain_site.hosts[1]))
        job.join(timeout="3m")
        assert job.logs(0).split() == ["node2.raddle.test", "yarn", "/etc/hadoop/conf"]


@on_client
def test_a_drained_node_gives_notice_and_can_come_back(plain_site):
    host = plain_site.hosts[1]
    with raddle.Application("noticed", on="yarn") as app:
        work = ["sh", "-c", "trap 'exit 143' TERM; touch /tmp/noticed; sleep 600 & wait"]
        service = app.add_service("w", work, count=1, where=raddle.hosts(host))
        eventually((plain_site.disk(host) / "tmp/noticed").exists)  # It has its handler now.
        plain_site.drain(host, "10m")
        eventually(service.ended)
        assert service.ended()[0].outcome.cause == "decommissioned"
        plain_site.recommission(host)
        service.wait_ready(timeout="3m")


@on_client
def test_files_are_put_on_the_hosts_that_are_named(plain_site, tmp_path):
    (tmp_path / "part").write_bytes(bytes(1024))
    url = plain_site.put(tmp_path, "/data/chosen", block_bytes=512, hosts=plain_site.hosts[1:2])
    assert [list(block.hosts) for block in raddle.hdfs.locate(url)] == [plain_site.hosts[1:2]] * 2


@on_client
def test_a_killed_node_takes_its_containers_with_it_and_can_come_back(plain_site):
    host = plain_site.hosts[1]
    held = plain_site.disk(host) / "tmp/held"
    with raddle.Application("doomed", on="yarn") as app:
        hold = "exec 9>/tmp/holding; flock 9; mv /tmp/holding /tmp/held; exec setsid sleep 600"
        service = app.add_service("w", ["sh", "-c", hold], count=1, where=raddle.hosts(host))
        eventually(held.exists)
        plain_site.kill_node(host)
        assert plain_site.node_states()[host] == "LOST"
        with held.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        held.unlink()
        plain_site.recommission(host)
        eventually(held.exists)
        assert len(service.ended()) == 1


def test_the_network_leads_nowhere_else(plain_site):
    routes = subprocess.check_output(plain_site.on_client("ip", "-json", "route"))
    assert [route["dst"] for route in json.loads(routes)] == ["10.20.0.0/16"]
    assert "raddle.test" not in Path("/etc/hosts").read_text()


@on_client
def test_a_cut_link_drops_packets_until_it_is_mended(plain_site):
    first, second = plain_site.hosts
    plain_site.cut_link("client", first)
    assert (connects(first, 8042, timeout=0.5), connects(second, 8042)) == (False, True)
    plain_site.mend_links()
    assert connects(first, 8042)


@on_client
def test_a_limited_link_is_no_faster_than_its_rate_and_data_nodes_count_remote_reads(plain_site):
    hdfs_native = pytest.importorskip("hdfs_native")
    first = plain_site.hosts[0]
    plain_site.write_file("/data/limited", [[first]], block_bytes=2**20)
    before = plain_site.bytes_read()[first]
    plain_site.limit_link("client", 8)
    started = time.monotonic()
    with hdfs_native.Client().read("/data/limited") as file:
        assert len(file.read()) == 2**20
    assert time.monotonic() - started > 0.9
    while (after := plain_site.bytes_read()[first]).remote < before.remote + 2**20:
        time.sleep(0.05)
    assert after.local == before.local


@pytest.mark.kerberos
@on_client
def test_the_secured_site_has_a_private_authority_and_shortens_names(secured_site):
    def shake_hands(**trust):
        context = ssl.create_default_context(**trust)
        with socket.create_connection((host := secured_site.hosts[0], 8044)) as plain:
            context.wrap_socket(plain, server_hostname=host).close()

    shake_hands(cafile=secured_site.conf_dir.with_name("ca.pem"))
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands()

    secured_site.kinit(user="Alice.Smith")
    client = pytest.importorskip("hdfs_native").Client()
    client.mkdirs("/tmp/named")
    assert client.get_file_info("/tmp/named").owner == "alice.smith"


def test_nothing_outlives_an_owner_that_is_killed(namespaces, tmp_path):
    psutil = pytest.importorskip("psutil")
    script = """
import contextlib, pathlib, subprocess, sys
from raddle.testing.hosts import Hosts, addresses
hosts = Hosts(pathlib.Path(sys.argv[1]), addresses(["switch", "node"]), contextlib.ExitStack())
hosts.add("node", pathlib.Path(sys.argv[1], "disk"))
subprocess.run([*hosts.prefix("node", 64000), "setsid", "--fork", "sh", "-c", "echo up; exec sleep 600"])
input()
"""
    for name in "etc", "disk":
        (tmp_path / "site" / name).mkdir(parents=True)
    command = [sys.executable, "-c", script, tmp_path / "site"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline() == b"up\n"
        processes = psutil.Process(owner.pid).children(recursive=True)
        assert 64000 in [process.uids().real for process in processes]
        owner.kill()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.02)
    assert not (tmp_path / "site").exists()


def test_what_needs_the_other_kind_of_cluster_is_refused():
    with pytest.raises(raddle.InputError, match="https needs"):
        YarnCluster(https=True)
    with pytest.raises(raddle.InputError, match="cannot be combined with ha"):
        YarnCluster(production=True, ha=True)
    with pytest.raises(raddle.InputError, match=r"break_node\(\) cannot be used with production"):
        YarnCluster(production=True).break_node("node1")
    with pytest.raises(raddle.InputError, match=r"cut_link\(\) needs"):
        YarnCluster().cut_link("client", "manager")
