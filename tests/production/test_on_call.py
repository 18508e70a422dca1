"""Someone else than an application's owner finds it, learns why it waits, and follows its output."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import raddle
from production.client import on_client
from yarn.driving import eventually

pytestmark = [pytest.mark.yarn, pytest.mark.kerberos]

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def commands_of(site, user, folder):
    """Starts raddle with a ticket of that user's own, and no notes of any application."""
    site.kinit(user=user)
    ticket = shutil.copy(os.environ["KRB5CCNAME"].removeprefix("FILE:"), folder / user)
    site.kinit()
    env = os.environ | {"KRB5CCNAME": f"FILE:{ticket}", "XDG_CACHE_HOME": str(folder / "cache")}
    return lambda words: subprocess.Popen([sys.executable, "-m", "raddle", *words.split()], env=env, **PIPES)


def result(process):
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return json.loads(stdout)


@on_client
def test_a_viewer_sees_why_it_waits_and_follows_its_logs_and_others_are_refused(secured_site, tmp_path):
    bob, stranger = (commands_of(secured_site, user, tmp_path) for user in ("bob", "service"))
    with raddle.Application("nightly", on="yarn", viewers=["bob"]) as app:
        size = raddle.Resources(cores=1, memory="6g")
        service = app.add_service(
            "w", ["sh", "-c", "echo $RADDLE_WORKER; exec sleep 600"], count=3, size=size
        )
        following = bob(f"logs {app.id} --follow")
        service.wait_ready(2, timeout="3m")

        assert [(each["id"], each["user"]) for each in result(bob("list --json"))] == [(app.id, "alice")]
        seen = eventually(lambda: (seen := result(bob(f"status {app.id} --json")))["waiting"] == 1 and seen)
        assert seen["running"] == 2
        assert "0 of 1 worker" in seen["why"][0]
        assert seen["limits"][0]["holder"] == "the queue default"
        assert [(each["user"], each["used"]["memory"]) for each in seen["holders"]] == [("alice", 13 * 1024)]
        names = sorted(worker.name for worker in service.workers() if worker.container)
        assert sorted(following.stdout.readline() for _ in names) == [f"{name} | {name}\n" for name in names]

        assert result(stranger("list --json")) == []
        for words in "status", "status --wait", "logs", "logs --follow":
            stdout, stderr = (refused := stranger(f"{words} {app.id}")).communicate()
            assert (refused.returncode, stdout) == (1, "")
            assert f"User service does not have privilege to see this application {app.id}" in stderr
        assert "cannot perform operation MODIFY_APP" in bob(f"kill {app.id}").communicate()[1]
        following.terminate()
        following.communicate()


@on_client
def test_following_carries_on_into_the_aggregated_logs(secured_site, tmp_path):

    alice = commands_of(secured_site, "alice", tmp_path)
    script = "trap 'seq 100000; exit' TERM; echo early; sleep 600 & wait"
    with raddle.Application("moved", on="yarn") as app:
        app.add_service("w", ["sh", "-c", script], count=1)
        following = alice(f"logs {app.id} --follow")
        assert following.stdout.readline() == "w-0 | early\n"
        following.send_signal(signal.SIGSTOP)
        app.add_job("unseen", ["echo", "brief"]).join(timeout="3m")
    disks = [secured_site.disk(host) for host in secured_site.hosts]
    eventually(lambda: not [each for disk in disks for each in disk.glob(f"data/*/logs/{app.id}")])
    following.send_signal(signal.SIGCONT)
    rest = "unseen-0 | brief\n" + "".join(f"w-0 | {number}\n" for number in range(1, 100_001))
    assert (following.stdout.read(), following.wait()) == (rest, 0), following.stderr.read()

    [log] = result(alice(f"logs {app.id} --worker w-0 --tail 2 --json"))
    assert (log["worker"], log["attempt"], log["stdout"]) == ("w-0", 0, "99999\n100000\n")
    assert alice(f"logs {app.id} --follow --tail 1").communicate()[0] == "unseen-0 | brief\nw-0 | 100000\n"
