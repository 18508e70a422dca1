"""Unchanged jobs through ``raddle spark-submit``, on a real cluster.

One command line runs under Spark's own ``--master yarn`` too, and a sample of Spark's examples runs. With
``RADDLE_ALL_SPARK_JOBS=1``, eight command lines and all the examples do.
"""

import http.client
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import hdfs_native
import pyspark
import pytest

import venvs
from raddle.hadoop.locator import configuration_of
from raddle.testing import YarnCluster
from spark import examples
from spark.watching import LIGHT, QUICK_JVM, fetch, until

pytestmark = [pytest.mark.spark, pytest.mark.yarn]

HOME = Path(pyspark.__file__).parent
JOB = Path(__file__).with_name("reporting_job.py")
RADDLE = [sys.executable, "-m", "raddle", "spark-submit"]
STOCK = [str(HOME / "bin/spark-submit"), "--conf", f"spark.yarn.jars=local:{HOME}/jars/*"]
ALL_JOBS = bool(os.environ.get("RADDLE_ALL_SPARK_JOBS"))
LOG4J = """\
rootLogger.level = info
rootLogger.appenderRef.own.ref = own
appender.own.type = File
appender.own.name = own
appender.own.fileName = ${sys:spark.yarn.app.container.log.dir}/own.log
"""


@pytest.fixture(scope="module")
def cluster(hadoop_classpath):
    """Its nodes pass no PATH on to containers."""
    settings = {"yarn.nodemanager.env-whitelist": "JAVA_HOME,HADOOP_CONF_DIR,LANG"}
    with YarnCluster(2, hdfs=True, queues={"default": 50, "nightly": 50}, settings=settings) as running:
        hdfs = hdfs_native.Client(configuration_of(running.conf_dir).get("fs.defaultFS"))
        for name, text in ("remote.txt", "far"), ("remote.py", "VALUE = 'hdfs'"):
            with hdfs.create(f"/{name}") as file:
                file.write(text.encode())
        yield running


@pytest.fixture
def run(cluster, tmp_path):
    """Run a command line in a folder that holds a job's files and the site's settings."""
    java = Path(shutil.which("java")).resolve().parents[1]
    site = LIGHT | {
        "spark.master": "yarn",
        "spark.executor.instances": 1,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.executorEnv.JAVA_HOME": java,
        "spark.network.timeout": "20min",
    }
    files = {
        "conf/spark-defaults.conf": "".join(f"{name} {value}\n" for name, value in site.items()),
        "conf/spark-env.sh": f"HADOOP_CONF_DIR={cluster.conf_dir}\n",
        "data.txt": "near",
        "single.py": "VALUE = 'py'",
        "packed/inner.txt": "inside",
        "logging.txt": LOG4J,
        "events/.keep": "",
    }
    venvs.write(tmp_path, files)
    shutil.make_archive(tmp_path / "packed", "gztar", tmp_path / "packed")
    for name in "lib.zip", "lib.jar":
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("zipped.py", "VALUE = 'zip'")
    env = os.environ | {"SPARK_CONF_DIR": str(tmp_path / "conf"), "SPARK_LOCAL_IP": "127.0.0.1"}
    env |= {"PYSPARK_PYTHON": sys.executable, "JAVA_HOME": str(java)}

    def run(program, options, *arguments, script=JOB):
        command = [*program, *shlex.split(options), str(script), *map(str, arguments)]
        return subprocess.run(
            command,
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            timeout=3600 if ALL_JOBS else 900,
        )

    return run


def ended(cluster, application_id):
    def report():
        found = json.loads(fetch(f"{cluster.web_url}/ws/v1/cluster/apps/{application_id}"))["app"]
        return found["state"] == "FINISHED" and found

    return until(report)


def link_of(cluster, report):
    """Where YARN's link leads, without going there."""
    if "/proxy/" not in report["trackingUrl"]:
        return report["trackingUrl"]
    with closing(http.client.HTTPConnection(urlsplit(cluster.web_url).netloc, timeout=120)) as connection:
        connection.request("GET", urlsplit(report["trackingUrl"]).path)
        return connection.getresponse().getheader("Location")


EVERYTHING = (
    "--queue nightly --files data.txt#alias.txt,hdfs:///remote.txt,logging.txt#log4j2.properties "
    "--py-files lib.zip,single.py,hdfs:///remote.py --jars lib.jar --archives packed.tar.gz#environment "
    "--conf spark.executorEnv.MODE=full --conf spark.own.setting=mine "
    "--conf spark.yarn.historyServer.address=127.0.0.1:18080"
)
READS = "read=alias.txt", "read=remote.txt", "read=environment/inner.txt"
IMPORTS = "import=zipped", "import=single", "import=remote"


