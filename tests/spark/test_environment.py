"""Tasks run in the Python of ``environment=``."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pyspark
import pytest

import raddle.spark
import venvs
from raddle import WaitTimeoutError
from raddle.backend.packing import progress
from raddle.spark import startup
from spark.watching import LIGHT


@pytest.mark.spark
def test_tasks_run_in_an_environment_that_has_no_python3(tmp_path):
    prefix = venvs.create(tmp_path / "venv")
    for link in list(prefix.glob("bin/python*")):
        link.unlink()
    (prefix / "bin/python").symlink_to(Path(sys.executable).resolve())
    venvs.write(venvs.site_packages(prefix), {"spark.pth": str(Path(pyspark.__file__).parents[1])})
    archive = shutil.make_archive(tmp_path / "packed", "tar", prefix)
    with raddle.spark.session(workers=1, environment=archive, conf=LIGHT) as spark:
        [found] = spark.sparkContext.parallelize([0], 1).map(lambda _: __import__("sys").prefix).collect()
    assert found.endswith("/environment")


def test_the_wait_for_the_cluster_begins_once_the_environment_is_uploaded():
    waits = []

    def wait_registered(timeout):
        waits.append(progress.is_under_way())
        if len(waits) == 3:
            uploading.close()
        raise WaitTimeoutError("no answer")

    with ExitStack() as uploading:
        uploading.enter_context(progress.under_way())
        with pytest.raises(WaitTimeoutError):
            startup._wait_registered(SimpleNamespace(wait_registered=wait_registered))
    assert waits == [True, True, True, False]
