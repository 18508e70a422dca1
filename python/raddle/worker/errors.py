"""The error of this package, which can import none of raddle's others."""

import importlib
from typing import Any

_PACKAGES = {"fsspec": "fsspec", "hdfs_native": "hdfs-native", "pyarrow": "pyarrow"}


class WorkerError(RuntimeError):
    """A worker cannot read its share or write its output. The message names the file, and why."""


def needed(module: str, purpose: str) -> Any:
    """Import a module that only some workers use."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = _PACKAGES[module.partition(".")[0]]
        raise WorkerError(f"{purpose} needs {package} in the workers' environment") from error
