"""From files in HDFS to an exact answer, through a preemption, a killed node and a killed driver."""

import contextlib
import gzip
import os
import random
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import raddle
from production.client import on_client
from raddle.testing import YarnCluster
from yarn.driving import eventually

pytestmark = [pytest.mark.yarn, pytest.mark.kerberos]

WORKERS = 50 if "RADDLE_SITE_NODES" in os.environ else 5
HELD, OUT = 2, "/user/alice/out"
# The first workers write their whole answer and then wait, so that each fault strikes one that has written.
HOLD = f"""
import pathlib, time
assert not os.path.exists(os.environ["CLIENTS_VENV"])
if index < {HELD}:
    pathlib.Path(f"/tmp/held-{{attempt}}-{{index}}").touch()
    while not os.path.exists("/tmp/go"):
        time.sleep(0.1)
"""


def test_a_count_is_exact_through_every_kind_of_loss(namespaces, raddle_venv, tmp_path):
    pytest.importorskip("hdfs_native")
    chance, expected = random.Random(1), Counter()
    for day, name in enumerate(["a.log", "b.log", "c.log.gz"]):
        lines = [
            chance.choices(["red", "green", "blue", "ochre"], k=chance.randrange(40)) for _ in range(4000)
        ]
        expected.update(word for line in lines for word in line)
        text = "\n".join(map(" é ".join, lines)).encode()
        (folder := tmp_path / f"logs/day={day}").mkdir(parents=True)
        (folder / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
        (folder / "_ignored").write_text("red")
    (tmp_path / "count.py").write_text((Path(__file__).parents[2] / "examples/count.py").read_text() + HOLD)
    options = {"kerberos": True, "https": True, "preemption": True, "heartbeat": "250ms"}
    with YarnCluster(production=True, **options) as site:
        site.put(tmp_path / "logs", "/logs", block_bytes=2**14)
        application_id = run_into_losses(site, raddle_venv, tmp_path)
        finish(site=site, application_id=application_id, expected=expected)


def run_into_losses(site, venv, folder):
    """Start the command, preempt one of its workers, kill the node of one, and kill its driver."""

    def held_on():
        """The host of each attempt that has written its answer and waits, by attempt and index."""
        marks = ((mark, host) for host in site.hosts for mark in (site.disk(host) / "tmp").glob("held-*"))
        return {mark.name: host for mark, host in marks}

    def until(condition):
        eventually(lambda: driver.poll() is not None or condition(), seconds=400)
        assert driver.poll() is None, log.read_text()

    words = f"run --on yarn --near hdfs:///logs/day=*/ -n {WORKERS} --environment {venv} --file count.py"
    words += f" --output hdfs://{OUT} --env CLIENTS_VENV={venv} -- python count.py"
    with contextlib.chdir(folder):
        command = site.on_client(venv / "bin/raddle", *words.split())
    with (
        (log := folder / "driver.log").open("w") as said,
        subprocess.Popen(command, stderr=said, start_new_session=True) as driver,
    ):
        try:
            until(lambda: len(held_on()) == HELD and log.read_text().count(" succeeded") == WORKERS - HELD)
            rival = site.preempt()
            rival.wait()
            rival.release()
            until(lambda: len(held_on()) > HELD and "preempt" in log.read_text())

            before = held_on()
            site.kill_node(before[max(before)])
            until(lambda: len(held_on()) > len(before))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)
    return re.search(r"application_\w+", log.read_text())[0]


@on_client
def finish(site, application_id, expected):
    import hdfs_native

    client = hdfs_native.Client()
    assert [each.path for each in client.list_status(OUT)] == [f"{OUT}/_temporary"]
    for host in site.hosts:
        (site.disk(host) / "tmp/go").touch()
    with raddle.Application.attach(application_id, timeout="3m") as app:
        app.groups["worker"].join(timeout="5m")

    parts = [f"part-{index}.tsv" for index in range(WORKERS)]
    assert {each.path for each in client.list_status(OUT)} == {
        f"{OUT}/{name}" for name in ("_SUCCESS", "_logs", *parts)
    }
    assert len(list(client.list_status(f"{OUT}/_logs"))) == WORKERS
    found = Counter()
    for part in parts:
        for word, number in map(str.split, client.read(f"{OUT}/{part}").read().decode().splitlines()):
            found[word] += int(number)
    assert found == expected
