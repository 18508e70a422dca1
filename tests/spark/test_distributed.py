"""A job's files, from its settings to an executor's folder."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest

import venvs
from raddle import InputError
from raddle.cli import main
from raddle.spark import launcher
from raddle.spark.conf import Conf
from raddle.spark.distributed import Distribution, items_of


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PWD", str(tmp_path))
    venvs.write(tmp_path, dict.fromkeys(["a.txt", "b c.txt", "other/a.txt", "x.jar", "m.py"], "text"))


def distribution(values, *, can_ship=True):
    return Distribution.of(items_of(Conf(values)), from_here=can_ship, from_hdfs=True)


def test_files_are_shipped_under_their_aliases_and_spark_keeps_what_it_must_fetch(tmp_path):
    values = {
        "spark.files": "*.txt,hdfs:///d/far.txt,s3a://bucket/key",
        "spark.yarn.dist.files": f"a.txt,file://{tmp_path}/other/a.txt#second",
        "spark.yarn.dist.jars": "x.jar",
        "spark.archives": "hdfs:///d/env.tgz#env",
        "spark.speculation": "true",
    }
    shipped = distribution(values)
    assert list(shipped.kinds) == ["a.txt", "b c.txt", "far.txt", "second", "env", "x.jar"]
    assert shipped.files[".spark-second"] == str(tmp_path / "other/a.txt")
    (copies := tmp_path / "copies").mkdir()
    assert shipped.for_spark(values, copies) == {
        "spark.files": "hdfs:///d/far.txt,s3a://bucket/key",
        "spark.jars": (copies / "x.jar").as_uri(),
        "spark.speculation": "true",
    }
    Path("x.jar").write_text("rebuilt while the job runs")
    assert (copies / "x.jar").read_text() == "text"


def test_without_hdfs_spark_serves_them_and_that_is_said(tmp_path, caplog):
    values = {"spark.yarn.dist.pyFiles": "m.py"}
    assert distribution(values, can_ship=False).for_spark(values, tmp_path) == {
        "spark.submit.pyFiles": (tmp_path / "m.py").as_uri()
    }
    assert "m.py only after Java has started" in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("absent.txt", "spark.files names absent.txt, and there is no such file"),
        ("a.txt,other/a.txt", "would both be named a.txt"),
        ("a.txt#in/folder", "must be a plain name"),
        ("*.txt#one", "matches 2 files"),
        ("s3a://bucket/key#alias", "cannot be given the name alias"),
    ],
)
def test_a_file_that_cannot_be_placed_is_refused(files, message):
    with pytest.raises(InputError, match=message):
        distribution({"spark.files": files})


def test_an_alias_that_is_taken_moves_the_executor_to_a_folder_of_its_own(tmp_path):
    (tmp_path / "environment").mkdir()
    with zipfile.ZipFile(".spark-environment", "w") as archive:
        archive.writestr("bin/tool", "")
    shutil.copy("m.py", ".spark-n.py")

    modules = launcher.place({"environment": "archive", "n.py": "python"}, tmp_path)

    assert Path.cwd().parent == tmp_path
    assert os.access("environment/bin/tool", os.X_OK)
    assert Path(*modules, "n.py").read_text() == "text"


def test_paths_are_expanded_as_by_yarn_and_java_options_keep_their_dollars(monkeypatch, tmp_path):
    monkeypatch.setenv("HADOOP_HOME", "/h")
    monkeypatch.setenv("LOG_DIRS", f"/unused,{tmp_path}")
    Path("stderr").touch()
    assert launcher.search_path("$HADOOP_HOME/a<CPS>${HADOOP_HOME}/*:{{PWD}}") == f"/h/a:/h/*:{tmp_path}"
    assert launcher.expanded("<LOG_DIR>/$HADOOP_HOME{{HADOOP_HOME}}") == f"{tmp_path}/$HADOOP_HOME/h"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--master yarn", "name the job"),
        ("--class Main x.jar", "does not support '--class'"),
        ("x.jar", "runs Python jobs"),
        ("absent.py", "there is no job absent.py"),
        ("--files absent.txt m.py", "no such file"),
        ("--keytab etl.keytab m.py", "needs --principal"),
        ("--keytab absent.keytab --principal etl m.py", "absent.keytab, and there is no such file"),
        (
            "--master yarn --deploy-mode cluster --environment venv:///x "
            f"-c spark.yarn.applicationType={'x' * 21} m.py",
            "1 to 20 ASCII",
        ),
        ("--deploy-mode remote m.py", "must be client or cluster"),
        ("--deploy-mode cluster m.py", "needs --master yarn"),
    ],
)
def test_a_bad_command_line_starts_nothing(words, message, capsys):
    assert main(["spark-submit", *words.split()]) == 2
    assert message in capsys.readouterr().err
