"""Reading logs from a node's web server that misbehaves."""

import socket
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from raddle import ClusterError, UnreachableError
from raddle.backend.log_reads import SilentNodeError
from raddle.backend.manager import LOG_PIECE_BYTES, NoLogError
from raddle.yarn.ids import container_message
from raddle.yarn.log_source import LogSource
from raddle.yarn.messages import pb
from raddle.yarn.output import Selection, application_logs, note_container
from raddle.yarn.settings import Settings


def read(address):
    return list(
        LogSource(Settings.read("127.0.0.1:1")).stream(address, "container_1_0001_01_000001", "stdout")
    )


def heading(length):
    return b"Container: c on n\nLogType:stdout\nLogLength:%d\nLogContents:\n" % length


@pytest.fixture
def serving():
    """Starts a server that gives one answer, and returns its address."""

    def serve(body, status=b"200 OK"):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.wfile.write(b"HTTP/1.0 %s\r\n\r\n%s" % (status, body))

        server = servers.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.handle_request, daemon=True).start()
        return f"127.0.0.1:{server.server_port}"

    with ExitStack() as servers:
        yield serve


def test_a_log_comes_in_small_pieces(serving):
    log = bytes(range(256)) * 1000
    pieces = read(serving(heading(len(log)) + log + b"\nEnd of LogType:stdout\n"))
    assert b"".join(pieces) == log
    assert max(map(len, pieces)) <= LOG_PIECE_BYTES


def test_a_log_that_breaks_off_is_not_taken_for_whole(serving):
    with pytest.raises(UnreachableError, match="broke off 6 bytes before the end"):
        read(serving(heading(10) + b"half"))


def test_another_page_is_not_taken_for_a_log(serving):
    with pytest.raises(ClusterError, match="something other than the stdout"):
        read(serving(b"<html>" * 2000))


def test_the_log_server_to_which_a_node_points_is_the_last_resort(serving):
    def pointing_to(server):
        return serving(b"", b"307 Moved\r\nLocation: http://%s/ws/v1/applicationhistory/x" % server.encode())

    assert read(pointing_to(serving(heading(2) + b"hi"))) == [b"hi"]
    with pytest.raises(NoLogError, match=r"redirects to .* HTTP 500: none here"):
        read(pointing_to(serving(b"none here", b"500 Error")))


def client_with_running(*containers):
    reports = [
        SimpleNamespace(container_id=container_message(name), node_http_address="http://healthy:1")
        for name in containers
    ]
    report = pb.ApplicationReport(application_id={"cluster_timestamp": 1, "id": 1})
    settings = Settings.read("127.0.0.1:1")
    return SimpleNamespace(
        viewed=lambda _: report, node_reports=list, containers=lambda _: reports, settings=settings
    )


def test_an_applications_logs_cost_one_time_out_for_a_silent_node(monkeypatch):
    def from_node(_source, address, container, name, *_):
        if address == "silent:1":
            time_outs.append(container)
            assert last_was_read.wait(120)
            raise SilentNodeError("timed out")
        last_was_read.set()
        yield name.encode()

    time_outs, last_was_read = [], threading.Event()
    monkeypatch.setattr(LogSource, "from_node", from_node)
    *cut_off, last = (f"container_1_0001_01_{number:06}" for number in range(40))
    for container in cut_off:
        note_container(container, "silent:1")
    logs = application_logs(client_with_running(last), Selection("application_1_0001"))
    assert [(log.stdout, log.error) for log in logs] == [("", "timed out")] * 39 + [("stdout", None)]
    assert len(time_outs) == 1


def test_a_container_that_has_yet_to_start_has_written_nothing(monkeypatch):
    def not_started(*_):
        raise NoLogError("404")

    monkeypatch.setattr(LogSource, "from_node", not_started)
    [log] = application_logs(
        client_with_running("container_1_0001_01_000001"), Selection("application_1_0001")
    )
    assert (log.stdout, log.error) == ("", None)


def test_silence_is_told_from_a_refusal(monkeypatch):
    with socket.socket() as node:
        node.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{node.getsockname()[1]}"
        with pytest.raises(UnreachableError) as refusal:
            read(address)
        assert not isinstance(refusal.value, SilentNodeError)
        node.listen()
        monkeypatch.setattr("raddle.yarn.log_source._SECONDS", 0.05)
        with pytest.raises(SilentNodeError):
            read(address)
