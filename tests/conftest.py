import os
import shutil
import signal
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

import venvs
from raddle.base.extras import MissingExtraError
from raddle.testing import YarnCluster, hadoop, kdc
from raddle.testing.layout import as_nodes
from raddle.yarn.client import polls

SHARED_CLUSTERS = pytest.StashKey[list]()
SLOW_FOLDERS = [Path(__file__).with_name(name) for name in ("benchmarks", "dask", "notebooks")]
EXTRAS_MODULES = {"dask", "distributed", "gssapi", "hdfs_native", "matplotlib", "pandas", "py4j", "pyspark"}


class Module(pytest.Module):
    """A file of tests, which is skipped if it imports an extra that is not installed."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            cause = error.__cause__
            package = cause.name.partition(".")[0] if isinstance(cause, ImportError) and cause.name else None
            if isinstance(cause, MissingExtraError) or (package in EXTRAS_MODULES and not find_spec(package)):
                pytest.skip(f"{self.nodeid} needs {package}, which is not installed", allow_module_level=True)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        starts_jvm = marks & {"yarn", "spark"} and "contract" not in marks
        if starts_jvm or any(map(item.path.is_relative_to, SLOW_FOLDERS)):
            item.add_marker("slow")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class SitesTogether(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return "production" if nodeid.startswith("tests/production/") else super()._split_scope(nodeid)

    return SitesTogether(config, log) if config.getvalue("dist") == "loadfile" else None


def why_no_kerberos():
    if not find_spec("gssapi"):
        return "Kerberos needs gssapi, which is built against MIT's headers (Debian: libkrb5-dev)"
    return kdc.why_unavailable()


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    """Journals go here, and not to the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RADDLE_STATE_DIR", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _interruptible():
    """A script's background job inherits an ignored SIGINT, and the tests that send one would wait for ever."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("spark") and shutil.which("java") is None:
        pytest.skip("Spark needs Java, and PATH has no java")
    for marker, why_not in [("yarn", hadoop.why_unavailable), ("kerberos", why_no_kerberos)]:
        if item.get_closest_marker(marker) and (reason := why_not()):
            pytest.skip(reason)
    if item.get_closest_marker("yarn"):
        for cluster in item.config.stash.get(SHARED_CLUSTERS, []):
            wait_for_leftovers(cluster)


def wait_for_leftovers(cluster):
    """A manager reports an application as ended before it has freed its asks and containers."""
    for _ in polls(time.monotonic() + 120, "the containers of earlier tests to go"):
        live = {each.id for each in cluster.applications()}
        asking = {each.id for each in cluster.applications(ended=True) if each.pending}
        if asking | {each.application for each in cluster.containers()} <= live:
            return


def share(cluster, config):
    shared = config.stash.setdefault(SHARED_CLUSTERS, [])
    with cluster:
        shared.append(cluster)
        yield cluster
        shared.remove(cluster)


def fail_if_skipped_in_ci(report):
    """CI has all that the tests need, so a skip there would hide a test that no longer runs."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("RADDLE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped while RADDLE_NO_SKIPS is set: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


@pytest.fixture(scope="session")
def raddle_venv(tmp_path_factory):
    """The folder of a venv with the raddle under test as an editable install, for ``environment=``. Do not change it.

    It has what raddle, its `hdfs` and `kerberos` extras and `raddle.worker` need, and the script ``raddle``.
    """
    return venvs.with_raddle(tmp_path_factory.mktemp("raddle") / "venv")


@pytest.fixture(scope="session")
def hadoop_classpath():
    """The value of `java -cp` for Hadoop's classes."""
    if reason := hadoop.why_unavailable():
        pytest.skip(reason)
    return hadoop.classpath()


@pytest.fixture(scope="session")
def yarn(hadoop_classpath, pytestconfig):
    """A cluster for tests that leave it as they found it. Each node has 8 cores and 8 GiB.

    yarn.hosts[i]   0       1       2       3
    rack            /rack1  /rack2  /rack1  /rack2
    os              rhel9   rhel9   rhel9   ubuntu22
    disk            ssd     hdd
    """
    attributes = [
        {"os": "rhel9", "disk": "ssd"},
        {"os": "rhel9", "disk": "hdd"},
        {"os": "rhel9"},
        {"os": "ubuntu22"},
    ]
    nodes = [replace(node, attributes=own) for node, own in zip(as_nodes(4, "node"), attributes, strict=True)]
    yield from share(YarnCluster(nodes), pytestconfig)


@pytest.fixture(scope="session")
def _secure_yarn(hadoop_classpath):
    if reason := why_no_kerberos():
        pytest.skip(reason)
    with YarnCluster(2, kerberos=True, protection="privacy", hdfs=True) as cluster:
        yield cluster


@pytest.fixture
def point_at(monkeypatch):
    """Sets a cluster's variables until the test ends, and returns the cluster."""

    def point(cluster):
        for name, value in cluster.env.items():
            monkeypatch.setenv(name, value)
        return cluster

    return point


@pytest.fixture
def secure_yarn(_secure_yarn, point_at):
    """A shared cluster of two nodes with Kerberos at privacy level and HDFS. The environment points at it."""
    point_at(_secure_yarn).kinit()
    return _secure_yarn