def check_everything(done, seen, report, cluster):
    assert re.findall(r"Submitted application (\S+)", done.stderr) == [report["id"]]
    assert (report["queue"].removeprefix("root."), report["applicationType"]) == ("nightly", "SPARK")
    assert link_of(cluster, report).rstrip("/") == f"http://127.0.0.1:18080/history/{seen['id']}"
    assert seen["sums"] == [[0, 8], [1, 9]]
    assert seen["driver"][:3] == [["zip", "py", "hdfs"], "mine", JOB.name]
    assert seen["executor"]["modules"] == ["zip", "py", "hdfs"]
    assert list(seen["executor"]["files"].values()) == [[text] * 2 for text in ("near", "far", "inside")]
    assert seen["executor"]["variables"].items() >= {"MODE": "full", "FROM_SOURCE": "yes"}.items()
    assert "own.log" in seen["logs"]  # So the logging settings were on the class path when Java started.


def test_in_client_mode_files_are_in_place_before_java_and_yarn_links_to_the_history(run, cluster, tmp_path):
    options = (
        f"{EVERYTHING} --where 'hosts({cluster.hosts[1]})' --near hdfs:///remote.txt "
        f"--conf 'spark.executor.extraJavaOptions={QUICK_JVM} -Xlog:gc:file=<LOG_DIR>/gc.log' "
        f"--conf spark.eventLog.enabled=true --conf spark.eventLog.dir=file://{tmp_path}/events "
        "--conf spark.eventLog.compress=false --conf spark.eventLog.rolling.enabled=false "
        "--conf spark.yarn.populateHadoopClasspath=true --conf spark.yarn.priority=3 "
        "--conf spark.hadoop.net.topology.node.switch.mapping.impl=no.such.Mapping"
    )
    done = run(RADDLE, options, tmp_path / "seen", *READS, *IMPORTS)

    assert done.returncode == 0, done.stderr
    seen = json.loads((tmp_path / "seen").read_text())
    report = ended(cluster, re.search(r"application_[0-9_]+", done.stderr)[0])
    check_everything(done, seen, report, cluster)
    assert report["finalStatus"] == "SUCCEEDED"
    assert "gc.log" in seen["logs"]
    assert "spark.yarn.priority (not supported)" in done.stderr
    assert re.search(r"Spark knows no racks.*no\.such\.Mapping", done.stderr)
    events = map(json.loads, (tmp_path / "events" / seen["id"]).read_text().splitlines())
    [executor] = [each["Executor Info"] for each in events if each["Event"] == "SparkListenerExecutorAdded"]
    assert executor["Host"] == cluster.hosts[1]
    page = "{HTTP_SCHEME}{NM_HTTP_ADDRESS}/node/containerlogs/{CONTAINER_ID}/{USER}/stderr?start=-4096"
    assert page.format_map(executor["Attributes"]) == executor["Log Urls"]["stderr"]


def test_in_cluster_mode_the_driver_has_the_files_and_its_failure_is_the_commands(run, cluster, tmp_path):
    options = (
        f"{EVERYTHING} --deploy-mode cluster --environment python://{sys.executable} "
        "--conf spark.yarn.appMasterEnv.DRIVER_MODE=inside --conf spark.yarn.appMasterEnv.SPARK_LOCAL_IP=127.0.0.1 "
        f"--conf spark.yarn.appMasterEnv.JAVA_HOME={Path(shutil.which('java')).resolve().parents[1]}"
    )
    done = run(RADDLE, options, tmp_path / "seen", *READS, *IMPORTS, "fail")

    assert "The driver raised ValueError" in done.stderr, done.stderr
    assert done.returncode == 1
    seen = json.loads((tmp_path / "seen").read_text())
    report = ended(cluster, re.search(r"application_[0-9_]+", done.stderr)[0])
    check_everything(done, seen, report, cluster)
    assert (report["finalStatus"], seen["driver"][3]) == ("FAILED", "inside")


