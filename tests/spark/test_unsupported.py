"""Each setting takes effect, or is refused or warned of by name, before anything starts."""

import re
from pathlib import Path

import pytest

import raddle.spark
from raddle import Federation, InputError, Local
from raddle.spark import cluster_mode, startup
from raddle.spark.job import Job

NO_EFFECT = {
    "spark.yarn.priority": "5",
    "spark.yarn.am.memory": "1g",
    "spark.yarn.appMasterEnv.MODE": "full",
    "spark.yarn.not.invented.yet": "1",
    "spark.Yarn.jars": "hdfs:///spark/*",
    "spark.kerberos.keytab": "etl.keytab",
    "spark.kerberos.access.hadoopFileSystems": "hdfs://other,s3a://bucket",
    "spark.security.credentials.hive.enabled": "true",
    "spark.security.credentials.hadoopfs.enabled": "false",
    "spark.raddle.where": "os=rhel9",
    "spark.kubernetes.container.image": "etl",
    "spark.standalone.executorRemoveDelayOnDisconnection": "1s",
    "spark.cores.max": "8",
    "spark.remote": "sc://localhost",
    "spark.submit.deployMode": "cluster",
    "spark.authenticate": "false",
    "spark.shuffle.push.enabled": "true",
    "spark.streaming.dynamicAllocation.enabled": "true",
    "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.5",
    "spark.driver.host": "edge.example",
    "spark.master": "local[4]",
}
DOCKER = {
    "spark.executorEnv.YARN_CONTAINER_RUNTIME_TYPE": "docker",
    "spark.executorEnv.YARN_CONTAINER_RUNTIME_DOCKER_IMAGE": "etl",
}


class SubmittedError(Exception):
    pass


@pytest.fixture
def submit(monkeypatch, tmp_path):
    """Take a session as far as its application, and give the arguments of that."""

    def stop(_, on, **options):
        raise SubmittedError(options | {"on": on})

    def run(site=None, **arguments):
        lines = (f"{name} {value}\n" for name, value in (site or {}).items())
        (tmp_path / "spark-defaults.conf").write_text("".join(lines))
        with pytest.raises(SubmittedError) as raised:
            raddle.spark.session("etl", **arguments)
        return raised.value.args[0]

    monkeypatch.setattr(startup, "Application", stop)
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    return run


@pytest.mark.parametrize(
    ("site", "arguments", "on"),
    [
        ({}, {}, "local"),
        ({"spark.master": "yarn"}, {}, "yarn"),
        ({}, {"conf": {"spark.master": "yarn"}}, "yarn"),
        ({"spark.master": "yarn"}, {"conf": {"spark.master": "local[*]"}}, "local"),
        ({"spark.master": "yarn"}, {"on": "local"}, "local"),
        ({"spark.master": "spark://head.example:7077"}, {"on": "yarn"}, "yarn"),
    ],
)
def test_the_master_chooses_the_cluster_unless_on_does(submit, caplog, site, arguments, on):
    assert submit(site, **arguments)["on"] == on
    assert not caplog.text


def test_another_cluster_manager_does_not_become_this_machine(submit):
    with pytest.raises(InputError, match=r"spark\.master is 'k8s://head\.example'.*pass on="):
        submit({"spark.master": "k8s://head.example"})


def test_further_file_systems_reach_the_application(submit, caplog):
    site = {"spark.kerberos.access.hadoopFileSystems": "hdfs://a, s3a://b, viewfs://c"}
    assert submit(site)["file_systems"] == ("hdfs://a", "viewfs://c")
    assert "tokens only for HDFS" in caplog.text
    assert submit(conf={"spark.yarn.access.hadoopFileSystems": "hdfs://d"})["file_systems"] == ("hdfs://d",)


def test_a_kernels_options_reach_the_application(submit, monkeypatch):
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", "--master yarn --queue nightly pyspark-shell")
    submitted = submit({"spark.yarn.queue": "default"})
    assert (submitted["on"], submitted["queue"]) == ("yarn", "nightly")


@pytest.mark.parametrize("name", NO_EFFECT)
def test_a_users_setting_with_no_effect_is_refused(submit, name):
    with pytest.raises(InputError, match=f"no effect.*{re.escape(name)}"):
        submit(conf={name: NO_EFFECT[name]})


