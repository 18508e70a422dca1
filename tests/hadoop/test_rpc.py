"""RpcClient against servers that fail in ways that a real one cannot be made to."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hadoop.servers import GREETING_BYTES, Last, ScriptedServer, Server, frame, split
from raddle import ClusterError, UnreachableError
from raddle.hadoop.connection import LARGEST_REPLY, ProtocolError, RemoteError
from raddle.hadoop.digest import token_identity
from raddle.hadoop.messages import common
from raddle.hadoop.rpc import RpcClient
from raddle.hadoop.sasl import AuthenticationError, Identity
from raddle.hadoop.tokens import Token

Text = common.UserInformation
TOKEN = Token(b"identifier", b"password", "KIND", "service")
ADA = Identity("ada")


@contextlib.contextmanager
def client_of(*servers, identity=ADA):
    with contextlib.ExitStack() as stack:
        addresses = [stack.enter_context(server).address for server in servers]
        yield stack.enter_context(contextlib.closing(RpcClient("the server", "P", addresses, identity)))


def say(client, text="hello", deadline=None):
    return client.call("echo", Text(effective_user=text), deadline).effective_user


def echo(request):
    _, body, _ = split(bytes(4) + request.rest, common.RequestHeader, Text)
    return request.answer(body)


def refusal(exception, message="no", status=common.RpcStatus.ERROR):
    return lambda request: request.answer(status=status, exception_class_name=exception, error_msg=message)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (lambda _: (LARGEST_REPLY + 1).to_bytes(4), "134,217,729 bytes, past the limit of 128 MiB"),
        (lambda _: b"SSH-2.0-OpenSSH\r\n", "past the limit of 128 MiB; is it a Hadoop RPC port"),
        (lambda _: b"HTTP/1.1 400 Bad Request\r\n", "is a web server"),
        (lambda _: bytes(4), "a damaged RpcResponseHeader"),
        (lambda _: b"\0\0\0\x0c" + b"\xff" * 12, "a damaged RpcResponseHeader"),
        (lambda _: b"\0\0\0\x03\x7f\x08\x00", "a damaged RpcResponseHeader"),
        (lambda request: request.answer(), "a damaged UserInformation"),
        (lambda request: echo(request)[:-7] + b"\xff" * 7, "a damaged UserInformation"),
        (lambda request: request.answer(Text(), call_id=77), "an answer to another call"),
        (lambda _: frame(Text(), Text()), "an answer to another call"),
    ],
)
def test_nonsense_is_named_at_once_with_its_sender(reply, message):
    server = ScriptedServer(reply)
    with client_of(server) as client, pytest.raises(ProtocolError, match=message) as caught:
        say(client)
    assert str(server.address) in str(caught.value)
    assert len(server.requests) == 1


def test_nonsense_from_a_server_that_has_made_sense_is_a_passing_fault():
    def nonsense(_):
        return bytes(4)

    with client_of(ScriptedServer(echo, nonsense, echo, nonsense)) as client:
        assert [say(client, "a"), say(client, "b")] == ["a", "b"]
        with pytest.raises(UnreachableError, match="a damaged RpcResponseHeader"):
            say(client)


@pytest.mark.parametrize(
    ("kept", "message"), [(0, "hung up"), (2, "cut short"), (5, "cut short"), (-1, "cut short")]
)
def test_a_truncated_reply_is_tried_three_times_and_then_named(kept, message):
    server = ScriptedServer(lambda request: Last(echo(request)[:kept]))
    with client_of(server) as client, pytest.raises(UnreachableError, match=f"{server.address}: .*{message}"):
        say(client)
    assert len(server.requests) == 3


@settings(deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.integers(4, 18), st.binary(min_size=1, max_size=12), st.booleans())
def test_a_reply_with_any_damage_is_a_cluster_error_or_a_message(position, damage, sasl):
    offer = {"method": "TOKEN", "mechanism": "DIGEST-MD5", "challenge": b'nonce="n"'}

    def damaged(request):
        data = request.answer(common.RpcSasl(state=1, auths=[offer])) if sasl else echo(request)
        body = (data[:position] + damage + data[position + len(damage) :])[4:]
        return len(body).to_bytes(4) + body

    with client_of(
        ScriptedServer(damaged), identity=token_identity(TOKEN, ["auth"]) if sasl else ADA
    ) as client:
        try:
            outcome = client.call("echo", Text(effective_user="hello"))
        except ClusterError as error:
            outcome = error
    assert isinstance(outcome, ClusterError if sasl else (ClusterError, Text))


def test_a_retry_has_the_same_bytes_and_ids_and_a_higher_count():
    server = ScriptedServer(lambda _: Last(), refusal("o.a.h.RetriableException"), echo)
    with client_of(server) as client:
        assert [say(client, "a"), say(client, "b")] == ["a", "b"]
    *tries, following = server.requests
    assert [each.header.retry_count for each in tries] == [0, 1, 2]
    assert len({(each.header.client_id, each.header.call_id, each.rest) for each in tries}) == 1
    assert following.header.call_id != tries[0].header.call_id


@pytest.mark.parametrize(
    "interruption",
    [refusal("java.lang.InterruptedException"), refusal("o.a.h.Wrapper", "java.lang.InterruptedException")],
    ids=["plain", "wrapped"],
)
def test_a_call_that_a_server_breaks_off_as_it_stops_goes_to_the_next(interruption):
    with client_of(ScriptedServer(interruption), ScriptedServer(echo)) as client:
        assert say(client) == "hello"


def test_a_standby_is_passed_over_and_the_active_server_remembered():
    standby, active = ScriptedServer(refusal("o.a.h.ipc.StandbyException")), ScriptedServer(echo)
    with client_of(standby, active) as client:
        assert [say(client, "a"), say(client, "b")] == ["a", "b"]
    assert (len(standby.requests), len(active.requests)) == (1, 2)


def test_every_server_tried_is_named_with_its_fault():
    first, second = ScriptedServer(refusal("StandbyException", "not me")), ScriptedServer(lambda _: Last())
    with client_of(first, second) as client, pytest.raises(UnreachableError) as caught:
        say(client)
    assert str(caught.value) == (
        f"cannot reach the server ({first.address}: not me (StandbyException); "
        f"{second.address}: the server hung up)"
    )


@pytest.mark.parametrize(
    ("status", "connections"), [(common.RpcStatus.ERROR, 1), (common.RpcStatus.FATAL, 2)]
)
def test_a_refusal_comes_without_its_stack_and_only_a_fatal_one_costs_the_connection(status, connections):
    server = ScriptedServer(
        refusal("a.b.C$Bad", "a.b.C$Bad: too big\n\tat a.b.C.run(C.java:1)", status), echo
    )
    with client_of(server) as client:
        with pytest.raises(RemoteError, match=r"^too big \(Bad\)$"):
            say(client)
        assert say(client) == "hello"
    assert (len(server.requests), len(server.connections)) == (2, connections)


def test_a_refusal_is_read_even_if_the_server_hangs_up_before_the_request_is_sent():
    class Curt(Server):
        def _serve(self, connection):
            connection.recv(GREETING_BYTES)
            header = {"status": common.RpcStatus.FATAL, "exception_class_name": "Denied", "error_msg": "no"}
            connection.sendall(frame(common.RpcResponseHeader(call_id=2**32 - 1, **header)))

    with client_of(Curt()) as client, pytest.raises(RemoteError, match=r"^no \(Denied\)$"):
        say(client, "x" * 2**26)  # More than the sockets' buffers hold.


def test_a_connection_that_was_dropped_while_idle_is_replaced():
    server = ScriptedServer(echo)
    with client_of(server) as client:
        say(client)
        server.drop_connections()
        assert say(client, "again") == "again"


@pytest.mark.parametrize("kept", [0, 6])
def test_a_server_that_falls_silent_is_left_at_the_deadline_and_its_late_reply_is_not_read(kept):
    silent = threading.Event()
    silent.set()
    server = ScriptedServer(lambda request: echo(request)[:kept] if silent.is_set() else echo(request))
    with client_of(server) as client:
        with pytest.raises(UnreachableError, match="timed out"):
            say(client, "first", time.monotonic() + 0.2)
        silent.clear()
        assert say(client, "second") == "second"


def test_closing_ends_a_call_under_way_and_refuses_later_ones():
    heard = threading.Event()
    with client_of(ScriptedServer(lambda _: heard.set() or b"")) as client, ThreadPoolExecutor() as threads:
        waiting = threads.submit(say, client)
        heard.wait()
        client.close()
        assert str(waiting.exception()) == "the connection to the server has been closed"
        with pytest.raises(ClusterError, match="has been closed"):
            say(client)


def test_threads_that_share_a_client_each_get_their_own_reply():
    texts = [f"text {number}" for number in range(200)]
    with client_of(ScriptedServer(echo)) as client, ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda text: say(client, text), texts)) == texts


@pytest.mark.parametrize(
    ("sasl", "message"),
    [
        ({"state": 0}, "offers no authentication, but TOKEN DIGEST-MD5 is required"),
        ({"state": 1, "auths": [{"method": "SIMPLE"}]}, "offers SIMPLE, but TOKEN"),
        (
            {"state": 1, "auths": [{"method": "TOKEN", "mechanism": "SCRAM-SHA-256"}]},
            "offers TOKEN SCRAM-SHA-256",
        ),
        ({"state": 1, "auths": [{"method": "TOKEN", "mechanism": "DIGEST-MD5"}]}, "has no nonce"),
    ],
)
def test_nothing_is_sent_to_a_server_that_would_not_check_the_token(sasl, message):
    server = ScriptedServer(lambda request: request.answer(common.RpcSasl(**sasl)))
    with (
        client_of(server, identity=token_identity(TOKEN, ["auth"])) as client,
        pytest.raises(AuthenticationError, match=message),
    ):
        say(client)
    assert len(server.requests) == 1


def test_a_server_that_falls_silent_is_given_up_on_soon_and_then_given_the_whole_minute():
    def seconds_allowed():
        started = time.monotonic()
        return client.prompt_deadline() - started

    with client_of(ScriptedServer(echo, lambda _: b"")) as client:
        assert seconds_allowed() > 59
        say(client)
        assert client.prompt_deadline() <= time.monotonic() + 15
        with pytest.raises(UnreachableError):
            say(client, deadline=time.monotonic() + 0.05)
        assert seconds_allowed() > 59
