import subprocess
import sys

import pytest

import raddle


def output_of(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip()


@pytest.mark.parametrize(
    "statement", ["import raddle.worker", "from raddle import worker", "import raddle; raddle.worker"]
)
def test_a_worker_loads_nothing_of_the_driver(statement):
    loaded = output_of(f"{statement}; import sys; print(*sys.modules)").split()
    ours = {name for name in loaded if name.startswith("raddle.")}
    assert {name.split(".")[1] for name in ours} == {"worker"}
    assert "numpy" not in loaded


@pytest.mark.parametrize(
    "script",
    [
        "from raddle import *; print(Application.__name__)",
        "import raddle; print(*{'Application'} & {*dir(raddle)})",
        "import raddle; raddle.sim.Simulation, raddle.events.WorkerEnded; print('Application')",
        "import raddle.driver.translation; print(raddle.Application.__name__)",
    ],
)
def test_the_drivers_names_are_there_however_they_are_first_used(script):
    assert output_of(script) == "Application"


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="module 'raddle' has no attribute 'Aplication'"):
        raddle.Aplication  # noqa: B018


def test_an_exit_handler_from_before_the_first_use_finds_the_application_open():
    script = """if True:
        import atexit, raddle
        atexit.register(lambda: print(len(app.add_service("late", ["true"], count=0).workers())))
        app = raddle.Application("test", on="local")
    """
    assert output_of(script) == "0"