def test_a_sites_settings_with_no_effect_are_warned_of_without_their_values(submit, caplog):
    submit(NO_EFFECT)
    assert [name for name in NO_EFFECT if caplog.text.count(f" {name} (") != 1] == []
    assert "etl.keytab" not in caplog.text


def test_an_empty_value_switches_a_sites_setting_off(submit, caplog):
    submit(NO_EFFECT, conf=dict.fromkeys(NO_EFFECT, ""))
    assert not caplog.text


def test_settings_that_take_effect_or_are_so_anyway_pass(submit, caplog):
    conf = {
        "spark.yarn.queue": "etl",
        "spark.yarn.dist.jars": "local:/opt/a.jar",
        "spark.yarn.executor.memoryOverheadFactor": 0.2,
        "spark.yarn.executor.resource.ssd.amount": 1,
        "spark.executor.maxNumFailures": 4,
        "spark.yarn.max.executor.failures": 5,
        "spark.security.credentials.hive.enabled": False,
        "spark.submit.deployMode": "client",
        "spark.speculation": True,
        "spark.hadoop.yarn.timeline-service.enabled": False,
    }
    assert submit(conf=conf, on="yarn")["queue"] == "etl"
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("spark.yarn.queu", r"did you mean spark\.yarn\.queue\?"),
        ("spark.executorenv.MODE", r"write spark\.executorEnv\.MODE"),
    ],
)
def test_a_misspelt_setting_is_refused_with_the_name_meant(submit, name, message):
    with pytest.raises(InputError, match=message):
        submit(conf={name: "x"})


def documented():
    """Each setting in the manual's table of those for YARN, with what it says of it."""
    page = (Path(__file__).parents[2] / "docs/spark-settings.md").read_text()
    table = page.partition("## Settings for YARN")[2].partition("\n#")[0]
    rows = re.findall(r"^\| (`.*?) \| (Works|Cluster mode|No effect) \|", table, re.MULTILINE)
    return {f"spark.yarn.{name}": verdict for names, verdict in rows for name in re.findall("`(.*?)`", names)}


def test_each_setting_for_yarn_does_what_the_manual_says(submit, monkeypatch, caplog, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1").touch()
    monkeypatch.setattr(cluster_mode, "submit", lambda *_, **__: "id")
    verdicts = documented()
    switches = "enabled", "populateHadoopClasspath", "waitAppCompletion"
    values = {name: "true" if name.endswith(switches) else "1" for name in verdicts}
    values["spark.yarn.dist.archives"] = "1#unpacked"
    values["spark.yarn.access.hadoopFileSystems"] = "hdfs://other"

    def warned_of():
        names = {name for name in verdicts if f" {name} (" in caplog.text}
        caplog.clear()
        return names

    submit(values)
    in_client_mode = warned_of()
    cluster_mode.submit_job(Job("/job.py", [], values | {"spark.master": "yarn"}, None, None, None), [])
    in_cluster_mode = warned_of()

    assert len(verdicts) > 50
    assert in_cluster_mode == {name for name in verdicts if verdicts[name] == "No effect"}
    assert in_client_mode == {name for name in verdicts if verdicts[name] != "Works"}


@pytest.mark.parametrize("source", ["site", "conf"])
def test_docker_is_refused_whoever_asks(submit, source):
    with pytest.raises(InputError, match=r"YARN_CONTAINER_RUNTIME_TYPE.*no Docker"):
        submit(**{source: DOCKER})


def test_a_user_can_choose_the_bare_node_over_the_sites_docker(submit):
    conf = {"spark.executorEnv.YARN_CONTAINER_RUNTIME_TYPE": "default"}
    assert submit(DOCKER, conf=conf)["on"] == "local"


@pytest.mark.parametrize("here", [Local(), "local"])
def test_a_federation_is_all_on_this_machine_or_all_on_yarn(submit, tmp_path, here):
    with pytest.raises(InputError, match="the executors of edge would listen on loopback"):
        submit(on=Federation({"east": tmp_path, "edge": here}))
    for member in here, tmp_path:
        alike = Federation({"east": member, "west": member})
        assert submit(on=alike)["on"] is alike