def test_a_job_that_makes_its_own_context_can_stop_it_and_print_an_error_afterwards(run, tmp_path):
    script = """\
import pyspark
from pyspark.sql import SparkSession
try:
    pyspark.SparkContext("local", conf=pyspark.SparkConf().set("spark.extraListeners", "no.such.Listener"))
except Exception as error:
    print("listeners" if "SparkListener" in str(error) else error)
conf = pyspark.SparkConf().set("spark.dynamicAllocation.enabled", "true").set("spark.executor.instances", "0")
context = pyspark.SparkContext("local", "own", conf=conf.set("hive.own", "kept"))
print(context.appName, context.getConf().get("hive.own"), open(pyspark.SparkFiles.get("alias.txt")).read())
SparkSession(context).stop()
raise SystemExit(3)
"""
    (tmp_path / "own.py").write_text(script)
    done = run(RADDLE, "--files data.txt#alias.txt", script="own.py")
    assert (done.returncode, done.stdout.splitlines()) == (3, ["listeners", "own kept near"]), done.stderr


COMMAND_LINES = {
    "sizes": ("--queue nightly --name etl --num-executors 2 --executor-cores 2 --executor-memory 640m", ""),
    "files": ("--files data.txt#alias.txt,hdfs:///remote.txt", "read=alias.txt read=remote.txt"),
    "modules": ("--py-files lib.zip,single.py", "import=zipped import=single"),
    "archives": ("--archives packed.tar.gz#environment --jars lib.jar", "read=environment/inner.txt"),
    "variables": ("--conf spark.executorEnv.MODE=full -c spark.own.setting=mine", "python stop"),
    "overhead": (
        "--conf spark.yarn.dist.files=data.txt --conf spark.executor.memoryOverhead=1g",
        "read=data.txt",
    ),
    "dynamic": (
        "--conf spark.dynamicAllocation.enabled=true --conf spark.dynamicAllocation.maxExecutors=1",
        "",
    ),
    "cluster": ("--deploy-mode cluster --files data.txt --py-files lib.zip", "read=data.txt import=zipped"),
}


@pytest.mark.parametrize("case", COMMAND_LINES if ALL_JOBS else ["sizes"])
def test_a_command_line_does_what_it_does_under_stock_spark(run, cluster, tmp_path, case):
    options, words = COMMAND_LINES[case]
    master = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1", "PATH": os.environ["PATH"]}
    master["JAVA_HOME"] = Path(shutil.which("java")).resolve().parents[1]
    options += "".join(f" --conf 'spark.yarn.appMasterEnv.{name}={value}'" for name, value in master.items())
    options += f" --conf 'spark.yarn.am.extraJavaOptions={QUICK_JVM}' --conf spark.ui.enabled=false"

    def outcome(program):
        done = run(program, options, tmp_path / "seen", *words.split())
        assert done.returncode == 0, done.stderr
        seen = json.loads((tmp_path / "seen").read_text())
        del seen["id"], seen["logs"]
        early_setting = seen["driver"].pop(1)  # Stock Spark's SparkConf is empty until there is a context.
        assert early_setting == ("mine" if "own.setting" in options and program != STOCK else None)
        latest = max(each.id for each in cluster.applications(ended=True))
        report = ended(cluster, latest)
        return seen | {name: report[name] for name in ("queue", "name", "applicationType", "finalStatus")}

    own = ["--environment", f"python://{sys.executable}"] if "cluster" in options.split() else []
    assert outcome([*RADDLE, *own]) == outcome(STOCK)


# The examples take their relative paths to be on this machine. ALS's long lineage overflows Java's usual stack.
# With no parallelism set, each round of the transitive closure doubles its partitions.
FOR_EXAMPLES = (
    "--conf spark.hadoop.fs.defaultFS=file:/// --conf spark.ui.enabled=false --conf spark.default.parallelism=2"
    f" --conf 'spark.driver.extraJavaOptions={QUICK_JVM} -Xss16m'"
    f" --conf 'spark.executor.extraJavaOptions={QUICK_JVM} -Xss16m'"
)


@pytest.mark.timeout(3600 if ALL_JOBS else 600)
def test_sparks_own_examples_pass(run, tmp_path):
    examples.write_inputs(tmp_path)
    sample = ["pi.py", "wordcount.py", "ml/tokenizer_example.py", "mllib/kmeans.py"]
    names = examples.sharing_a_session() if ALL_JOBS else sample
    done = run(
        RADDLE, FOR_EXAMPLES, *map(examples.command_line, names), script=JOB.with_name("examples_job.py")
    )
    assert done.returncode == 0, done.stderr
    verdicts = (tmp_path / "verdicts.txt").read_text()
    assert verdicts == "".join(f"passed {name}\n" for name in names), verdicts
    assert "china: 20" in done.stdout

    for name in examples.ALONE if ALL_JOBS else ():
        done = run(RADDLE, FOR_EXAMPLES, script=examples.FOLDER / name)
        assert done.returncode == 0, done.stderr
