"""A real YARN cluster as an application's `Manager`."""

import contextlib
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from raddle._core.allocator import Quota
from raddle._core.cluster import Node, SiteRules
from raddle._core.protocol import Call, Exit, Registration, Reply
from raddle.backend.launch import LaunchSpec
from raddle.backend.manager import FinalStatus, Stream, Submission
from raddle.backend.shipping import files_to_ship, with_shipped_files
from raddle.base.errors import ApplicationEndedError, ClusterError, InputError, JournalError, UnreachableError
from raddle.hadoop.locator import Locator
from raddle.hadoop.tokens import Token
from raddle.yarn.client import Client
from raddle.yarn.master import Master, spec_of
from raddle.yarn.pool import MasterPool
from raddle.yarn.queues import read_quotas
from raddle.yarn.settings import Settings
from raddle.yarn.staging import Staging

_KEY = "application"
_PROXY_FILTER = "org.apache.hadoop.yarn.server.webproxy.amfilter.AmIpFilter"


class YarnManager:
    """A pool of one master. `raddle.backend.manager.Manager` says what each method does."""

    def __init__(self, on: Locator, submission: Submission) -> None:
        self._settings = Settings.read(on)
        self._submission = submission
        self._staging = Staging(
            self._settings,
            files_to_ship(submission) if submission.remembered is None else [],
            submission.file_systems,
            self._remember,
        )
        self._spec = replace(spec_of(on, submission), on_token=self._keep_token)
        self._pool = MasterPool()
        self._ending, self._updating, self._remembering = (threading.Lock() for _ in range(3))
        self._attaching: dict[str, Any] = {}  # The application's id and the master's token.
        self._master: Master | None = None
        self._rules = SiteRules()
        if submission.remembered is not None:
            self._attach(submission.remembered)

    @property
    def application_id(self) -> str | None:
        """The application's id, or None until the manager has accepted it."""
        return self._master.application_id if self._master else None

    @property
    def hdfs_tokens(self) -> Sequence[Token]:
        """The delegation tokens that a worker gets now. They outlast the user's ticket."""
        return self._staging.shipment.tokens

    def register(self) -> Registration:
        """Submit the application if that is still to do, and register."""
        try:
            if self._master is None:
                application_id = self._staging.stage()
                self._pool.launch(_KEY, replace(self._spec, shipment=self._staging.to_submit), application_id)
                self._master = self._pool[_KEY]
            registration = self._pool.register(_KEY)
            self._rules = registration.rules
            self._staging.keep_tokens_up()
            return registration
        except ApplicationEndedError:
            if self._submission.remembered is not None and not self._pool.closed:
                self._check_not_concluded(self._submission.remembered["application_id"])
            raise
        except (KeyError, InputError):
            if self._pool.closed or (self._master and _KEY not in self._pool):
                raise ApplicationEndedError("the application has been closed") from None
            raise

    def list_nodes(self) -> list[Node]:
        """All nodes, one for each host."""
        return [node._to_core() for node in self._launched().list_nodes()]

    def quotas(self) -> list[Quota]:
        """The limits of the queue that the application has landed in, and of its user there."""
        with contextlib.closing(Client(self._settings)) as client:
            queue = client.status(self.application_id or "").queue
        return read_quotas(self._settings, queue, self._rules)

    def allocate(self, call: Call) -> Reply:
        """Send one heartbeat."""
        return self._up_to_date().allocate(call)

    def keep_alive(self) -> None:
        """A heartbeat that acknowledges nothing."""
        self._launched().keep_alive()

    def poll_exits(self, containers: Sequence[str]) -> list[Exit]:
        """Ask the nodes which of these have ended."""
        return self._launched().containers.poll_exits(containers)

    def launch(self, container: str, spec: LaunchSpec) -> None:
        """Start the process."""
        self._up_to_date().start(container, with_shipped_files(spec, self._submission))

    def signal(self, container: str) -> None:
        """Send SIGTERM to the bootstrap."""
        self._launched().containers.signal(container)

    def stop(self, container: str, *, gracefully: bool) -> Exit | None:
        """Have the container's processes end, and say whether they have."""
        return self._launched().containers.stop(container, gracefully=gracefully)

    def stream_log(
        self, container: str, stream: Stream, tail: int | None = None, start: int = 0
    ) -> Iterator[bytes]:
        """What a container has written."""
        return self._launched().containers.stream_log(container, stream, tail, start)

    def ui_settings(self) -> Mapping[str, str]:
        """The path under which YARN's proxy shows the UI, and AmIpFilter with its parameters."""
        settings, base = self._settings, f"/proxy/{self._launched().application_id}"
        managers = settings.web_addresses
        proxies = [settings.web_proxy] if settings.web_proxy else managers
        hosts = [proxy.host for proxy in proxies]
        if any(host == "localhost" or host.startswith("127.") for host in hosts):
            hosts.append(socket.gethostname())  # A proxy on loopback calls from the machine's own name.
        return {
            "proxy_base": base,
            "filter": _PROXY_FILTER,
            "PROXY_HOSTS": ",".join(hosts),
            "PROXY_URI_BASES": ",".join(f"{settings.web_scheme}://{proxy}{base}" for proxy in proxies),
        } | ({"RM_HA_URLS": ",".join(map(str, managers))} if len(managers) > 1 else {})

    def set_tracking_url(self, url: str) -> None:
        """Have YARN's page link to `url`, from the next heartbeat on."""
        self._spec = replace(self._spec, tracking_url=url)

    def driver_address(self) -> str:
        """This machine's end of its route to the ResourceManager. Finding it sends nothing."""
        managers = self._settings.client_addresses
        for host, port in managers:
            for family in (socket.AF_INET, socket.AF_INET6):
                with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as route:
                    route.connect((host, port))
                    return str(route.getsockname()[0])
        raise UnreachableError(f"this machine has no route to {', '.join(map(str, managers))}")

    def finish(self, status: FinalStatus, diagnostics: str) -> None:
        """End the application. One that is still being submitted is killed."""
        with self._ending:
            self._staging.close()
            if _KEY in self._pool:
                self._pool.finish(_KEY, status, diagnostics)
            if unconfirmed := [application_id for _, application_id in self._pool.close()]:
                raise UnreachableError(f"could not confirm the end of {', '.join(unconfirmed)}")

    def detach(self) -> None:
        """Drop all connections, and leave the application running."""
        with self._ending:
            self._staging.detach()
            self._pool.detach()
            self._pool.close()

    def _launched(self) -> Master:
        if self._master is None:
            raise ClusterError("the application has not been submitted yet")
        return self._master

    def _check_not_concluded(self, application_id: str) -> None:
        """A driver that reports a final status removes the journal, so one that is left lacks the last results."""
        try:
            with contextlib.closing(Client(self._settings)) as client:
                status = client.status(application_id)
        except ClusterError:  # Such as one that the manager has forgotten.
            return
        if status.state == "finished" and status.final_status != "killed":
            raise JournalError(
                f"the last driver closed {status.id} as {status.final_status}, so its journal is behind: "
                f"`raddle kill {status.id}` removes it"
            ) from None

    def _up_to_date(self) -> Master:
        master = self._launched()
        latest = self._spec.tracking_url, self._staging.shipment
        with self._updating:
            if (master.spec.tracking_url, master.spec.shipment) != latest:
                master.spec = replace(master.spec, tracking_url=latest[0], shipment=latest[1])
        return master

    def _keep_token(self, application_id: str, token: Token) -> None:
        self._attaching = {"application_id": application_id, "token": token.to_text()}
        self._remember()

    def _remember(self) -> None:
        with self._remembering:
            self._submission.remember(self._attaching | {"staging": self._staging.to_dict()})

    def _attach(self, remembered: Mapping[str, Any]) -> None:
        if not {"application_id", "token", "staging"} <= remembered.keys():
            raise InputError("what was saved of the application lacks its id, its token or its files")
        self._attaching = {key: remembered[key] for key in ("application_id", "token")}
        self._staging.take_over(remembered["staging"])
        spec = replace(self._spec, shipment=self._staging.shipment)
        self._pool.attach(_KEY, spec, remembered["application_id"], Token.from_text(remembered["token"]))
        self._master = self._pool[_KEY]
