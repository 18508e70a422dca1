"""Drives a master by hand, as the allocator would."""

import contextlib
import itertools
import os
import socket
import time
from pathlib import Path

from raddle import ClusterError
from raddle.yarn import Ask, AskRow, Call, ConstrainedAsk, LaunchSpec

SMALL = {"cores": 1, "memory": 1024}
SLEEP = LaunchSpec(("sh", "-c", "echo asleep; exec sleep 600"))

_ids = itertools.count(1)


def call(**fields):
    made = Call()
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def ask(count=1, node=None, size=SMALL, label=""):
    """For containers anywhere, or only on `node`."""
    narrower = [AskRow(node.host, count, True), AskRow(node.rack, count, False)] if node else []
    return Ask(next(_ids), 1, size, label, [*narrower, AskRow("*", count, node is None)])


def constrained(count, where=None, tag="worker", size=SMALL, id=None):
    return ConstrainedAsk(id or next(_ids), 1, size, count, tag, where)


def eventually(condition, seconds=120, pause=0.05):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(pause)
    return result


class Heartbeats:
    """Sends calls through anything with `allocate`, and gathers the replies."""

    def __init__(self, master):
        self.master = master
        self.grants, self.survivors, self.updated_nodes, self.preemption_warnings = [], [], [], []
        self.exits = {}

    def send(self, **fields):
        self.last = self.master.allocate(call(**fields))
        for name in ("grants", "survivors", "updated_nodes", "preemption_warnings"):
            getattr(self, name).extend(getattr(self.last, name))
        self.exits |= {ended.container: ended for ended in self.last.exits}
        return self.last

    def until(self, condition):
        return eventually(lambda: self.send() and condition())

    def granted(self, ask):
        return [grant for grant in self.grants if grant.ask == ask.id]

    def get(self, count=1, node=None, **fields):
        """Asks, and waits for the containers."""
        wanted = ask(count, node, **fields)
        self.send(asks=[wanted])
        self.until(lambda: len(self.granted(wanted)) == count)
        return [grant.container for grant in self.granted(wanted)]

    def exit_of(self, container):
        return self.until(lambda: self.exits.get(container))


def said(master, container, text):
    try:
        return text in master.containers.read_log(container, "stdout")
    except ClusterError:  # It has not started yet.
        return False


def wait_until_asleep(master, container):
    """Stopped in the middle of its launch, a container can end with any status."""
    eventually(lambda: said(master, container, "asleep"))


def files_under(top):
    """Unlike Path.rglob, it bears folders that go meanwhile."""
    return [Path(folder, name) for folder, _, names in os.walk(top) for name in names]


def running(cluster):
    return {container.id for container in cluster.containers() if container.state == "RUNNING"}


def record(cluster, application_id):
    return next(each for each in cluster.applications(ended=True) if each.id == application_id)


def override(folder, settings):
    """Changes what a configuration folder says, by adding to the files that are read last."""
    added = "".join(f'<property name="{name}" value="{value}"/>' for name, value in settings.items())
    for path in folder / "yarn-site.xml", folder / "capacity-scheduler.xml":
        path.write_text(path.read_text().replace("</configuration>", f"{added}</configuration>"))


def connections(cluster):
    """This process's connections to a cluster's daemons, as pairs of addresses."""
    network, found = cluster.address.rsplit(".", 2)[0] + ".", set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if str(descriptor.readlink()).startswith("socket:"):
                with socket.fromfd(int(descriptor.name), socket.AF_INET, socket.SOCK_STREAM) as copy:
                    if (peer := copy.getpeername()) and str(peer[0]).startswith(network):
                        found.add((copy.getsockname(), peer))
    return found
