"""A venv's or a conda's folder as ``environment=``, run locally and from its archives with the original gone."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import venvs
from raddle import Application, InputError, Policy
from raddle.backend.environments import DIGEST, INTERPRETER
from raddle.backend.launch import LaunchSpec
from raddle.backend.manager import Submission
from raddle.backend.packing.folders import layers_of
from raddle.backend.shipping import with_shipped_files

# As setuptools and the `editables` package write them, in short.
FINDER = """\
import sys
from importlib.util import spec_from_file_location
from pathlib import Path
MAPPING: dict[str, str] = {mapping!r}
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name in MAPPING:
            place = Path(MAPPING[name])
            for each in place / "__init__.py", place.with_suffix(".py"):
                if each.exists():
                    return spec_from_file_location(name, each)
def install():
    sys.meta_path.append(Finder)
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def prefix(tmp_path):
    return venvs.create(tmp_path / "home $x '" / "venv")


def locally(prefix, *command):
    with Application("packing", environment=prefix, policy=Policy(max_attempts=1)) as app:
        job = app.add_job("w", command)
        job.join(timeout="2m")
        return job.logs(0)


def unpack(prefix, folder):
    """Lay the layers out as a node does. The base Python is only linked, which spares packing it each time."""
    archives = pytest.importorskip("raddle.backend.packing.archives", exc_type=ImportError)
    from raddle.backend.packing.digests import digest_of

    folder.mkdir()
    for layer in layers_of(prefix):
        cached = Path(tempfile.mkdtemp(dir=folder.parent))
        if layer.name == INTERPRETER:
            layer.place(cached)
        else:
            with archives.packed(layer, digest_of(layer), lambda: None) as archive:
                subprocess.run(["tar", "-xzf", archive, "-C", cached], check=True)
        (folder / layer.name).symlink_to(cached)


def from_archives(prefix, *command):
    unpack(prefix, folder := Path("container").absolute())
    spec = with_shipped_files(LaunchSpec(command), Submission("packing", environment=str(prefix)))
    shutil.rmtree(prefix.parent)
    return subprocess.check_output(spec.command, cwd=folder, env={"PATH": os.defpath}, text=True)


@pytest.fixture(params=[locally, from_archives])
def run(request):
    return request.param


def shipped(prefix):
    """The targets of all files but the base Python's."""
    layers = [layer for layer in layers_of(prefix) if layer.name != INTERPRETER]
    files = {each.target for layer in layers for each in layer.entries() if not Path(each.source).is_dir()}
    return files | {target for layer in layers for target in layer.written}


def add_editables(prefix):
    """One of each kind. Returns the names of their modules."""
    home = prefix.parent
    venvs.write(
        home,
        {
            "listed/src/by_path/__init__.py": "",
            "found/by_finder/__init__.py": "from . import inner",
            "found/by_finder/inner.py": "",
            "found/lone.py": "",
            "mapped/by_init/__init__.py": "from . import inner",
            "mapped/by_init/inner.py": "",
            "bare/by_hand.py": "",
        },
    )
    venvs.install(prefix, "listed", home / "listed", {"_listed.pth": f"# Ours.\n{home}/listed/src\n"})
    for name, mapping in {
        "found": {"by_finder": f"{home}/found/by_finder", "lone": f"{home}/found/lone"},
        "mapped": {"by_init": f"{home}/mapped/by_init/__init__.py"},
    }.items():
        hook = f"__editable___{name}_finder"
        files = {
            f"{hook}.py": FINDER.format(mapping=mapping),
            f"{name}.pth": f"import {hook}; {hook}.install()",
        }
        venvs.install(prefix, name, home / name, files)
    venvs.write(venvs.site_packages(prefix), {"hand.pth": "../../../../bare\n/only/on/the/nodes\n"})
    return ["by_path", "by_finder", "lone", "by_init", "by_hand"]


