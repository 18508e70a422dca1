"""One cluster with default settings, on the local backend."""

import asyncio
import os
import shlex
import ssl
import sys
import tarfile
import urllib.request
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from cryptography import x509
from distributed import Client, KilledWorker, Security, Status, get_worker

import dask
import raddle
from raddle.dask import RaddleCluster
from raddle.dask.display import scaling_widget


@pytest.fixture(scope="module")
def cluster():
    room = raddle.Resources(cores=16, memory="64g", gpus=2)
    nodes = raddle.Cluster([raddle.Node("<b>far</b>"), raddle.Node("<i>near</i>", resources=room)])
    with RaddleCluster(
        on=raddle.Local(nodes),
        n_workers=1,
        near=[["<i>near</i>"]],
        worker_vcores=2,
        worker_memory="1 GiB",
        worker_resources={"gpus": 1},
        worker_env={"GREETING": "a $b"},
        worker_options={"resources": {"licences": 3}},
    ) as cluster:
        cluster.wait_for_workers(1)
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        yield client


def test_a_worker_is_what_was_asked_for(cluster, client):
    [(name, worker)] = cluster.workers.items()
    [seen] = client.scheduler_info()["workers"].values()

    assert (worker.host, worker.state) == ("<i>near</i>", "ready")
    assert cluster.service.size == raddle.Resources(cores=2, memory="1g", gpus=1)
    assert (seen["name"], seen["nthreads"], seen["resources"]) == (name, 2, {"gpus": 1, "licences": 3})
    assert seen["memory_limit"] == (1024 - 128) * 2**20
    assert client.submit(os.getenv, "GREETING", workers=[name]).result() == "a $b"
    assert cluster.plan == cluster.requested == cluster.observed == {name}


def test_everything_listens_on_loopback(cluster, processes_of):
    def listeners(process):
        return [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]

    ports = {urlsplit(cluster.scheduler_address).port, urlsplit(cluster.dashboard_link).port}
    ours = [address for address in listeners(psutil.Process()) if address.port in ports]
    theirs = [address for process in processes_of(cluster) for address in listeners(process)]

    assert len(ours) == 2
    assert len(theirs) == 3  # The nanny, the worker, and the worker's HTTP server.
    assert {address.ip for address in ours + theirs} == {"127.0.0.1"}


def test_the_dashboard_link_answers(cluster):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(cluster.dashboard_link.replace("/status", "/info/main/workers.html")) as page:
        assert next(iter(cluster.workers)) in page.read().decode()


