"""The nodes' web servers under HTTPS and ACLs, and logs after the end."""

import os
import shutil
import subprocess
import sys

import pytest

import raddle
import raddle.yarn
from production.client import on_client
from raddle.yarn.log_source import LogSource
from raddle.yarn.output import noted_web_address
from raddle.yarn.settings import Settings
from yarn.driving import eventually

pytestmark = pytest.mark.yarn

SCRIPT = ["sh", "-c", 'seq 200000; echo "aside $RADDLE_INDEX" >&2']


def own_copy_of_the_files(tmp_path):
    return shutil.copytree(os.environ["HADOOP_CONF_DIR"], tmp_path / "conf")


def become_bob(site):
    if "KRB5CCNAME" in os.environ:
        site.kinit(user="bob")
    else:
        os.environ["HADOOP_USER_NAME"] = "bob"


@on_client
def test_logs_outlast_the_nodes_copies_for_their_owner_on_any_machine(site, tmp_path):
    text = "".join(f"{number}\n" for number in range(1, 200_001))
    with raddle.Application("kept", on="yarn") as app:
        job = app.add_job("w", SCRIPT, count=2, where=raddle.max_per_node(1))
        job.join(timeout="3m")
        assert job.logs(0) == text
    eventually(
        lambda: not [each for host in site.hosts for each in site.disk(host).glob(f"data/*/logs/{app.id}")]
    )
    assert (job.logs(0), job.logs(1, "stderr"), job.logs(1, tail=7)) == (text, "aside 1\n", "200000\n")

    os.environ["XDG_CACHE_HOME"] = str(tmp_path)  # As on another machine.
    logs = [log for log in raddle.yarn.logs(app.id) if "stands in" not in log.stderr]
    assert sorted((log.stderr, log.stdout) for log in logs) == [("aside 0\n", text), ("aside 1\n", text)]
    assert {log.host for log in logs} <= set(site.hosts)
    assert raddle.yarn.logs(app.id, container=logs[1].container) == [logs[1]]
    command = [sys.executable, "-m", "raddle", "logs", app.id]
    assert subprocess.check_output(command, text=True) == text * 2

    become_bob(site)
    with pytest.raises(
        raddle.ClusterError, match=r"Permission denied: user=bob.*only the application's owner"
    ):
        raddle.yarn.logs(app.id)
    with pytest.raises(
        raddle.yarn.UnknownApplicationError, match="nor has it aggregated logs that we may read"
    ):
        raddle.yarn.logs("application_1_0001")


@on_client
def test_another_user_gets_the_nodes_own_refusal_and_the_remedy(site):
    with raddle.Application("private", on="yarn") as app:
        (job := app.add_job("w", ["echo", "secret"])).join(timeout="3m")
        alices = dict(os.environ)
        become_bob(site)
        with pytest.raises(raddle.yarn.NotAViewerError, match="User bob does not have privilege"):
            raddle.yarn.logs(app.id)
        container = job.ended()[0].worker.container
        with pytest.raises(raddle.ClusterError) as refusal:
            list(LogSource(Settings.read("yarn")).stream(noted_web_address(container), container, "stdout"))
        os.environ.clear()
        os.environ.update(alices)
        if "KRB5CCNAME" in os.environ:
            site.kinit()
    assert "HTTP 500: User [bob] is not authorized to view the logs" in str(refusal.value)
    assert "only the application's owner, its viewers and those in yarn.admin.acl" in str(refusal.value)


@pytest.mark.kerberos
@on_client
def test_without_the_trust_store_the_first_request_says_what_to_do(secured_site, tmp_path):
    from raddle.hadoop.web import WebClient

    (conf := own_copy_of_the_files(tmp_path)).joinpath("ssl-client.xml").unlink()
    requests, get = [], WebClient.get
    WebClient.get = lambda self, url, *more, **options: (
        requests.append(url) or get(self, url, *more, **options)
    )
    remedy = r"certificate was refused .* ssl.client.truststore.location in ssl-client.xml"
    with pytest.raises(raddle.ClusterError, match=remedy), raddle.Application("untrusting", on=conf) as app:
        app.add_job("w", ["true"]).join(timeout="3m")
    assert len([url for url in requests if url.endswith("/handover")]) == 1


@pytest.mark.kerberos
@on_client
def test_https_is_spoken_though_the_clients_files_do_not_ask_for_it(secured_site, tmp_path):
    assert not raddle.place(raddle.Cluster.from_yarn(), 1).explain().notes  # The queue's limits were read.
    file = own_copy_of_the_files(tmp_path) / "yarn-site.xml"
    assert "yarn.http.policy" in file.read_text()
    file.write_text(file.read_text().replace("yarn.http.policy", "unset"))
    with raddle.Application("unaware", on=file.parent) as app:
        job = app.add_job("w", ["echo", "hello"])
        job.join(timeout="3m")
        assert job.logs(0) == "hello\n"
