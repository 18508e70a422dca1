"""The variables by which a worker knows its port, and a gang's workers find each other."""

from raddle._core import allocator as core
from raddle.backend.launch import LONGEST_STRING

PORT_VARIABLE = "RADDLE_PORT"
_PEERS = "RADDLE_PEERS"
GANG_VARIABLES = (
    "RANK",
    "WORLD_SIZE",
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "MASTER_ADDR",
    "MASTER_PORT",
    _PEERS,
)


def rendezvous_variables(action: core.Action, *, on_this_machine: bool) -> dict[str, str]:
    """The variables by which a gang's worker finds its peers. Local nodes' names are made up, so those get loopback."""
    attempt, gang = action.attempt, action.rendezvous
    if gang is None:
        return {} if attempt.port is None else {PORT_VARIABLE: str(attempt.port)}
    hosts = ["127.0.0.1"] * len(gang.hosts) if on_this_machine else gang.hosts
    values = attempt.rank, len(hosts), gang.local_rank, gang.local_size, hosts[0], gang.port, ",".join(hosts)
    variables = dict(zip(GANG_VARIABLES, map(str, values), strict=True))
    if (
        len(f"{_PEERS}={variables[_PEERS]}".encode()) > LONGEST_STRING
    ):  # Linux would refuse to start the worker.
        del variables[_PEERS]
    return variables
