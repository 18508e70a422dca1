"""A worker's launch, as a node manager takes it."""

import base64
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from raddle.backend.launch import BOOTSTRAP, LaunchSpec
from raddle.hadoop.schema import Message
from raddle.hadoop.tokens import Token, encode_credentials
from raddle.yarn import roster
from raddle.yarn.messages import pb


@dataclass(frozen=True)
class LocalResource:
    """A file that the node manager fetches into a worker's folder.

    Attributes:
        url: Such as ``hdfs://name/path``, with the path as it is and not percent-encoded.
        size: In bytes.
        modified_ms: Its modification time in milliseconds. The launch fails if that has changed.
        archive: Whether to unpack it.
    """

    url: str
    size: int
    modified_ms: int
    archive: bool = False


@dataclass(frozen=True)
class Shipment:
    """Files for a worker, by the name that they get in its folder, and the tokens that fetch them."""

    resources: Mapping[str, LocalResource] = field(default_factory=dict)
    tokens: Sequence[Token] = ()


def launch_context(
    spec: LaunchSpec, shipment: Shipment, viewers: Sequence[str] = (), master: str | None = None
) -> Message:
    """The ContainerLaunchContext that runs `spec`: a worker, or the kind of `master` that the roster names.

    YARN pastes a command and its environment into a script, unescaped, and copies that to the logs. So the
    command is always the same, and all of `spec` is a secret key in the container's credentials.
    """
    spec = roster.signing(spec, master)
    return pb.ContainerLaunchContext(
        command=[_command()],
        application_acls=view_acls(viewers),
        tokens=encode_credentials(shipment.tokens, {"raddle.launch": spec.encode()}),
        local_resources=[
            {"key": name, "value": _local_resource(each)} for name, each in shipment.resources.items()
        ],
    )


def view_acls(viewers: Sequence[str]) -> list[Message]:
    """What lets these users and ``@groups`` see as the owner does. The manager and each node must be told."""
    users = ",".join(name for name in viewers if not name.startswith("@"))
    groups = ",".join(name[1:] for name in viewers if name.startswith("@"))
    acl = "*" if "*" in viewers else f"{users} {groups}"
    view = pb.ApplicationAccessType.APPACCESS_VIEW_APP
    return [pb.ApplicationACLMap(access_type=view, acl=acl)] if viewers else []


@functools.cache
def _command() -> str:
    # Two shells parse the command before it runs, so it goes without the script's comment lines and indents.
    text = re.sub(rb"(?m)^ *(#.*)?", b"", BOOTSTRAP.read_bytes())
    # YARN puts this inside double quotes, so variables are expanded before the single quotes are read.
    script, credentials = "'$PWD/.raddle-bootstrap.sh'", "'$HADOOP_TOKEN_FILE_LOCATION'"
    return (
        "exec 1>'<LOG_DIR>/stdout' 2>'<LOG_DIR>/stderr' && "
        f"echo {base64.b64encode(text).decode()} | base64 -d >{script} && "
        f"chmod 600 {credentials} && exec bash -p {script} '$PWD/.raddle-files' <{credentials}"
    )


def _local_resource(resource: LocalResource) -> Message:
    scheme, _, rest = resource.url.partition("://")
    authority, _, path = rest.partition("/")
    port = urlsplit(f"//{authority}").port
    host = authority.removesuffix(f":{port}")  # A name service's letter case counts.
    return pb.LocalResource(
        resource={"scheme": scheme, "host": host or None, "port": port or -1, "file": f"/{path}"},
        size=resource.size,
        timestamp=resource.modified_ms,
        type=pb.LocalResourceType.ARCHIVE if resource.archive else pb.LocalResourceType.FILE,
        visibility=pb.LocalResourceVisibility.APPLICATION,
    )
