"""Imports of what only some users install."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from raddle.base.errors import RaddleError

# What each extra of pyproject.toml installs. raddle is in no package index, so messages name these.
EXTRAS = {
    "dask": ["bokeh>=3.1", "distributed>=2025.1"],
    "hdfs": ["conda-pack>=0.9,<0.10", "hdfs-native>=0.14.7", "javaobj-py3>=0.6", "lzallright>=0.3"],
    "kerberos": ["gssapi>=1.8"],
    "plot": ["matplotlib>=3.8", "pandas>=2.1"],
    "spark": ["javaproperties>=0.8", "pyspark>=3.5,<4.4"],
}


class MissingExtraError(RaddleError, ImportError):
    """A feature needs packages that are not installed. The message says how to install them."""


@contextmanager
def needing(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports for `feature`, so that the error for a missing one names the packages of `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        message = f"{feature} needs {package}: pip install {shlex.join(EXTRAS[extra])}"
        raise MissingExtraError(message, name=error.name) from error