def test_every_kind_of_editable_install_is_imported_from_its_shipped_copy(prefix, run):
    code = "import sys; print(*(__import__(name).__file__ for name in sys.argv[1:]), sep='\\n')"
    names = add_editables(prefix)
    places = run(prefix, "python", "-c", code, *names).splitlines()
    assert ["/.raddle-code-" in place for place in places] == [True] * len(names)


def test_scripts_and_children_run_in_the_environment(prefix, run):
    venvs.write(venvs.site_packages(prefix), {"only_shipped.py": ""})
    code = "import sys, only_shipped; print(sys.prefix.endswith('/environment'), sys.flags.no_user_site)"
    shell = "#!/bin/sh\n'''exec' {} \"$0\" \"$@\"\n' '''"
    venvs.add_script(prefix, "plain", code)
    venvs.add_script(prefix, "options", code, f"#!{prefix}/bin/python3 -E")
    venvs.add_script(prefix, "pip_long", code, shell.format(f'"{prefix}/bin/python"'))
    venvs.add_script(
        prefix, "uv_moved", code, shell.format('"$(dirname -- "$(realpath -- "$0")")"/\'python\'')
    )
    script = 'cd / && plain && options && pip_long && uv_moved && env -i "$(type -P python3)" -s -c "$1"'
    assert run(prefix, "bash", "-c", script, "-", code).splitlines() == [
        "True 1",
        "True 0",
        *["True 1"] * 3,
    ]


def test_a_command_may_name_a_program_by_its_path_in_the_folder(prefix):
    relative = prefix.relative_to(Path.cwd()) / "bin/python"
    assert locally(prefix, str(relative), "-c", "import sys; print(sys.prefix)").endswith("/environment\n")


def test_a_worker_loads_the_shipped_python_and_not_its_nodes(prefix):
    code = "import sys; print(sys.version); print(sys.base_prefix)"
    version, base = locally(prefix, "python", "-c", code).splitlines()
    assert (version, Path(base).name) == (sys.version, INTERPRETER)


def test_links_arrive_as_what_they_lead_to(prefix, run):
    site = venvs.site_packages(prefix)
    venvs.write(prefix.parent, {"elsewhere/a": "outside "})
    venvs.write(site, {"pkg/real": "inside "})
    links = {"out": prefix.parent / "elsewhere", "near": "real", "whole": site / "pkg/real"}
    for name, target in (links | {"loop": "..", "broken": "nowhere"}).items():
        (site / "pkg" / name).symlink_to(target)
    os.mkfifo(site / "pkg/pipe")
    script = "cd environment/lib/python*/site-packages/pkg && cat out/a near whole"
    assert run(prefix, "bash", "-c", script) == "outside inside inside "


def test_later_local_workers_get_the_users_code_as_it_was(prefix):
    add_editables(prefix)
    with Application("packing", environment=prefix) as app:
        app.wait_registered()
        (prefix.parent / "bare/by_hand.py").write_text("raise SystemExit('edited')")
        app.add_job("w", ["python", "-c", "import by_hand"]).join(timeout="2m")


