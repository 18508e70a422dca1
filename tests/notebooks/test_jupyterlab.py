"""What a person sees in JupyterLab, in a real browser."""

import re

import pytest

from notebooks import lab as jupyterlab

pytestmark = pytest.mark.browser

OLD = "Out of date"

# Workers wait for the gate. The odd ones then fail, once the even ones have had their turn.
SCAN = """
import pathlib, raddle
gate = pathlib.Path({gate!r})
script = '''until [ -e "$0" ]; do sleep 0.2; done
[ $((RADDLE_INDEX % 2)) = 0 ] || {{ echo "no <img src=x> in \\\\$a\\\\$" >&2; exit 3; }}'''
app = raddle.Application("etl", on={on!r}, policy=raddle.Policy(max_attempts=1))
job = app.add_job("scan", ["sh", "-c", script, str(gate)], count=4, keep_going=True)
job"""


@pytest.fixture(scope="module")
def running_lab(tmp_path_factory):
    if reason := jupyterlab.why_unavailable():
        pytest.skip(reason)
    folder = tmp_path_factory.mktemp("notebooks")
    with jupyterlab.server(folder) as (url, token), jupyterlab.browser() as driver:
        yield jupyterlab.Lab(folder, url, token, driver)


@pytest.fixture
def lab(running_lab):
    running_lab.new()
    yield running_lab
    running_lab.shut_down_kernel()


@pytest.fixture(params=["local", pytest.param("yarn", marks=pytest.mark.yarn)])
def on(request):
    return "local" if request.param == "local" else str(request.getfixturevalue("yarn").conf_dir)


def test_a_live_card_follows_a_job_to_its_failure(on, lab, tmp_path):
    card = lab.run(SCAN.format(gate=str(tmp_path / "gate"), on=on))
    lab.wait_for(card, "Job scan: running", "4 ready", "As of", without=[OLD])

    (tmp_path / "gate").touch()

    seen = lab.wait_for(card, "Job scan: failed", "2 failed", "2 succeeded", without=["As of"])
    assert "no <img src=x> in $a$" in seen
    assert re.findall(r"^(scan-\d)\t(\w+)", seen, re.MULTILINE) == [
        ("scan-1", "failed"),
        ("scan-3", "failed"),
        ("scan-0", "succeeded"),
        ("scan-2", "succeeded"),
    ]
    assert not lab.output(card).find_elements("tag name", "img")
    lab.wait_for(lab.run("app.close()\nprint('closed')"), "closed")
    assert lab.text(card) == seen


def test_a_card_that_is_cut_off_says_that_it_is_old(lab):
    card = lab.run("""
import os, raddle
app = raddle.Application("etl")
web = app.add_service("web", ["sleep", "3600"], count=2)
web""")
    first = lab.wait_for(card, "2 of 2 workers ready", "As of", without=[OLD])
    [time] = re.findall("As of .*", first)
    lab.wait_for(card, "As of", without=[time, OLD])  # It stays live though nothing happens.

    lab.reload()

    lab.wait_for(card, "2 of 2 workers ready", OLD)
    again = lab.run("web")
    lab.wait_for(again, "2 of 2 workers ready", without=[OLD])
    lab.run("web.scale(1)")
    lab.wait_for(again, "1 of 1 worker ready", without=[OLD])

    lab.restart_kernel()

    jupyterlab.eventually(
        lambda: re.search(f"{OLD}|web: stopped", lab.text(again)), jupyterlab.PATIENCE, pause=0.3
    )


def test_a_sweep_has_a_bar_that_leaves_nothing_behind(lab):
    endless = {"duration": "100000d", "cluster": {"nodes": 2}, "groups": {"web": {"count": 1}}}
    endless["faults"] = [{"kind": "crash", "every": "2h", "count": 1}]
    bar = lab.run(f"""
from raddle.sim import sweep
try:
    sweep({endless}, seeds=100_000, threads=1)
except KeyboardInterrupt:
    print("interrupted")""")
    lab.wait_for(bar, "Simulating:", "of 100,000")

    lab.driver.execute_script("jupyterapp.commands.execute('notebook:interrupt-kernel')")

    assert lab.wait_for(bar, "interrupted", without=["Simulating"]).strip() == "interrupted"


@pytest.mark.yarn
def test_a_dask_cluster_on_yarn_is_followed_until_it_is_closed(yarn, lab):
    card = lab.run(f"""
import dask
from raddle.dask import RaddleCluster
dask.config.set({{"distributed.comm.timeouts.connect": "5m"}})
cluster = RaddleCluster(on={str(yarn.conf_dir)!r}, worker_memory="1g", where="and(disk=ssd:max_per_node(1))")
cluster""")
    lab.wait_for(card, "Dask cluster dask: 0 of 0 workers ready", "Dashboard: http://127.0.0.1")

    lab.run("cluster.scale(2)")
    lab.wait_for(
        card, "1 of 2 workers ready", "3 lack disk=ssd", "has 1 thread", yarn.hosts[0], without=[OLD]
    )

    lab.wait_for(lab.run("cluster.close()\nprint(repr(cluster))"), "workers=0")
    lab.wait_for(card, "Dask cluster dask: stopped", without=["ready", "Dashboard", "As of"])
