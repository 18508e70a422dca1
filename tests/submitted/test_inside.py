"""A submitted script names its files and environment as it does on the machine that it came from."""

from pathlib import Path

import pytest

import raddle
from raddle.driver.submitted.inside import Inside
from raddle.yarn.managed import orders

ENVIRONMENT, WORK = "/home/ann/etl/.venv", "/home/ann/etl/jobs/work.py"


class Reached(Exception):
    """The script's arguments have been settled, and a cluster would be called next."""


@pytest.fixture
def settled(tmp_path, monkeypatch):
    """Makes an application in a container's folder, and gives what its workers would get."""
    (private := tmp_path / ".raddle-private").mkdir()
    told = orders.Orders([], [], "ann", None, [], [], [], ENVIRONMENT, ENVIRONMENT, {"work.py": WORK}, {})
    (private / orders.FILE).write_bytes(told.encode())
    (tmp_path / "work.py").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RADDLE_DRIVER", str(private))
    monkeypatch.setenv("LOG_DIRS", str(tmp_path))

    def stop(self, context):
        raise Reached(self._completed(context.submission))

    monkeypatch.setattr(Inside, "runner", stop)
    monkeypatch.setattr(Inside, "_check_fits", lambda *_: None)

    def settle(**arguments):
        with pytest.raises(Reached) as reached:
            raddle.Application("a", on="yarn", **arguments)
        return reached.value.args[0]

    return settle


@pytest.mark.parametrize("environment", [ENVIRONMENT, ".venv", "./.venv/", Path("../etl/.venv")])
def test_the_submitted_environment_goes_by_its_relative_path_too(settled, environment):
    assert settled(environment=environment).environment == ENVIRONMENT


@pytest.mark.parametrize("files", [["work.py"], ["jobs/work.py"], [WORK], {"work.py": Path("jobs/work.py")}])
def test_a_submitted_file_goes_by_the_path_that_it_had(settled, files):
    assert settled(files=files).files == {"work.py": WORK}


@pytest.mark.parametrize(
    "arguments", [{"files": ["old/work.py"]}, {"environment": "old/.venv"}, {"environment": "/etl/.venv"}]
)
def test_a_namesake_that_was_not_submitted_is_missing(settled, arguments):
    with pytest.raises(raddle.InputError, match="there is no such file"):
        settled(**arguments)
