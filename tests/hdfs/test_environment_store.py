"""Packed environments in HDFS: uploaded once, private, and removed when they are old and unused."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import venvs
from raddle import Application, ClusterError, RaddleError
from raddle.hadoop.locator import configuration_of
from raddle.hadoop.sasl import own_name
from raddle.hdfs import transfer
from raddle.hdfs.namenode import FileSystem, NameNode

pytestmark = pytest.mark.yarn

DAY = 24 * 3600


class Store:
    def __init__(self, name_node, parent, user):
        self.name_node, self.parent, self.path = name_node, parent, f"{parent}/environments-{user}"

    def listing(self, path=None):
        return {each.path.decode(): each for each in self.name_node.list(path or self.path, locations=False)}

    def age(self, days):
        for name in self.listing():
            self.name_node.set_modified(f"{self.path}/{name}", time.time() - days * DAY)


@pytest.fixture
def store(request, tmp_path, monkeypatch):
    request.getfixturevalue(getattr(request, "param", "ha_hdfs"))
    monkeypatch.setenv("RADDLE_STAGING_DIR", parent := f"/tmp/{tmp_path.name}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    configuration = configuration_of("yarn")
    with closing(NameNode(FileSystem.of("hdfs:///", configuration)[0], configuration)) as name_node:
        yield Store(name_node, parent, own_name(configuration))


@pytest.fixture
def tiny(tmp_path):
    """A conda environment with no Python, which is one small layer."""
    venvs.write(tmp_path / "tiny", {"conda-meta/history": "", "share/word": "first"})
    return tmp_path / "tiny"


@pytest.fixture
def uploads(monkeypatch):
    """The paths written. Each function in `uploads.after` is called once a file has its bytes."""

    class Uploads(list):
        after = ()

    seen, create = Uploads(), transfer.create

    @contextmanager
    def watched(file_system, configuration, path):
        seen.append(path)
        with create(file_system, configuration, path) as file:
            yield file
            for call in seen.after:
                call()

    monkeypatch.setattr(transfer, "create", watched)
    return seen


def output(app, *command):
    job = app.add_job("w", command or ["cat", "environment/share/word"])
    job.join(timeout="5m")
    return job.logs(0)


def run(environment, *command):
    with Application("stored", on="yarn", environment=environment) as app:
        return output(app, *command)


def sweep():
    with Application("sweeping", on="yarn", files=[__file__]) as app:
        app.wait_registered()


def test_a_second_run_uploads_nothing_and_an_edit_only_its_package(store, uploads, tmp_path):
    prefix = venvs.create(tmp_path / "venv")
    for name in "mine", "other":
        venvs.write(tmp_path, {f"{name}/{name}.py": "print('first')"})
        venvs.install(prefix, name, tmp_path / name, {f"{name}.pth": str(tmp_path / name)})
    assert (run(prefix, "python", "-m", "mine"), len(uploads)) == ("first\n", 4)
    with Application("again", on="yarn", environment=prefix) as app:
        app.wait_registered()
    assert len(uploads) == 4
    venvs.write(tmp_path, {"mine/mine.py": "print('later')"})
    assert (run(prefix, "python", "-m", "mine"), len(uploads)) == ("later\n", 5)


@pytest.mark.parametrize(
    "store", ["ha_hdfs", pytest.param("secure_yarn", marks=pytest.mark.kerberos)], indirect=True
)
def test_only_its_owner_can_read_it_and_it_outlasts_its_application(store, tiny):
    assert run(tiny) == "first"
    [folder] = store.listing(store.parent).values()
    [(name, layer)] = store.listing().items()
    [archive] = store.listing(f"{store.path}/{name}").values()
    assert [each.permission.perm for each in (folder, layer, archive)] == [0o700, 0o700, 0o600]


def test_an_old_layer_goes_but_not_while_an_application_needs_it(store, tiny):
    application_id = Application("lasting", on="yarn", environment=tiny).detach()
    store.age(30)
    sweep()
    (tiny / "share/word").write_text("later")
    with Application.attach(application_id) as app:
        assert output(app) == "first"
    store.age(7.5)
    sweep()
    assert store.listing()
    store.age(8.5)
    sweep()
    assert not store.listing()


def test_use_keeps_a_layer_young_and_one_about_to_go_is_not_chosen(store, tiny, uploads):
    run(tiny)
    store.age(6.5)
    assert (run(tiny), len(uploads)) == ("first", 1)
    [layer] = store.listing().values()
    assert layer.modification_time / 1000 > time.time() - DAY
    store.age(7.5)
    assert (run(tiny), len(uploads)) == ("first", 2)


def test_two_runs_at_once_both_work(store, tiny, uploads):
    both = threading.Barrier(2)
    uploads.after = [lambda: both.wait(timeout=120)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [tiny, tiny])) == ["first", "first"]
    assert (run(tiny), len(uploads)) == ("first", 2)


def test_an_upload_that_breaks_off_is_never_used(store, tiny, uploads):
    def fail():
        assert not store.listing()
        raise ClusterError("the link broke")

    uploads.after = [fail]
    with pytest.raises(RaddleError, match="the link broke"):
        run(tiny)
    assert list(store.listing(store.parent)) == [store.path.rpartition("/")[2]]
    uploads.after = []
    assert (run(tiny), len(uploads)) == ("first", 2)


def test_an_archive_that_someone_removed_is_uploaded_again(store, tiny):
    run(tiny)
    [name] = store.listing()
    store.name_node.remove(f"{store.path}/{name}/layer.tar.gz")
    assert run(tiny) == "first"