def test_the_key_is_only_in_a_private_file(cluster, client, processes_of):
    secret = cluster.security.tls_worker_key.splitlines()[1]
    key = Path(client.submit(lambda: get_worker().security.tls_worker_key).result())

    assert secret in key.read_text()
    assert (key.stat().st_mode & 0o777, key.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    for process in processes_of(cluster):
        assert secret not in str([process.cmdline(), process.environ()])
    assert secret not in str([cluster.get_logs(), cluster, cluster._repr_html_()])


def test_a_node_whose_clock_is_behind_accepts_the_certificate(cluster):
    certificate = x509.load_pem_x509_certificate(cluster.security.tls_ca_file.encode())
    assert certificate.not_valid_before_utc < datetime.now(UTC) - timedelta(hours=12)


def test_logs_have_the_events_the_scheduler_and_each_workers_output(cluster, client):
    client.submit(os.write, 1, b"written by a task\n").result()
    [name], [address] = cluster.workers, cluster.scheduler.workers

    logs = cluster.get_logs()

    assert set(logs) == {"Cluster", "Scheduler", name}
    assert f"{name} on <i>near</i> is ready" in logs["Cluster"]
    assert "Register worker" in logs["Scheduler"]
    assert "written by a task" in logs[name]
    assert "Registered to" in logs[name]
    assert set(cluster.get_logs(cluster=False, scheduler=False, workers=[address])) == {name}


def test_the_card_shows_the_workers_and_the_dashboard(cluster):
    page = cluster._repr_html_()
    assert "Dask cluster dask: 1 of 1 worker ready" in page
    assert "has 2 threads" in page
    assert f'href="{cluster.dashboard_link}"' in page
    assert "&lt;i&gt;near&lt;/i&gt;" in page
    assert "<i>near" not in page


def test_the_widget_scales_and_says_what_it_refuses(cluster):
    manual, adaptive, refusal = scaling_widget(cluster).children
    (count, button), (minimum, _, adapt) = manual.children, adaptive.children
    minimum.value = 5
    adapt.click()
    assert "the maximum" in refusal.value
    assert not cluster._is_adaptive()
    before = set(cluster.workers)
    # If the second worker came between the clicks, Dask could spare either.
    cluster.application.set_scheduler_excluded(node.host for node in cluster.application.cluster())

    count.value = 2
    button.click()
    assert cluster.service.status().target == 2
    count.value = 1
    button.click()

    assert set(cluster.workers) == before
    assert len(cluster.service.workers()) == 1
    cluster.application.set_scheduler_excluded([])


def test_a_task_that_kills_its_process_costs_no_container(cluster, client, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    before = cluster.workers

    with pytest.raises(KilledWorker):
        client.submit(os._exit, 1).result()

    assert client.submit(abs, -1).result() == 1
    assert cluster.workers == before
    assert cluster.service.status().failures == 0


def test_a_wait_that_runs_out_explains_itself(cluster):
    with pytest.raises(TimeoutError, match="1 of 1 worker fits") as raised:
        cluster.wait_for_workers(2, timeout=0.01)
    assert raised.value.explanation.placed == 1


def test_asynchronous_use(processes_of, is_gone):
    async def run():
        cluster = RaddleCluster(asynchronous=True, worker_class="distributed.Worker")
        await cluster.scale(1)
        async with cluster, Client(cluster, asynchronous=True) as client:
            await cluster.wait_for_workers(1)
            assert await client.submit(sum, [1, 2]) == 3
            assert "dask-0" in await cluster.get_logs()
            processes = processes_of(cluster)
            cluster.scale(3)  # Dask's own clusters need no await here.
            assert len(cluster.workers) == 3
        with pytest.raises(raddle.RaddleError, match="closed"):
            await cluster
        return cluster, processes

    cluster, processes = asyncio.run(run())

    assert cluster.application.closed
    assert cluster.scheduler.status == Status.closed
    assert all(map(is_gone, processes))


def test_own_credentials_may_be_files(tmp_path, cluster):
    (tmp_path / "both.pem").write_text(cluster.security.tls_worker_cert + cluster.security.tls_worker_key)
    paths = {f"tls_{role}_cert": str(tmp_path / "both.pem") for role in ("client", "scheduler", "worker")}
    security = Security(
        tls_ca_file=str(tmp_path / "both.pem"),
        tls_min_version=ssl.TLSVersion.TLSv1_3,
        extra_conn_args={"server_hostname": "etl"},
        **paths,
    )
    environment = f"venv://{sys.prefix}"

    with (
        RaddleCluster(
            n_workers=1, security=security, environment=environment, worker_class="distributed.Worker"
        ) as own,
        Client(own, set_as_default=False) as client,
    ):
        own.wait_for_workers(1)
        assert client.submit(os.getenv, "PATH").result().startswith(f"{sys.prefix}/bin:")
        assert client.submit(lambda: get_worker().security.tls_min_version).result() == ssl.TLSVersion.TLSv1_3
        assert client.submit(lambda: get_worker().security.extra_conn_args).result() == {
            "server_hostname": "etl"
        }


def test_workers_get_the_drivers_configuration(caplog):
    changed = {
        "distributed.worker.memory.target": 0.25,
        "array.chunk-size": "7 MiB",
        "mine": {"a.b": [1, "$x"], "overridden": 1, "function": abs},
        "distributed.comm.tls.scheduler.key": "/only/for/the/scheduler",
    }
    with dask.config.set(changed):
        own = RaddleCluster(n_workers=1, worker_env={"DASK_MINE__OVERRIDDEN": "2"})
    with own, Client(own, set_as_default=False) as client:
        seen = client.submit(lambda: [dask.config.get(key) for key in changed]).result()
        assert seen == [0.25, "7 MiB", {"a.b": [1, "$x"], "overridden": 2}, None]
        assert client.submit(lambda: get_worker().memory_manager.memory_target_fraction).result() == 0.25
    assert "mine.function" in caplog.text


def test_workers_run_in_a_shipped_environment_beside_shipped_files(tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nSHIPPED=yes exec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    with tarfile.open(tmp_path / "env.tar.gz", "w:gz") as archive:
        archive.add(python, "bin/python")
    (tmp_path / "helpers.py").write_text("ANSWER = 42")

    with (
        RaddleCluster(
            n_workers=1, environment=tmp_path / "env.tar.gz", files=[tmp_path / "helpers.py"]
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        seen = client.submit(lambda: (os.getenv("SHIPPED"), __import__("helpers").ANSWER))
        assert seen.result() == ("yes", 42)


def test_further_file_systems_reach_the_application():
    with pytest.raises(raddle.InputError, match="no token for s3a://bucket"):
        RaddleCluster(file_systems=["s3a://bucket"])
