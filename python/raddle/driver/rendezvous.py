"""The variables by which a worker knows its port, and a gang's workers find each other."""

from raddle._core import allocator as core

PORT_VARIABLE = "RADDLE_PORT"
GANG_VARIABLES = (
    "RANK",
    "WORLD_SIZE",
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "MASTER_ADDR",
    "MASTER_PORT",
    "RADDLE_PEERS",
)


def rendezvous_variables(action: core.Action, *, on_this_machine: bool) -> dict[str, str]:
    """Those of one launch. The names of local nodes are made up, so there every peer is at loopback."""
    attempt, gang = action.attempt, action.rendezvous
    if gang is None:
        return {} if attempt.port is None else {PORT_VARIABLE: str(attempt.port)}
    hosts = ["127.0.0.1"] * len(gang.hosts) if on_this_machine else gang.hosts
    values = attempt.rank, len(hosts), gang.local_rank, gang.local_size, hosts[0], gang.port, ",".join(hosts)
    return dict(zip(GANG_VARIABLES, map(str, values), strict=True))
