"""From dask-yarn's keywords to the command, files and size of a raddle service."""

import json
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from dask.utils import typename
from distributed import Security

from raddle import InputError, Resources
from raddle.backend.launch import check_environment, python_arguments
from raddle.base.arguments import whole_number
from raddle.base.units import parse_memory
from raddle.dask import configuration, credentials, worker

_LEAST_MIB = 2 * worker.NANNY_BYTES // 2**20
_OUR_OPTIONS = {"name", "security", "protocol", "scheduler_ip", "scheduler_port", "scheduler_file"}


class WorkerLaunch:
    """What `RaddleCluster` was told about its workers, checked.

    Attributes:
        size: A worker's container.
    """

    def __init__(
        self,
        *,
        vcores: int,
        memory: str,
        resources: Mapping[str, int] | None,
        env: Mapping[str, str] | None,
        worker_class: str | type,
        options: Mapping[str, Any] | None,
        security: Security,
    ) -> None:
        cores, mib = whole_number(vcores, "worker_vcores", least=1), parse_memory(memory, "worker_memory")
        if mib < _LEAST_MIB:
            raise InputError(f"worker_memory must be at least {_LEAST_MIB} MiB for Dask; got {memory!r}")
        resources = keywords(resources, "worker_resources", {"cores", "memory"})
        options, env = keywords(options, "worker_options", _OUR_OPTIONS), keywords(env, "worker_env")
        self.size = Resources.from_amounts({**resources, "cores": cores, "memory": mib})
        # A nanny sets further variables for its worker, and makes text of their values.
        nannys = keywords(options.get("env"), "worker_options' env")
        check_environment(env | {name: str(value) for name, value in nannys.items()})
        self._credentials = credentials.worker_files(security)
        self._settings = {
            "class": worker_class if isinstance(worker_class, str) else typename(worker_class),
            "memory": mib * 2**20,
            "tls": credentials.worker_rules(security),
            "options": {
                "nthreads": cores,
                "dashboard_address": "127.0.0.1:0",  # A worker serves HTTP, with no login, whatever it is told.
                **options,
                "resources": resources | keywords(options.get("resources"), "worker_options' resources"),
            },
        }
        try:
            json.dumps(self._settings)
        except TypeError as error:
            raise InputError(
                f"worker_options must be plain data, as must security's extra_conn_args: {error}"
            ) from None
        # Some of Dask's shuffles need every worker to hash strings alike, and only a nanny sees to that.
        self._env = {"PYTHONHASHSEED": "6640", **configuration.for_workers(), **env}
        check_environment(self._env)

    def service_arguments(self, scheduler: str) -> dict[str, Any]:
        """The arguments for `Application.add_service`. The credentials travel only as private files."""
        files = {
            "worker.py": Path(worker.__file__).read_bytes(),
            "settings.json": json.dumps(self._settings | {"scheduler": scheduler}),
            **self._credentials,
        }
        command = [sys.executable, *python_arguments("worker.py")]
        return {"command": command, "size": self.size, "env": self._env, "private_files": files}


def keywords(given: Mapping[str, Any] | None, argument: str, ours: Collection[str] = ()) -> dict[str, Any]:
    """A copy of an argument that is a mapping, and must leave the names in `ours` to the cluster."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{argument} must be a mapping by name, got {type(given).__name__}")
    if taken := [name for name in given or () if name in ours]:
        raise InputError(f"{argument} cannot set {', '.join(taken)}: the cluster does, from its arguments")
    return dict(given or {})
