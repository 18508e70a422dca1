import os
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import pyspark
import pytest

import raddle.spark
from raddle.testing import YarnCluster
from raddle.testing.kdc import USER
from raddle.testing.site_files import REALM
from spark.watching import DYNAMIC, LIGHT, QUICK_JVM, tasks_of

pytestmark = [pytest.mark.spark, pytest.mark.yarn, pytest.mark.kerberos]


def test_tasks_read_hdfs_on_its_nodes_in_a_shipped_environment(tmp_path, monkeypatch):
    venv.create(tmp_path / "venv", symlinks=True)
    [packages] = tmp_path.glob("venv/lib/python*/site-packages")
    (packages / "only_shipped.py").write_text("WORD = 'shipped'")
    (packages / "spark.pth").write_text(str(Path(pyspark.__file__).parents[1]))  # Spares packing 450 MB.
    with tarfile.open(tmp_path / "venv.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "venv", ".")

    with YarnCluster(3, hdfs=True, kerberos=True) as yarn:
        for name, value in yarn.env.items():
            monkeypatch.setenv(name, value)
        url = yarn.write_file("/data/part", [[yarn.hosts[2]]])
        conf = DYNAMIC | {
            "spark.locality.wait": "5min",
            "spark.driver.extraJavaOptions": f"{QUICK_JVM} -Djava.security.krb5.conf={yarn.env['KRB5_CONFIG']}",
        }
        with raddle.spark.session(on="yarn", environment=tmp_path / "venv.tar.gz", conf=conf) as spark:
            spark.sparkContext.setJobGroup("read", "")
            lines = spark.sparkContext.textFile(url, 1)

            read = lines.map(lambda line: (len(line), __import__("only_shipped").WORD)).collect()

            assert read == [(1024, "shipped")]
            [[task]] = tasks_of(spark, "read")
            assert (task["host"], task["taskLocality"]) == (yarn.hosts[2], "NODE_LOCAL")


def test_a_job_logs_in_from_the_keytab_on_its_command_line(secure_yarn, tmp_path):
    url = secure_yarn.write_file("/data/for-keytab", [[secure_yarn.hosts[0]]])
    job = tmp_path / "job.py"
    job.write_text(f"import pyspark\nprint(pyspark.SparkContext().textFile({url!r}, 1).map(len).collect())")
    conf = LIGHT | {
        "spark.driver.extraJavaOptions": f"{QUICK_JVM} -Djava.security.krb5.conf={os.environ['KRB5_CONFIG']}",
        "spark.ui.enabled": False,
    }
    command = [sys.executable, "-m", "raddle", "spark-submit", "--master", "yarn", "--num-executors", "1"]
    command += ["--keytab", secure_yarn.keytab(), "--principal", f"{USER}@{REALM}"]
    command += [f"--conf={name}={value}" for name, value in conf.items()]
    no_ticket = os.environ | {"KRB5CCNAME": f"FILE:{tmp_path}/none"}

    done = subprocess.run([*command, job], env=no_ticket, capture_output=True, text=True, timeout=900)

    assert (done.returncode, done.stdout) == (0, "[1024]\n"), done.stderr
