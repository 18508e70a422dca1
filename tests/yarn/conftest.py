import os
import subprocess
import sys
import textwrap

import pytest

from raddle.yarn import MasterPool, MasterSpec
from yarn.driving import eventually
from yarn.workers import Workers


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """Keeps journals, and the notes on where logs are, out of the user's home."""
    monkeypatch.setattr("raddle.yarn.output._index_folder", lambda: tmp_path / "cache/raddle/containers")
    monkeypatch.setenv("RADDLE_STATE_DIR", str(tmp_path / "journals"))


@pytest.fixture
def workers(tmp_path):
    return Workers(tmp_path / "workers")


@pytest.fixture
def start_driver(tmp_path):
    """Runs a script as a process of its own, on a cluster, with no Java on its PATH."""
    processes = []

    def start(cluster, script, *arguments):
        env = {
            "PATH": str(tmp_path),
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "RADDLE_STATE_DIR": os.environ["RADDLE_STATE_DIR"],
            **cluster.env,
        }
        command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        processes.append(subprocess.Popen(command, env=env, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def idle(site):
    """The module's own cluster, `site`, once the containers of earlier tests have gone."""
    eventually(lambda: not site.containers())
    return site


@pytest.fixture
def pool():
    with MasterPool() as pool:
        yield pool


@pytest.fixture
def master(pool, yarn):
    """A registered master on the shared cluster."""
    pool.create("main", MasterSpec(yarn.conf_dir))
    return pool["main"]