def test_a_local_run_leaves_nothing_and_removes_nothing(prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    names = add_editables(prefix)
    before = shipped(prefix)
    locally(prefix, "python", "-c", f"import {', '.join(names)}")
    assert not list(Path(tempfile.tempdir).glob("raddle-work-*"))
    assert shipped(prefix) == before


def test_only_code_is_taken_from_a_projects_top_and_no_credentials_from_anywhere(prefix, caplog):
    project = prefix.parent / "flat"
    wanted = [
        "pkg/__init__.py",
        "pkg/table.csv",
        "tool.py",
        "space/part/__init__.py",
        "flat.egg-info/PKG-INFO",
    ]
    secret = ["pkg/.env", "pkg/etl.keytab", "pkg/.aws/credentials"]
    rest = [
        "pyproject.toml",
        "token.json",
        "data/big.csv",
        ".git/config",
        "env/pyvenv.cfg",
        "env/lib/x.py",
        "pkg/env/pyvenv.cfg",
    ]
    venvs.write(project, dict.fromkeys([*wanted, *secret, *rest, "pkg/__pycache__/old.pyc"], ""))
    venvs.write(prefix, {"pip.conf": "", "bin/activate": "export TOKEN=1", ".env": ""})
    venvs.write(venvs.site_packages(prefix), {"flat.pth": str(project)})
    assert {Path(each).name if each.endswith(".pth") else each for each in shipped(prefix)} == {
        *wanted,
        "flat.pth",
    }
    assert [record.args[0] for record in caplog.records if "pkg/.env" in record.args[0]]
    assert len(caplog.records) == len(secret)


def test_a_package_installed_from_a_folder_has_a_layer_of_its_own(prefix, run):
    venvs.install(prefix, "mine", prefix.parent, {"mine/__init__.py": ""}, editable=False)
    code = "import mine, importlib.metadata as m; print('/.raddle-code-' in mine.__file__, m.version('mine'))"
    assert run(prefix, "python", "-c", code) == "True 1\n"


def test_the_base_pythons_packages_come_if_the_venv_sees_them(tmp_path):
    prefix = venvs.create(tmp_path / "venv", system_site_packages=True)
    code = "import importlib.metadata as m; print(sorted({each.name for each in m.distributions()}))"
    here = subprocess.check_output([prefix / "bin/python", "-Ic", code], text=True)
    assert locally(prefix, "python", "-Ic", code) == here


def test_a_conda_environment_is_activated_and_its_records_stay_behind(tmp_path, run):
    prefix = tmp_path / "home/conda"
    files = {
        "conda-meta/tool-1.json": '{"url": "https://channel/t/token"}',
        "pkgs/cached": "",
        "share/data": "",
        "etc/conda/activate.d/tool.sh": f'export DATA="{prefix}/share/data"',
    }
    venvs.write(prefix, files)
    script = (
        'ls "$DATA"; echo "$CONDA_PREFIX"; ls environment/pkgs environment/conda-meta/* 2>/dev/null; true'
    )
    data, moved = run(prefix, "bash", "-c", script).splitlines()
    assert data == f"{moved}/share/data"
    assert moved.endswith("/environment")


def test_a_driver_in_a_worker_passes_on_the_layers_that_it_got(prefix, tmp_path):
    add_editables(prefix)
    from_archives(prefix, "true")
    passed_on = layers_of(folder := tmp_path / "container/environment")
    assert len(passed_on) == 6
    for layer in passed_on:
        assert layer.name == INTERPRETER or layer.digest == (folder.parent / layer.name / DIGEST).read_text()
    assert locally(folder, "python", "-c", "import by_finder, by_path; print('ran')") == "ran\n"


def test_a_venv_whose_python_is_gone_is_refused_at_once(prefix):
    (prefix / "bin/python").unlink()
    (prefix / "bin/python").symlink_to("/missing/python3")
    with pytest.raises(InputError, match="bin/python does not run: No such file"):
        Application("packing", environment=prefix)


def test_an_editable_install_that_builds_on_import_is_refused_at_once(prefix):
    venvs.install(prefix, "fast", "fast", {"_fast_editable_loader.py": ""})
    with pytest.raises(InputError, match=r"fast builds itself.*without -e"):
        Application("packing", environment=prefix)


def test_a_build_folder_is_not_shipped_and_an_install_that_needs_one_is_refused(prefix):
    venvs.write(project := prefix.parent / "fast", {"build/CMakeCache.txt": ""})

    def install(rebuild):
        hook = f"install({{}}, {str(project / 'build')!r}, {rebuild}, True)"
        venvs.install(prefix, "fast", project, {"_fast_editable.py": hook})

    install(rebuild=False)
    assert "build/CMakeCache.txt" not in shipped(prefix)
    install(rebuild=True)
    with pytest.raises(InputError, match="builds itself"):
        shipped(prefix)


def test_a_file_cannot_take_the_environments_name(prefix):
    with pytest.raises(InputError, match="has one already"):
        Application("packing", environment=prefix, files={"environment": __file__})
