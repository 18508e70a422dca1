"""An application's HDFS delegation tokens under Kerberos, for as long as it runs.

The ResourceManager renews those that it got with the submission, but no token outlasts the NameNode's limit, by
default a week. So later workers get new ones, which the driver renews itself.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from raddle.base.errors import ClusterError, InputError, RaddleError
from raddle.base.threads import start_thread
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.connection import RemoteError
from raddle.hadoop.sasl import own_name
from raddle.hadoop.tokens import Token, life_of
from raddle.hdfs import viewfs
from raddle.hdfs.namenode import FileSystem, NameNode, default_url
from raddle.yarn.settings import RM, Settings

logger = logging.getLogger(__name__)

_REPLACED_AFTER = 0.75  # The part of its life after which no new worker gets a token.
_LONGEST_PAUSE = 60.0  # In seconds. It is also the time between tries.


def file_systems_of(urls: Iterable[str], configuration: Configuration) -> list[FileSystem]:
    """Each HDFS that the URLs name, or that their mount tables do. Other kinds of storage have no tokens here."""
    targets = [target for url in urls for target in viewfs.targets(url, configuration)]
    in_hdfs = [target for target in targets if target.lower().startswith("hdfs://")]
    return list(dict.fromkeys(FileSystem.of(target, configuration)[0] for target in in_hdfs))


def manager_principal(settings: Settings) -> str:
    """The renewer of the tokens that a submission carries."""
    return settings.configuration.get(f"{RM}principal").replace(
        "_HOST", settings.client_addresses[0].host.lower()
    )


def tokens_to_submit(settings: Settings, urls: Iterable[str]) -> list[Token]:
    """Tokens for `urls`, the default file system and the aggregated logs, with the manager as their renewer."""
    configuration, renewer = settings.configuration, manager_principal(settings)

    def fetch(file_systems: Iterable[FileSystem]) -> list[Token]:
        tokens: list[Token] = []
        for file_system in file_systems:
            with closing(NameNode(file_system, configuration)) as name_node:
                tokens += name_node.delegation_tokens(renewer)
        return tokens

    needed = file_systems_of([*urls, default_url(configuration)], configuration)
    tokens = fetch(needed)
    if folder := _log_folder(configuration):
        try:
            tokens += fetch(each for each in file_systems_of([folder], configuration) if each not in needed)
        except (ClusterError, InputError) as error:  # As in Hadoop, the application runs all the same.
            logger.warning(
                "the nodes will have no token to keep this application's logs in %s: %s", folder, error
            )
    return tokens


def _log_folder(configuration: Configuration) -> str:
    """Where nodes put the logs of an application that has ended: the folder of the first format."""
    if not configuration.get_bool("yarn.log-aggregation-enable"):
        return ""
    written, *_ = configuration.get_list("yarn.log-aggregation.file-formats") or ["TFile"]
    own = configuration.get(f"yarn.log-aggregation.{written}.remote-app-log-dir")
    return own or configuration.get("yarn.nodemanager.remote-app-log-dir")


@dataclass
class _Held:
    """One token, under each name by which clients look it up, and when we must next renew it."""

    names: list[Token]
    renew_at: float

    @property
    def url(self) -> str:
        return f"hdfs://{self.names[-1].service.removeprefix('ha-hdfs:')}"

    @property
    def replace_at(self) -> float:
        issued, ends = life_of(self.names[0])
        return issued + _REPLACED_AFTER * (ends - issued)


class TokenKeeper:
    """Replaces tokens before they end, and renews the replacements, on a thread of its own.

    Times are those of the wall clock, on which Kerberos makes all machines agree.

    Args:
        configuration: The cluster's.
        submitted: The tokens that the manager renews.
        later: What `later` was for an earlier driver.
        on_change: Called when `later` has changed, and never once `close` has returned.
    """

    def __init__(
        self,
        configuration: Configuration,
        submitted: Sequence[Token] = (),
        later: Sequence[Token] = (),
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._configuration, self._on_change = configuration, on_change
        self._submitted, self._later = _grouped(submitted, math.inf), _grouped(later, 0.0)
        self._failing: set[str] = set()
        self._closed = threading.Event()
        self._telling = threading.Lock()  # Held during `on_change`.
        self._has_started = False

    @property
    def submitted(self) -> list[Token]:
        """The tokens that were submitted, as they were given."""
        return [token for held in self._submitted for token in held.names]

    @property
    def to_submit(self) -> list[Token]:
        """The tokens under Hadoop's names alone, so that the manager renews each once."""
        return [held.names[0] for held in self._submitted]

    @property
    def newest(self) -> list[Token]:
        """What a worker that starts now gets."""
        return [token for held in self._newest() for token in held.names]

    @property
    def later(self) -> list[Token]:
        """The replacements that are still valid, oldest first."""
        return [token for held in self._later for token in held.names]

    def start(self) -> None:
        """Do what is overdue, as after attaching, and carry on in the background. A second call does nothing."""
        if self._submitted and not self._has_started:
            self._has_started = True
            start_thread("raddle-tokens", self._run, self.tend(time.time()))

    def close(self) -> None:
        """Stop. The replacements lapse unrenewed: nodes still need them to aggregate the logs."""
        with self._telling:
            self._closed.set()

    def tend(self, now: float) -> float:
        """Do what is due at `now`, and return when more will be."""
        before, failing = self.later, set()
        for held in self._later:
            if held.renew_at <= now and not self._attempt(self._renew, held, now):
                failing.add(held.url)
        self._later = [held for held in self._later if held.names and life_of(held.names[0])[1] > now]
        for held in self._newest():
            if held.replace_at <= now and not self._attempt(self._replace, held, now):
                failing.add(held.url)
        self._failing = failing
        with self._telling:
            if self.later != before and not self._closed.is_set():
                self._on_change()
        times = [held.renew_at for held in self._later] + [held.replace_at for held in self._newest()]
        return min([now + _LONGEST_PAUSE, *(each for each in times if each > now)])

    def _run(self, wake_at: float) -> None:
        while not self._closed.wait(wake_at - time.time()):
            try:
                wake_at = self.tend(time.time())
            except RaddleError as error:  # From `on_change`. Workers need the tokens all the same.
                logger.warning("a new token could not be saved for a later driver: %s", error)

    def _newest(self) -> list[_Held]:
        return list({held.url: held for held in (*self._submitted, *self._later) if held.names}.values())

    def _attempt(self, action: Callable[[NameNode, _Held, float], None], held: _Held, now: float) -> bool:
        url = held.url
        try:
            with closing(NameNode(FileSystem.of(url, self._configuration)[0], self._configuration)) as server:
                action(server, held, now)
        except (RaddleError, OSError) as error:
            if url not in self._failing:
                logger.warning("workers will lose %s unless its token can be kept up: %s", url, error)
            return False
        return True

    def _replace(self, name_node: NameNode, held: _Held, now: float) -> None:
        new, *_ = name_node.delegation_tokens(own_name(self._configuration))
        added = _Held([replace(new, service=token.service) for token in held.names], now)
        self._later = [*self._later, added]
        self._renew(name_node, added, now)  # Only a renewal tells how long it lasts without one.

    def _renew(self, name_node: NameNode, held: _Held, now: float) -> None:
        try:
            expiry = name_node.renew(held.names[0])
        except RemoteError as error:
            if error.exception != "InvalidToken":
                raise
            held.names = []
        else:
            held.renew_at = math.inf if expiry >= life_of(held.names[0])[1] else (now + expiry) / 2


def _grouped(tokens: Iterable[Token], renew_at: float) -> list[_Held]:
    groups: dict[tuple[bytes, bytes], _Held] = {}
    for token in tokens:
        groups.setdefault((token.identifier, token.password), _Held([], renew_at)).names.append(token)
    return list(groups.values())
