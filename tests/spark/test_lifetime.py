"""How sessions start and end. Each test has its own."""

import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection

import psutil
import pytest
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

import raddle.spark
import raddle.yarn
from spark.watching import (
    DYNAMIC,
    LIGHT,
    end_of,
    fetch,
    jvms_among,
    let_ui_catch_up,
    processes_of,
    side_by_side,
    still_running,
    until,
)

pytestmark = pytest.mark.spark


def record_of(yarn, spark):
    [record] = [record for record in yarn.applications(ended=True) if record.id == spark.application.id]
    return record


@pytest.mark.yarn
def test_nothing_is_left_after_stop(yarn):
    environment = dict(os.environ)
    with raddle.spark.session(on=yarn.conf_dir, workers=1, conf=LIGHT) as spark:
        assert spark.sparkContext.parallelize(range(4), 1).sum() == 6
        processes = processes_of(spark)
        assert len(jvms_among(processes)) == 2

        spark.stop()

        assert not processes[0].is_running()
    assert record_of(yarn, spark).final_status == "SUCCEEDED"
    until(lambda: not still_running(processes))
    until(lambda: spark.application.id not in [container.application for container in yarn.containers()])
    assert "raddle-spark" not in [thread.name for thread in threading.enumerate()]
    assert SparkSession.getActiveSession() is None
    assert os.environ.keys() - environment.keys() <= {"SPARK_AUTH_SOCKET_TIMEOUT", "SPARK_BUFFER_SIZE"}


@pytest.mark.yarn
def test_jobs_fail_with_the_reason_once_yarn_has_killed_the_application_and_it_outlives_the_jvm(yarn):
    def count_and_stop(context):
        try:
            context.parallelize([0], 1).count()
        except Py4JJavaError as error:
            raise RuntimeError("the script's own") from error
        finally:
            context.stop()

    with raddle.spark.session(on=yarn.conf_dir, conf=DYNAMIC) as spark:
        [driver] = processes_of(spark)
        raddle.yarn.kill(spark.application.id, yarn.conf_dir)
        with pytest.raises(RuntimeError, match="the script's own") as raised:
            count_and_stop(spark.sparkContext)

        assert not driver.is_running()
        assert "Killed with raddle" in str(raised.value.__cause__)


@pytest.mark.yarn
def test_a_ui_that_others_could_reach_is_behind_yarns_proxy(yarn):
    # By its name, this machine counts as any other.
    with raddle.spark.session(on=yarn.conf_dir, conf=DYNAMIC | {"spark.driver.host": "localhost"}) as spark:
        application, ui = spark.application.id, spark.sparkContext.uiWebUrl
        until(lambda: raddle.yarn.status(application, yarn.conf_dir).tracking_url == ui)
        let_ui_catch_up(spark)

        assert f'href="/proxy/{application}/stages/"' in fetch(f"{yarn.web_url}/proxy/{application}/jobs/")
        with closing(HTTPConnection(ui.removeprefix("http://"), source_address=("127.0.0.9", 0))) as direct:
            direct.request("GET", "/jobs/")
            sent_to = direct.getresponse().getheader("Location")
        assert sent_to == f"{yarn.web_url}/proxy/redirect/{application}/jobs/"


@pytest.mark.parametrize("backend", ["local", pytest.param("yarn", marks=pytest.mark.yarn)])
def test_executors_that_go_cost_no_result_and_do_not_sit_out_their_grace(backend, request, tmp_path_factory):
    maps, begun = tmp_path_factory.mktemp("maps"), tmp_path_factory.mktemp("begun")

    def wait_for_go(task):
        (begun / os.environ["RADDLE_WORKER"]).touch()
        while not (begun / "go").exists():
            time.sleep(0.05)
        return task

    with raddle.spark.session(
        on="local" if backend == "local" else request.getfixturevalue("yarn").conf_dir,
        where=raddle.max_per_node(1),
        conf=LIGHT,
        policy=raddle.Policy(grace="1h"),  # Longer than a test may take.
    ) as spark:
        shuffled = side_by_side(spark, maps, 2).partitionBy(1)
        ran_on, noticed = shuffled.collectAsMap(), spark.executors.workers()[0]
        spark.application.notice(noticed.host, "59s")
        end_of(spark, noticed)
        assert (shuffled.collectAsMap(), len(list(maps.iterdir()))) == (ran_on, 2)

        with ThreadPoolExecutor() as pool:
            job = pool.submit(spark.sparkContext.parallelize([0, 1], 2).map(wait_for_go).collect)
            try:
                until(lambda: len(list(begun.iterdir())) == 2)
                spark.executors.scale(1)
                until(lambda: len(spark.executors.ended()) == 2)
            finally:
                (begun / "go").touch()
            assert job.result() == [0, 1]
        assert shuffled.collectAsMap().keys() == ran_on.keys()
        assert spark.executors.status().failures == 0
        processes = processes_of(spark)
    until(lambda: not still_running(processes))


def with_room_for(count):
    """Five nodes that could each hold an executor, of which only `count` are not full."""
    size = raddle.Resources(cores=1, memory="1g")
    nodes = [raddle.Node(f"n{n}.example", resources=size) for n in range(5)]
    return raddle.Local(raddle.Cluster(nodes[:count] + [replace(node, used=size) for node in nodes[count:]]))


def test_a_session_starts_once_four_of_five_workers_are_ready(caplog):
    with raddle.spark.session(on=with_room_for(4), workers=5, conf=LIGHT) as spark:
        status = spark.executors.status()
        assert (status.ready, status.pending) == (4, 1)
    assert "Spark starts with" not in caplog.text


def test_a_session_starts_after_the_longest_wait_and_says_who_is_missing(caplog):
    conf = LIGHT | {"spark.scheduler.maxRegisteredResourcesWaitingTime": "10ms"}
    with raddle.spark.session(on=with_room_for(0), workers=5, conf=conf) as spark:
        assert spark.executors.status().pending == 5
    assert re.search("Spark starts with .*0 of 5 workers fit: of 5 nodes", caplog.text)


def test_executors_that_cannot_start_fail_the_session_with_their_own_words():
    children = set(psutil.Process().children())
    with pytest.raises(raddle.GroupFailedError, match="JAR manifest missing : no-such"):
        raddle.spark.session(
            workers=1, conf=LIGHT | {"spark.executor.extraJavaOptions": "-javaagent:no-such.jar"}
        )
    assert not still_running(set(psutil.Process().children()) - children)


def test_the_executors_are_released_if_the_drivers_jvm_dies():
    with raddle.spark.session(conf=DYNAMIC) as spark:
        driver = spark.sparkContext._gateway.proc
        driver.kill()
        driver.wait()
        until(lambda: spark.application.closed)
    assert SparkSession.getActiveSession() is None
