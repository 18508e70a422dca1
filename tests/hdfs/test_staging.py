"""The staging folder: private while the application lives, and gone however it ends."""

import sys
import threading
from contextlib import closing

import pytest

from raddle import Application, ClusterError, InputError, RaddleError, yarn
from raddle.backend.shipping import ShippedFile
from raddle.hadoop.locator import configuration_of
from raddle.hadoop.sasl import login_name
from raddle.hdfs.namenode import FileSystem, NameNode
from raddle.yarn import staging
from raddle.yarn.client import Client
from raddle.yarn.settings import Settings

pytestmark = pytest.mark.yarn


@pytest.fixture
def note(tmp_path):
    (path := tmp_path / "note.txt").write_text("first\n")
    return path


@pytest.fixture
def parent(monkeypatch, tmp_path):
    """A place for staging folders that no other test uses."""
    monkeypatch.setenv("RADDLE_STAGING_DIR", path := f"/tmp/{tmp_path.name}")
    return path


def name_node():
    configuration = configuration_of("yarn")
    return closing(NameNode(FileSystem.of("hdfs:///", configuration)[0], configuration))


def listing(path):
    with name_node() as client:
        return {entry.path.decode(): entry for entry in client.list(path, locations=False)}


def output(app, name, *command):
    job = app.add_job(name, command)
    job.join(timeout="2m")
    return job.logs(0)


def test_the_folder_is_private_and_goes_with_the_application(ha_hdfs, note, monkeypatch):
    monkeypatch.setenv("LOGNAME", "somebody")  # Neither Hadoop nor hdfs-native heeds it.
    home = f"/user/{login_name()}/.raddle"
    with Application("private", on="yarn", files=[note]) as app:
        app.wait_registered()
        entries = [listing(home)[app.id], *listing(f"{home}/{app.id}").values()]
        assert [(e.owner, e.permission.perm) for e in entries] == [
            (login_name(), 0o700),
            (login_name(), 0o600),
        ]
    assert app.id not in listing(home)


@pytest.mark.parametrize("fixture", ["ha_hdfs", "secure_yarn"])
def test_a_later_driver_launches_with_the_same_files_and_removes_them(fixture, request, note, parent):
    request.getfixturevalue(fixture)
    application_id = Application("handed on", on="yarn", files=[note]).detach()
    note.unlink()
    with Application.attach(application_id) as app:
        assert output(app, "w", "cat", "note.txt") == "first\n"
    assert listing(parent) == {}


def test_a_failover_of_the_name_node_goes_unnoticed(ha_hdfs, note, parent):
    for _ in range(2):
        with Application("failing over", on="yarn", files=[note]) as app:
            app.wait_registered()
            ha_hdfs.failover_hdfs()
            assert output(app, "w", "cat", "note.txt") == "first\n"
    assert listing(parent) == {}


def test_kill_removes_the_folder(ha_hdfs, note):
    home = f"/user/{login_name()}/.raddle"
    application_id = Application("left", on="yarn", files=[note]).detach()
    assert application_id in listing(home)
    yarn.kill(application_id)
    assert application_id not in listing(home)


def test_the_next_application_removes_what_dead_drivers_left_and_nothing_else(
    ha_hdfs, note, parent, monkeypatch
):
    expired, alive = (Application(name, on="yarn", files=[note]).detach() for name in ("expired", "alive"))
    with closing(Client(Settings.read("yarn"))) as client:
        client.kill(expired, "", float("inf"))
    unknown, others = alive.rpartition("_")[0] + "_9999", {"application_1_0001", "results"}
    with name_node() as client:
        for name in (unknown, *others):
            client.make_private_folder(f"{parent}/{name}")

    def left_after_another_application():
        with Application("next", on="yarn", files=[note]) as app:
            app.wait_registered()
        return listing(parent).keys()

    assert left_after_another_application() == {alive, unknown, *others}
    monkeypatch.setattr(staging, "_LONGEST_UPLOAD_SECONDS", 0)
    assert left_after_another_application() == {alive, *others}
    yarn.kill(alive)


def test_closing_breaks_off_an_upload(ha_hdfs, note, parent, monkeypatch):
    begun = threading.Event()

    def write_for_ever(_, target):
        while target.write(b"x"):
            begun.set()

    monkeypatch.setattr(ShippedFile, "write_to", write_for_ever)
    with Application("impatient", on="yarn", files=[note]):
        assert begun.wait(120)
    assert listing(parent) == {}
    assert "impatient" not in [each.name for each in ha_hdfs.applications(ended=True)]


def test_a_refused_submission_leaves_no_folder(ha_hdfs, note, parent):
    with (
        pytest.raises(RaddleError, match="nowhere"),
        Application("a", on="yarn", queue="nowhere", files=[note]) as app,
    ):
        app.wait_registered()
    assert listing(parent) == {}


def test_a_place_that_is_not_ours_is_named_with_the_way_out(ha_hdfs, note, parent, monkeypatch):
    with name_node() as client:
        client.make_private_folder(parent)
    monkeypatch.setenv("HADOOP_USER_NAME", "stranger")
    message = "cannot make the staging folder .*Permission denied.*RADDLE_STAGING_DIR"
    with pytest.raises(ClusterError, match=message), Application("a", on="yarn", files=[note]) as app:
        app.wait_registered()


def test_a_cluster_without_hdfs_is_explained(note):
    with pytest.raises(InputError, match=r"shipping files needs HDFS.*RADDLE_STAGING_DIR"):
        Application("a", on="127.0.0.1:1", files=[note])


def test_under_kerberos_a_worker_reads_hdfs_with_the_token_that_it_is_given(secure_yarn):
    secure_yarn.write_file(path := "/read-by-worker", [secure_yarn.hosts])
    script = "import hdfs_native, sys; print(len(hdfs_native.Client(config_dir=sys.argv[1]).read(sys.argv[2]).read()))"
    with Application("reader", on="yarn") as app:
        assert output(app, "w", sys.executable, "-c", script, str(secure_yarn.conf_dir), path) == "1024\n"


def test_the_folder_goes_even_if_the_ticket_has(secure_yarn, note, monkeypatch, tmp_path):
    with monkeypatch.context() as later, Application("long", on="yarn", files=[note]) as app:
        application_id = app.id
        assert application_id in listing("/user/alice/.raddle")
        later.setenv("KRB5CCNAME", f"FILE:{tmp_path}/none")
    assert application_id not in listing("/user/alice/.raddle")


def test_a_missing_extra_is_named(ha_hdfs, note, monkeypatch):
    monkeypatch.setitem(sys.modules, "hdfs_native", None)
    monkeypatch.delitem(sys.modules, "raddle.hdfs.transfer", raising=False)
    with pytest.raises(ImportError, match=r"needs hdfs_native: pip install .*'hdfs-native>="):
        Application("a", on="yarn", files=[note])
