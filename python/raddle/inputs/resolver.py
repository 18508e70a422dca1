"""Finds, through the system's resolver, which node a machine is when their names differ."""

import ipaddress
import socket
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, wait

from raddle.base.threads import in_parallel
from raddle.model.cluster import Cluster

Names = tuple[str, ...]
"""What one machine is called: host names and addresses."""

_TIME_LIMIT_S = 2.0
_CACHE_LIFE_S = 600.0
_THREADS = 32

# Set aside for documentation and tests (RFC 2606, 5737 and 3849), so no resolver knows them.
_RESERVED_DOMAINS = (".example", ".example.com", ".example.net", ".example.org", ".invalid", ".test")
_RESERVED_NETWORKS = [
    ipaddress.ip_network(network)
    for network in ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32")
]

# By name: when it was asked, and the answer.
_answers: dict[str, tuple[float, Future[Names]]] = {}


def is_address(name: str) -> bool:
    """Whether `name` is an IP address and not a host name."""
    if ":" not in name and not name[-1:].isdigit():
        return False
    try:
        socket.inet_pton(socket.AF_INET6 if ":" in name else socket.AF_INET, name)
    except (OSError, ValueError):
        return False
    return True


def find_nodes(machines: Sequence[Names], cluster: Cluster) -> dict[Names, str]:
    """For those of `machines` that match no node by name, a name of the node that each proves to be."""
    resolve = cluster._core.resolve
    by_first_name = cluster._core.resolve_each([machine[0] if machine else "" for machine in machines])
    if -1 not in by_first_name:
        return {}
    strays = {
        machine: usable
        for machine, node in zip(machines, by_first_name, strict=True)
        if node < 0 and not any(map(resolve, machine)) and (usable := list(filter(_can_be_known, machine)))
    }
    if not strays:
        return {}
    deadline = time.monotonic() + _TIME_LIMIT_S
    nodes = {
        name: node.host for node in cluster for name in filter(_can_be_known, (node.host, *node.aliases))
    }

    # First ask about the strays alone, which are usually few: an address's name, or a name's address.
    node_kinds = set(map(is_address, nodes))
    asked = [name for names in strays.values() for name in names if node_kinds - {is_address(name)}]
    answers = _ask(asked, deadline)
    found = {}
    for machine, names in strays.items():
        if match := next(
            (other for name in names for other in answers.get(name, ()) if resolve(other)), None
        ):
            found[machine] = match

    left = {machine: names for machine, names in strays.items() if machine not in found}
    return found | _by_shared_address(left, nodes, deadline)


def _by_shared_address(
    strays: dict[Names, list[str]], nodes: dict[str, str], deadline: float
) -> dict[Names, str]:
    """Join by addresses, for zones with no reverse records and for hosts that have two names."""
    node_names = [name for name in nodes if not is_address(name)]
    stray_names = [name for names in strays.values() for name in names]
    # Two short names that differ are two machines.
    if all(map(_is_short, node_names)):
        stray_names = [name for name in stray_names if not _is_short(name)]
    if not node_names or not stray_names:
        return {}
    answers = _ask([name for name in stray_names if not is_address(name)], deadline)
    answers |= {name: (name,) for name in stray_names if is_address(name)}
    if not any(answers.values()):
        return {}

    hosts_at = defaultdict(set)
    for name, addresses in _ask(node_names, deadline).items():
        for address in addresses:
            hosts_at[address].add(nodes[name])
    found = {}
    for machine, names in strays.items():
        hosts = {host for name in names for address in answers.get(name, ()) for host in hosts_at[address]}
        if len(hosts) == 1:  # A wildcard record gives every name one address, which proves nothing.
            found[machine] = hosts.pop()
    return found


def _is_short(name: str) -> bool:
    return "." not in name and ":" not in name


def _can_be_known(name: str) -> bool:
    if is_address(name):
        address = ipaddress.ip_address(name)
        return not any(address in network for network in _RESERVED_NETWORKS)
    return not f".{name.lower().rstrip('.')}".endswith(_RESERVED_DOMAINS)


def _ask(names: list[str], deadline: float) -> dict[str, Names]:
    """What the resolver has said of `names` by the deadline."""
    for name, (asked_at, _) in _answers.copy().items():
        if time.monotonic() - asked_at > _CACHE_LIFE_S:
            _answers.pop(name, None)
    known = _known(names)
    in_parallel(
        _look_up, dict.fromkeys(n for n in names if n not in known), deadline, "raddle-look-up", _THREADS
    )
    return dict.fromkeys(names, ()) | _known(names)


def _known(names: list[str]) -> dict[str, Names]:
    return {name: held[1].result() for name in names if (held := _answers.get(name)) and held[1].done()}


def _look_up(name: str) -> None:
    """Ask the resolver. If another thread has, wait for its answer, for as long as that one will."""
    ours = Future[Names]()
    asked_at, answer = _answers.setdefault(name, (time.monotonic(), ours))
    if answer is ours:
        answer.set_result(_system_resolver(name))
    else:
        wait([answer], asked_at + _TIME_LIMIT_S - time.monotonic())


def _system_resolver(name: str) -> Names:
    """The names of an address, or the addresses of a name."""
    try:
        if is_address(name):
            host, aliases, _ = socket.gethostbyaddr(name)
            return (host, *aliases)
        return tuple(str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM))
    except (OSError, ValueError):
        return ()
