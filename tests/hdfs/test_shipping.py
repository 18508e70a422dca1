"""files= and environment=: the same driver code locally, and through a real HDFS into real containers."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
import zipfile
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest

from raddle import Application, GroupFailedError, InputError, Policy, RaddleError, max_per_node
from raddle.cli import main

SHELL_TEXT = "$HOME `id` '\" {{X}}"
IMPORT = ["-c", "import sys, only_shipped; print(only_shipped.__file__, sys.argv[1])", SHELL_TEXT]


@pytest.fixture(params=["local", pytest.param("ha_hdfs", marks=pytest.mark.yarn)])
def on(request):
    return "local" if request.param == "local" else request.getfixturevalue(request.param).conf_dir


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_note(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("note.txt").write_text("first\n")


def output(on, command, **shipped):
    with Application("shipping", on=on, policy=Policy(max_attempts=1), **shipped) as app:
        job = app.add_job("w", command)
        job.join(timeout="2m")
        return job.logs(0)


def packed_venv():
    """An environment with a module that exists nowhere else."""
    venv.create("venv", symlinks=True)
    Path(sysconfig.get_path("purelib", "venv", {"base": "venv"}), "only_shipped.py").touch()
    archive = shutil.make_archive("packed", "gztar", "venv")
    shutil.rmtree("venv")
    return archive


def test_a_worker_finds_files_and_folders_under_any_name(on):
    Path("package/inner").mkdir(parents=True)
    Path("package/inner/link").symlink_to(Path("note.txt").absolute())
    Path("large").write_bytes(b"0123456789" * 1_000_000)
    Path(".empty").touch()
    odd = f"-größe: * \n{SHELL_TEXT}"
    files = {odd: "note.txt"} | {name: name for name in ("package", "large", ".empty")}
    script = 'cat -- "$1" package/inner/link .empty; tail -c +9999998 large'
    assert output(on, ["bash", "-c", script, "-", odd], files=files) == "first\nfirst\n789"


def test_a_script_is_runnable_and_imports_the_module_beside_it(on):
    Path("lib").mkdir()
    Path("lib/helper.py").write_text("print('helped')")
    Path("main.py").write_text(f"#!{sys.executable}\nimport helper")
    assert output(on, ["./main.py"], files=["main.py", "lib/helper.py"]) == "helped\n"


@pytest.mark.yarn
@pytest.mark.parametrize(
    ("files", "of_application", "of_group", "minutes"),
    [
        (["note.txt"], None, None, 10),
        (["note.txt"], Policy(grace="1s"), Policy(max_attempts=2), 10),
        (["note.txt"], Policy(start_limit="2m"), Policy(max_attempts=2), 2),
        (["note.txt"], None, Policy(start_limit="2m"), 2),
        ([], None, None, 2),
    ],
)
def test_a_worker_has_time_to_fetch_files_before_it_checks_in_unless_a_limit_is_set(
    ha_hdfs, files, of_application, of_group, minutes
):
    with Application("shipping", on=ha_hdfs.conf_dir, policy=of_application, files=files) as app:
        service = app.add_service("w", ["work"], check_in=True, policy=of_group)
        assert (service._definition.policy or app.policy).start_limit == timedelta(minutes=minutes)


def test_a_file_in_hdfs_is_shipped_from_where_it_is(ha_hdfs, on):
    ha_hdfs.write_file("/data/it's a größe (1)", [ha_hdfs.hosts[:1]] * 2)
    counted = output(on, ["wc", "-c", "it's a größe (1)"], files=["hdfs:///data/it's a größe (1)"])
    assert counted.split()[0] == "2048"


def test_later_workers_get_the_files_as_they_were_and_a_folder_of_their_own(on):
    with Application("shipping", on=on, files=["note.txt"]) as app:
        app.add_job("first", ["touch", "scratch"]).join(timeout="2m")
        Path("note.txt").write_text("second\n")
        job = app.add_job("later", ["bash", "-c", "cat note.txt; test ! -e scratch"])
        job.join(timeout="2m")
        assert job.logs(0) == "first\n"


@pytest.mark.parametrize("python", ["python", sys.executable], ids=["python", "executable"])
def test_a_worker_imports_what_only_its_venv_has(on, python):
    printed = output(on, [python, *IMPORT], environment=packed_venv())
    assert printed.endswith(f"/site-packages/only_shipped.py {SHELL_TEXT}\n")


def test_a_workers_children_find_the_environment_on_their_path(on):
    command = ["bash", "-c", 'cd / && python3 "$@"', "-", *IMPORT]
    assert "only_shipped.py" in output(on, command, environment=packed_venv())


def built_pex(folder, *options):
    (folder / "sources").mkdir()
    (folder / "sources/only_shipped.py").touch()
    options += ("--no-index", "--pex-root", "cache", "--python-shebang", sys.executable, "-m", "only_shipped")
    subprocess.run(
        [sys.executable, "-m", "pex", "-D", "sources", "-o", "x.pex", *options], check=True, cwd=folder
    )
    return folder / "x.pex"


@pytest.fixture(scope="module")
def pexes(tmp_path_factory):
    """The zipped folder is how cluster-pack ships a pex that is too large for one file."""
    folder = built_pex(tmp_path_factory.mktemp("pex"), "--layout", "packed")
    zipped = shutil.make_archive(folder, "zip", folder)
    return {"file": built_pex(tmp_path_factory.mktemp("pex")), "folder": folder, "zipped folder": zipped}


@pytest.mark.parametrize(
    ("on", "form"),
    [
        ("local", "file"),
        ("local", "folder"),
        *(pytest.param("ha_hdfs", form, marks=pytest.mark.yarn) for form in ("file", "zipped folder")),
    ],
    indirect=["on"],
)
def test_a_worker_imports_what_only_its_pex_has(on, form, pexes):
    printed = output(on, ["python", *IMPORT], environment=pexes[form])
    assert "/.raddle-pex/" in printed
    assert printed.endswith(f"/only_shipped.py {SHELL_TEXT}\n")


def test_a_conda_environment_is_activated(on):
    for folder in ("conda/bin", "conda/conda-meta"):
        Path(folder).mkdir(parents=True)
    Path("conda/conda-meta/history").touch()
    Path("conda/bin/activate").write_text('export ACTIVATED="with $# arguments"')
    archive = shutil.make_archive("packed", "zip", "conda")
    assert output(on, ["printenv", "ACTIVATED"], environment=archive) == "with 0 arguments\n"


def installed(name):
    """An environment that the nodes have, at a path that a shell would misread."""
    prefix = Path(f"{name} $HOME `id` '\"").absolute()
    venv.create(prefix, symlinks=True)
    (next(prefix.glob("lib/python*/site-packages")) / "only_shipped.py").touch()
    return prefix


@pytest.mark.parametrize("kind", ["venv", "python"])
def test_an_environment_on_the_nodes_is_used_where_it_is(on, kind):
    prefix = installed("venv")
    environment = f"venv://{prefix}" if kind == "venv" else f"python://{prefix}/bin/python"
    printed = output(on, ["python", *IMPORT], environment=environment)
    assert printed.startswith(f"{prefix}/lib/")
    assert printed.endswith(f"/only_shipped.py {SHELL_TEXT}\n")


def test_a_conda_environment_on_the_nodes_is_activated(on):
    prefix = installed("conda")
    for name, text in {
        "etc/conda/activate.d/gdal.sh": 'export DATA="$CONDA_PREFIX/share, $PACKAGES, $# arguments"',
        "etc/conda/env_vars.d/package.json": json.dumps({"PACKAGES": "set", "USERS": "not this"}),
        "conda-meta/state": json.dumps({"env_vars": {"USERS": SHELL_TEXT, "GONE": "***unset***"}}),
    }.items():
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_text(text)
    command = ["bash", "-c", "printenv DATA USERS GONE; type -P python3"]
    assert output(on, command, environment=f"conda://{prefix}").splitlines() == [
        f"{prefix}/share, set, 0 arguments",
        SHELL_TEXT,
        f"{prefix}/bin/python3",
    ]


@pytest.mark.parametrize("kind", ["venv", "conda", "python"])
def test_an_environment_that_a_node_lacks_is_named(kind):
    with pytest.raises(GroupFailedError, match="this node has no /missing"):
        output("local", ["true"], environment=f"{kind}:///missing")


def test_an_archive_without_an_interpreter_does_not_fall_back_on_the_nodes(on):
    with zipfile.ZipFile("misnamed.tar.gz", "w") as archive:
        archive.writestr("venv/bin/python", "")
    with pytest.raises(GroupFailedError, match="has no bin/ at its top"):
        output(on, ["python", "-V"], environment="misnamed.tar.gz")


def test_a_venv_names_the_interpreter_that_a_node_lacks(on):
    Path("venv/bin").mkdir(parents=True)
    Path("venv/bin/python").symlink_to("/missing/python3")
    with pytest.raises(GroupFailedError, match="needs /missing/python3 on this node"):
        output(on, ["python", "-V"], environment=shutil.make_archive("packed", "tar", "venv"))


@pytest.mark.parametrize(
    ("shipped", "message"),
    [
        ({"files": ["broken"]}, "cannot ship .*broken/link"),
        ({"files": ["hdfs:///missing"]}, "there is no file hdfs://testcluster/missing"),
        ({"files": {"folder": "hdfs:///user"}}, "is a folder"),
    ],
)
def test_what_turns_out_to_be_missing_is_named(ha_hdfs, on, shipped, message):
    Path("broken").mkdir()
    Path("broken/link").symlink_to("nowhere")
    with pytest.raises(RaddleError, match=message):
        output(on, ["true"], **shipped)
    assert ha_hdfs.applications() == []


@pytest.mark.parametrize(
    ("shipped", "message"),
    [
        ({"files": [os.devnull]}, "not a file or folder"),
        ({"files": {"../up": "note.txt"}}, "plain name"),
        ({"files": {"container_tokens": "note.txt"}}, "has one already"),
        ({"files": {"environment": "note.txt"}, "environment": "hdfs:///env.zip"}, "has one already"),
        ({"files": {"$(id)": "hdfs:///note"}}, r"because of the '\$'"),
        ({"files": {"plain": "hdfs:///`id`/"}}, "because of the '`'"),
        ({"files": ["s3://bucket/key"]}, "or an hdfs:// URL"),
        ({"environment": "conda://etl"}, "needs a whole path, as in conda:///opt/etl"),
        ({"environment": "."}, "neither a venv nor a conda environment"),
        ({"environment": "note.txt"}, "must be a tar, tar.gz or zip"),
        ({"environment": "note.tar.xz"}, "must be a tar, tar.gz or zip"),
        ({"environment": "hdfs:///env.tar.zst"}, "only if its name ends in"),
    ],
)
def test_bad_input_is_refused_at_once(on, shipped, message):
    with tarfile.open("note.tar.xz", "w:xz") as archive:
        archive.add("note.txt")
    with pytest.raises(InputError, match=message):
        Application("shipping", on=on, **shipped)


def test_a_local_application_leaves_the_originals_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    output("local", ["bash", "-c", "chmod u+w note.txt; echo spoilt >note.txt"], files=["note.txt"])
    assert Path("note.txt").read_text() == "first\n"


PATIENT = partial(Policy, locality_wait="10m")  # A slow node must not send a worker elsewhere.
WORK = """\
import json, os, only_shipped
print(json.dumps([os.environ["NM_HOST"], json.load(open(os.environ["RADDLE_BLOCKS"]))]))
"""


@pytest.mark.yarn
@pytest.mark.parametrize("fixture", ["ha_hdfs", "secure_yarn"])
def test_workers_import_from_their_environment_on_the_nodes_that_hold_a_files_blocks(
    fixture, request, monkeypatch
):
    cluster = request.getfixturevalue(fixture)
    monkeypatch.delenv("HADOOP_CONF_DIR")
    holders = cluster.hosts[-2:]
    cluster.write_file("/events/day=1/part-0", [[host] for host in holders] * 2)
    Path("work.py").write_text(WORK)
    shipped = {"files": ["work.py"], "environment": packed_venv()}
    with Application("scan", on=cluster.conf_dir, policy=PATIENT(), **shipped) as app:
        near = "hdfs:///events/day=*/"
        job = app.add_job("scan", ["python", "work.py"], count=2, near=near, where=max_per_node(1))
        job.join(timeout="2m")
        reports = [json.loads(job.logs(index)) for index in range(2)]
    hosts_of_blocks = {host: [block["hosts"] for block in blocks] for host, blocks in reports}
    assert hosts_of_blocks == {host: [[host]] * 2 for host in holders}


@pytest.mark.yarn
def test_the_command_line_ships_and_reads_hdfs_with_the_configuration_it_names(ha_hdfs, monkeypatch, capsys):
    monkeypatch.delenv("HADOOP_CONF_DIR")
    monkeypatch.setattr("raddle.cli.run.Policy", PATIENT)
    ha_hdfs.write_file("/command/part-0", [ha_hdfs.hosts[1:2]])
    Path("work.py").write_text(WORK)
    options = ["--near", "hdfs:///command", "--file", "work.py", "--environment", packed_venv()]
    assert main(["run", "--on", str(ha_hdfs.conf_dir), "-n", "1", *options, "--", "python", "work.py"]) == 0
    host, [block] = json.loads(capsys.readouterr().out)
    assert (host, block["path"]) == (ha_hdfs.hosts[1], "/command/part-0")
