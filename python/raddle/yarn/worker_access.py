"""What a worker needs, besides tokens, to reach HDFS as the submitter: a name, and site files."""

import re
import shlex
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

from raddle.backend.launch import PROLOGUE, LaunchSpec
from raddle.base.errors import InputError
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.sasl import proxy_user, real_name, user_identity, uses_kerberos

_SCRIPT = Path(__file__).with_name("site_files.sh")
# The rest of a client's settings may name its own files and classes, or hold the keys of object stores.
_FOR_HDFS = re.compile(
    r"fs\.defaultFS|(dfs|fs\.viewfs|ipc\.client)\..*|hadoop\.rpc\.protection"
    r"|hadoop\.security\.(authentication|auth_to_local.*|token\.service\.use_ip|key\.provider\.path)"
)
_SECRET = re.compile(r".*(password|secret|secret\.key)", re.IGNORECASE)


class WorkerAccess:
    """Adds those to a worker's launch. What the worker's own variables say wins. A driver also gets YARN's settings."""

    def __init__(self, configuration: Configuration, user: str | None, *, for_driver: bool = False) -> None:
        self._configuration, self._acts_for_another = configuration, bool(user or proxy_user())
        self._env: dict[str, str] = {}
        if not uses_kerberos(configuration):  # Otherwise the worker's tokens say who it is.
            self._env["HADOOP_USER_NAME"] = str(user_identity(configuration, "", user).user)
        self._prologue = _prologue(configuration, for_driver)

    @cached_property
    def proxy(self) -> str | None:
        """Our own name, if we act for another. A node's web server knows us by it, so a launch must admit it."""
        return real_name(self._configuration) if self._acts_for_another else None

    def given_to(self, spec: LaunchSpec) -> LaunchSpec:
        """The launch with the additions."""
        if PROLOGUE in spec.private_files:
            raise InputError(f"the private file {PROLOGUE!r} needs another name")
        files = {PROLOGUE: (None, self._prologue)} if self._prologue else {}
        return replace(spec, env={**self._env, **spec.env}, private_files={**spec.private_files, **files})


def _prologue(configuration: Configuration, for_driver: bool) -> bytes:
    """The script that writes the site files. Empty if the driver has nothing to add to the node's."""
    properties = {"core-site.xml": "", "hdfs-site.xml": "", "yarn-site.xml": ""}
    for name in configuration.names():
        is_needed = _FOR_HDFS.fullmatch(name) or (for_driver and name.startswith("yarn."))
        if is_needed and not _SECRET.fullmatch(name):
            entry = ElementTree.Element("property")
            ElementTree.SubElement(entry, "name").text = name
            ElementTree.SubElement(entry, "value").text = configuration.get(name)
            file = {"dfs": "hdfs-site.xml", "yarn": "yarn-site.xml"}.get(
                name.partition(".")[0], "core-site.xml"
            )
            properties[file] += ElementTree.tostring(entry).decode() + "\n"  # ASCII, which fits any file.
    calls = [shlex.join(["add_properties", file, text]) for file, text in properties.items() if text]
    return (_SCRIPT.read_text() + " &&\n".join(calls)).encode() if calls else b""
