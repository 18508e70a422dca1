"""Nodes whose web servers take another login than RPC does."""

import base64
import socket
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import raddle
import raddle.yarn
from raddle.testing import YarnCluster
from yarn.driving import eventually

pytestmark = [pytest.mark.yarn, pytest.mark.kerberos]

SIGN_ON = "org.apache.hadoop.security.authentication.server.JWTRedirectAuthenticationHandler"
INDEXED = "org.apache.hadoop.yarn.logaggregation.filecontroller.ifile.LogAggregationIndexedFileController"


def providers_certificate():
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=provider")
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now).sign(key, hashes.SHA256())
    return base64.b64encode(signed.public_bytes(serialization.Encoding.DER)).decode()


def greet(cluster, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    with raddle.Application("greet", on="yarn") as app:
        job = app.add_job("w", ["echo", "hello"])
        job.join(timeout="3m")
        assert job.logs(0) == "hello\n"
    return app, job


def test_single_sign_on_lets_us_in_and_indexed_logs_are_read_after_the_end(tmp_path, monkeypatch):
    pytest.importorskip("javaobj")
    with socket.socket() as provider:
        provider.bind(("127.0.0.1", 0))
        login_page = f"http://127.0.0.1:{provider.getsockname()[1]}/sso"
        settings = {
            "hadoop.http.authentication.type": SIGN_ON,
            "hadoop.http.authentication.authentication.provider.url": login_page,
            "hadoop.http.authentication.public.key.pem": providers_certificate(),
            "yarn.log-aggregation-enable": True,
            "yarn.log-aggregation.file-formats": "IFile,TFile",
            "yarn.log-aggregation.file-controller.IFile.class": INDEXED,
            "yarn.nodemanager.log-aggregation.compression-type": "gz",
            "yarn.nodemanager.remote-app-log-dir": tmp_path / "logs",
        }
        with YarnCluster(1, kerberos=True, settings=settings) as cluster:
            app, job = greet(cluster, monkeypatch)
            eventually(lambda: not list(cluster.conf_dir.parent.glob(f"data/*/logs/{app.id}")))
            assert list(tmp_path.glob(f"logs/*/bucket-logs-ifile/0001/{app.id}/*"))
            assert job.logs(0) == "hello\n"
            assert [log.stdout for log in raddle.yarn.logs(app.id)] == ["hello\n"]


def test_a_server_that_takes_our_word_is_told_the_owners_name_and_not_the_login(monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "jovyan")
    settings = {
        "hadoop.http.authentication.type": "simple",
        "yarn.acl.enable": True,
        "yarn.admin.acl": "yarn",
    }
    with YarnCluster(1, kerberos=True, settings=settings) as cluster:
        app, _ = greet(cluster, monkeypatch)
        assert [log.stdout for log in raddle.yarn.logs(app.id)] == ["hello\n"]
