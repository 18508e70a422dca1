import json
import operator
from contextlib import suppress

import psutil
import pytest
from py4j.protocol import Py4JJavaError

import raddle.spark
import raddle.yarn
from container_files import container_files
from raddle.events import NodeDrainStep
from spark.watching import (
    DYNAMIC,
    api,
    end_of,
    fetch,
    located,
    processes_of,
    ready_hosts,
    release_all,
    side_by_side,
    tasks_of,
    until,
)

pytestmark = [pytest.mark.spark, pytest.mark.yarn]

PASSWORD = "a-password-in-the-settings"


@pytest.fixture(scope="module")
def spark(yarn):
    with raddle.spark.session(
        "on yarn",
        on=yarn.conf_dir,
        where=raddle.attribute("os", "rhel9") & raddle.max_per_node(1),
        near=[[yarn.hosts[3]]] * 8 + [[yarn.hosts[0]]] * 4,  # Most of it on the node that is ruled out.
        conf=DYNAMIC
        | {
            "spark.dynamicAllocation.maxExecutors": 2,
            "spark.dynamicAllocation.executorIdleTimeout": "1h",
            "spark.locality.wait": "5min",
            "spark.locality.wait.rack": "0s",
            "spark.yarn.tags": "nightly",
            "spark.hadoop.fs.s3a.secret.key": PASSWORD,
            "spark.executorEnv.DATABASE_PASSWORD": PASSWORD,
        },
    ) as session:
        yield session


def test_a_shuffle_runs_where_the_constraint_allows_and_its_data_is(spark, yarn):
    release_all(spark)
    _, first, second, ruled_out = yarn.hosts
    numbers = located(spark, [[ruled_out, first]] * 4 + [[ruled_out, second]] * 4).map(int)
    spark.sparkContext.setJobGroup("located", "")

    sums = numbers.map(lambda n: (n % 2, n)).reduceByKey(operator.add, 1).collectAsMap()

    assert sums == {0: 12, 1: 16}
    assert ready_hosts(spark.executors, 2) == [first, second]
    maps = sorted(tasks_of(spark, "located")[0], key=operator.itemgetter("index"))
    assert [task["host"] for task in maps] == [first] * 4 + [second] * 4
    assert {task["taskLocality"] for task in maps} == {"NODE_LOCAL"}


def test_a_task_in_the_rack_of_its_data_counts_as_rack_local(spark, yarn):
    release_all(spark)
    _, in_its_rack, _, ruled_out = yarn.hosts
    spark.sparkContext.setJobGroup("rack", "")

    located(spark, [[ruled_out]]).collect()

    [[task]] = tasks_of(spark, "rack")
    assert (task["host"], task["taskLocality"]) == (in_its_rack, "RACK_LOCAL")
    assert spark.sparkContext.master == spark.conf.get("spark.master") == spark.sparkContext.master.strip()


def test_no_map_task_runs_again_after_a_drain_between_stages(spark, yarn, tmp_path):
    release_all(spark)
    spark.sparkContext.setJobGroup("drained", "")
    shuffled = side_by_side(spark, tmp_path, 2).partitionBy(1)
    ran_on = shuffled.collectAsMap()
    # Both would be on the first node, where the data is, but for the cap.
    assert set(ran_on.values()) in ({yarn.hosts[0], other} for other in yarn.hosts[1:3])
    [leaving] = [worker for worker in spark.executors.workers() if worker.host == yarn.hosts[0]]

    yarn.drain(leaving.host)
    try:
        assert end_of(spark, leaving).cause == "decommissioned"
        until(lambda: leaving.container not in [container.id for container in yarn.containers()])
        assert shuffled.collectAsMap() == ran_on
    finally:
        yarn.recommission(leaving.host)

    assert len(list(tmp_path.iterdir())) == 2
    assert spark.executors.status().failures == 0
    assert any(step.phase == "in_service" for step in spark.application.events(NodeDrainStep, timeout="4m"))


def can_connect(spark, url, settings):
    jvm = spark.sparkContext._jvm
    package = jvm.org.apache.spark
    conf = package.SparkConf(False)
    for name, value in settings.items():
        conf.set(name, value)
    no_file = getattr(package.SecurityManager, "$lessinit$greater$default$3")()
    security = package.SecurityManager(conf, jvm.scala.Option.empty(), no_file)
    client = package.rpc.RpcEnv.create("client", "127.0.0.1", 0, conf, security, True)
    try:
        client.setupEndpointRefByURI(url)
    except Py4JJavaError:
        return False
    finally:
        client.shutdown()
    return True


@pytest.mark.parametrize("server", ["driver", "master"])
def test_a_client_without_the_secret_is_refused(spark, server):
    get = spark.sparkContext.getConf().get
    url = {
        "driver": f"spark://CoarseGrainedScheduler@{get('spark.driver.host')}:{get('spark.driver.port')}",
        "master": get("spark.master").replace("//", "//Master@"),
    }[server]

    def knowing(secret):
        return {"spark.authenticate": "true", "spark.authenticate.secret": secret}

    assert can_connect(spark, url, knowing(get("spark.authenticate.secret")))
    assert not can_connect(spark, url, knowing("another"))
    assert not can_connect(spark, url, {})


def test_secrets_are_in_no_command_line_launch_script_or_log(spark, yarn):
    spark.sparkContext.setJobGroup("secrets", "")
    read = spark.sparkContext.parallelize([0], 1).map(lambda _: __import__("os").environ["DATABASE_PASSWORD"])
    assert read.collect() == [PASSWORD]

    commands = []
    for process in processes_of(spark):
        with suppress(psutil.NoSuchProcess):
            commands += [" ".join(each.cmdline()) for each in (process, *process.parents())]
    names = "launch_container.sh", "default_container_executor*.sh", "directory.info", "stdout", "stderr"
    files = []
    for name in names:
        for path in container_files(yarn, spark.application.id, name):
            with suppress(FileNotFoundError):
                files.append(path.read_text())
    assert any("CoarseGrainedExecutorBackend" in command for command in commands)
    assert any("SparkSubmit" in command for command in commands)
    assert any("export CONTAINER_ID" in text for text in files)
    assert any("Successfully registered with driver" in text for text in files)

    everything = "\n".join(
        [*commands, *files, yarn.log_file.read_text(), json.dumps(api(spark, "environment"))]
    )
    assert spark.sparkContext.getConf().get("spark.authenticate.secret") not in everything
    assert PASSWORD not in everything


def test_yarns_page_leads_to_the_ui_and_the_ui_to_the_logs(spark, yarn):
    assert spark.sparkContext.applicationId == spark.application.id
    page = f"{yarn.web_url}/cluster/app/{spark.application.id}"
    link = spark.sparkContext.uiWebUrl

    until(lambda: f'href="{link}"' in fetch(page))
    assert "on yarn - Spark Jobs" in fetch(link)

    spark.sparkContext.setJobGroup("logged", "")
    spark.sparkContext.parallelize([0], 1).collect()
    [logs, *_] = until(lambda: [e["executorLogs"] for e in api(spark, "executors") if e["executorLogs"]])
    assert "Executor" in fetch(logs["stderr"])


def test_yarn_lists_it_as_sparks_and_raddle_still_finds_it(spark, yarn):
    report = json.loads(fetch(f"{yarn.web_url}/ws/v1/cluster/apps/{spark.application.id}"))["app"]
    assert (report["name"], report["applicationType"]) == ("on yarn", "SPARK")
    [found] = [each for each in raddle.yarn.applications(yarn.conf_dir) if each.id == spark.application.id]
    assert found.tags == ("nightly", "raddle")
