"""Following logs on a node that grows them under our hands, falls silent, or deletes them."""

import json
import os
import random
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from raddle.backend.launch import PROLOGUE, LaunchSpec
from raddle.yarn import roster
from raddle.yarn.following import Follower
from raddle.yarn.ids import container_message
from raddle.yarn.log_source import LogSource
from raddle.yarn.messages import pb
from raddle.yarn.output import Selection
from raddle.yarn.settings import Settings
from yarn.driving import eventually

APPLICATION, CONTAINER = "application_1_0001", "container_1_0001_01_000001"


@pytest.fixture
def node():
    """Serves one container's logs as a NodeManager does, and counts the bytes."""
    logs = {"stdout": b"", "stderr": b"", roster.FILE: f"{CONTAINER} w-0 0\n".encode()}
    node = SimpleNamespace(
        logs=logs, state="RUNNING", is_busy=False, before=lambda: None, sent=0, states_told=0
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            node.before()
            url = urlsplit(self.path)
            name, [size] = url.path.rpartition("/")[2], parse_qs(url.query).get("size", ["0"])
            if node.is_busy:
                self.wfile.write(b"HTTP/1.0 503 Busy\r\n\r\n")
            elif name == CONTAINER:
                node.states_told += 1
                self.wfile.write(
                    b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"container": {"state": node.state}}).encode()
                )
            elif (log := node.logs.get(name)) is None:
                self.wfile.write(b"HTTP/1.0 404 Gone\r\n\r\n")
            else:
                node.sent += len(part := log[int(size) :])
                self.wfile.write(
                    b"HTTP/1.0 200 OK\r\n\r\nLogLength:%d\nLogContents:\n%sEnd" % (len(log), part)
                )

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # A reader hangs up on a reply that begins too late.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        node.address = f"127.0.0.1:{server.server_port}"
        yield node
        server.shutdown()


@pytest.fixture
def watch(node):
    """A follower at work, under a manager that says what `watch.live` and `watch.state` are."""

    def report(_):
        return pb.ApplicationReport(
            application_id={"cluster_timestamp": 1, "id": 1}, yarn_application_state=watch.state
        )

    def write(_stream, data):
        watch.shown += data

    watch = SimpleNamespace(shown=b"", state=pb.YarnApplicationState.RUNNING, results=[])
    watch.live = [SimpleNamespace(container_id=container_message(CONTAINER), node_http_address=node.address)]
    client = SimpleNamespace(
        viewed=report,
        containers=lambda _: watch.live,
        node_reports=list,
        settings=Settings.read("127.0.0.1:1"),
    )
    follower = Follower(
        client, Selection(APPLICATION), lambda _: SimpleNamespace(write=write, close=lambda: None)
    )
    thread = threading.Thread(target=lambda: watch.results.append(follower.run()), daemon=True)

    def end():
        watch.state, watch.live, node.state = pb.YarnApplicationState.FINISHED, [], "DONE"
        thread.join()
        return watch.results[0]

    watch.end, node.logs["stdout"] = end, b"one\n"
    thread.start()
    eventually(lambda: watch.shown == b"one\n")
    yield watch
    end()


def test_a_log_is_read_from_any_byte_though_it_grows_between_requests(node):
    def grow():
        node.logs["stdout"] += rng.randbytes(rng.choice([0, 10, 5000, 300_000]))

    rng, source, got = random.Random(3), LogSource(Settings.read("127.0.0.1:1")), b""
    node.before = grow
    for _ in range(25):
        got += b"".join(source.from_node(node.address, CONTAINER, "stdout", start=len(got)))
        assert got == node.logs["stdout"]


@pytest.mark.parametrize("lines", [1, 20_000])
def test_the_last_lines_are_found_without_fetching_the_rest(node, lines):
    log = node.logs["stdout"] = b"a line\n" * 1_000_000
    start = LogSource(Settings.read("127.0.0.1:1")).near_end(node.address, CONTAINER, "stdout", lines)
    assert log[start:].count(b"\n") > lines
    assert max(node.sent, len(log) - start) < len(log) / 10


def test_a_node_that_stops_answering_is_named_once_and_nothing_is_lost(node, watch, caplog):
    node.is_busy = True
    eventually(lambda: "HTTP 503" in caplog.text)
    node.logs["stdout"] += b"two\n"
    node.is_busy = False
    eventually(lambda: watch.shown == b"one\ntwo\n")
    assert (watch.end(), caplog.text.count("trying again")) == ([], 1)


def test_a_container_that_the_manager_has_dropped_is_followed_until_its_node_has_ended_it(node, watch):
    watch.live, node.state = [], "KILLING"
    eventually(lambda: node.states_told >= 2)
    node.logs["stdout"] += b"last words\n"
    assert (watch.end(), watch.shown) == ([], b"one\nlast words\n")


def test_a_log_that_goes_before_its_end_is_read_is_not_taken_for_whole(node, watch):
    node.logs = {}
    [unread] = watch.end()
    assert (unread.worker, unread.container) == ("w-0", CONTAINER)
    assert unread.error.startswith("its end may be missing: cannot read the stdout")


def test_a_roster_keeps_any_name_and_drops_lines_that_are_not_its_own(tmp_path):
    name = "it's $(a) `b`\n é-7"
    _, script = roster.signing(
        LaunchSpec(("true",), {"RADDLE_WORKER": name, "RADDLE_ATTEMPT": "2"}), None
    ).private_files[PROLOGUE]
    disks = [tmp_path / disk / APPLICATION / CONTAINER for disk in ("a b", "c")]
    for each in disks:
        each.mkdir(parents=True)
    env = {"LOG_DIRS": ",".join(map(str, disks)), "CONTAINER_ID": CONTAINER, "PATH": os.defpath}
    subprocess.run(["bash", "-c", script], env=env, check=True)
    copies = [each.read_bytes() for each in tmp_path.rglob(roster.FILE)]
    assert copies == copies[:1] * 3
    foreign = b"container_1_0002_01_000001 w-0 0\n../../etc w-0 0\ncontainer_1_0001_01_000002 w-1 "
    assert roster.roles_in(copies[0] + foreign, APPLICATION) == {CONTAINER: (name, 2)}
