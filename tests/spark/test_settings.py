from datetime import timedelta

import pyspark
import pytest

import raddle.spark
from raddle import InputError, Policy, Resources
from raddle.spark import sizes
from raddle.spark.conf import Conf
from raddle.spark.settings import Settings, for_proxy, for_spark


def mapped(values, **arguments):
    return Settings.of(Conf({f"spark.{name}": str(value) for name, value in values.items()}), **arguments)


def test_the_defaults_are_those_of_spark_on_yarn():
    settings = mapped({})
    assert (settings.workers, settings.dynamic, settings.size) == (
        2,
        False,
        Resources(cores=1, memory="1408m"),
    )
    assert (settings.enough_ratio, settings.enough_within) == (0.8, timedelta(seconds=30))
    assert (settings.queue, settings.tags, settings.policy) == (None, (), Policy())


@pytest.mark.parametrize(
    ("values", "mib"),
    [
        ({"executor.memory": "10g"}, 10240 + 1024),
        ({"executor.memory": "2048"}, 2048 + 384),
        ({"executor.memory": "10G", "executor.memoryOverheadFactor": 0.4}, 10240 + 4096),
        ({"executor.memoryOverhead": "512", "executor.memoryOverheadFactor": 0.4}, 1024 + 512),
        ({"yarn.executor.memoryOverhead": "2g"}, 1024 + 2048),
        ({"executor.minMemoryOverhead": "1g"}, 1024 + 1024),
        ({"executor.pyspark.memory": "1g"}, 1408 + 1024),
        ({"memory.offHeap.size": "1g"}, 1408),
        ({"memory.offHeap.size": 2**30, "memory.offHeap.enabled": "TRUE"}, 1408 + 1024),
    ],
)
def test_a_containers_memory(values, mib):
    assert mapped(values).size.memory_mib == mib


def test_only_the_kinds_that_yarn_hands_out_are_asked_for():
    values = {
        "executor.cores": 4,
        "executor.resource.gpu.amount": 2,
        "executor.resource.licence.amount": 1,
        "yarn.executor.resource.ssd.amount": 3,
    }
    assert mapped(values).size == Resources(cores=4, memory="1408m", gpus=2, ssd=3)


@pytest.mark.parametrize("memory", ["2g", "4224m", "8g", "100g"])
@pytest.mark.parametrize(
    "values", [{}, {"spark.executor.pyspark.memory": "1g", "spark.executor.memory": "50g"}]
)
def test_size_is_the_whole_container(memory, values):
    size = Resources(cores=3, memory=memory, gpus=1)
    conf = Conf(values | sizes.settings_to_fill(size, Conf(values)))
    assert sizes.container_size(conf) == size
    assert abs(conf.mebibytes("spark.executor.memoryOverhead") - max(384, sizes.heap_mib(conf) / 10)) < 2


@pytest.mark.parametrize(
    ("values", "workers"),
    [
        ({}, 0),
        ({"dynamicAllocation.minExecutors": 3}, 3),
        ({"dynamicAllocation.minExecutors": 3, "dynamicAllocation.initialExecutors": 5}, 5),
        ({"dynamicAllocation.initialExecutors": 5, "executor.instances": 7}, 7),
    ],
)
def test_dynamic_allocation_starts_with_the_highest_of_its_counts(values, workers):
    settings = mapped(values | {"dynamicAllocation.enabled": "true"})
    assert (settings.dynamic, settings.workers) == (True, workers)


def test_the_application_and_its_policy():
    settings = mapped(
        {
            "app.name": "nightly etl",
            "executor.instances": 40,
            "yarn.queue": "root.etl",
            "yarn.tags": "a, b",
            "yarn.executor.nodeLabelExpression": "gpu",
            "yarn.exclude.nodes": "n1, n2,",
            "executor.maxNumFailures": 9,
            "yarn.max.executor.failures": 5,
            "yarn.executor.failuresValidityInterval": "1h",
            "yarn.executor.launch.excludeOnFailure.enabled": "false",
            "excludeOnFailure.application.maxFailedExecutorsPerNode": 4,
            "excludeOnFailure.timeout": "30min",
            "locality.wait": 500,
            "yarn.scheduler.initial-allocation.interval": "100ms",
            "yarn.scheduler.heartbeat.interval-ms": 5000,
            "scheduler.minRegisteredResourcesRatio": 0.5,
            "scheduler.maxRegisteredResourcesWaitingTime": "2m",
        },
        where="os=rhel9",
    )
    assert (settings.name, settings.workers, settings.queue) == ("nightly etl", 40, "root.etl")
    assert settings.tags == ("a", "b")
    assert settings.where == raddle.attribute("os", "rhel9") & raddle.label("gpu")
    assert (settings.enough_ratio, settings.enough_within) == (0.5, timedelta(minutes=2))
    assert settings.policy == Policy(
        exclude=["n1", "n2"],
        max_failures=9,
        window="1h",
        exclude_on_failure=False,
        max_failures_per_node=4,
        exclude_for="30m",
        locality_wait="500ms",
        heartbeat="100ms",
        idle_heartbeat="5s",
    )


def test_sparks_settings_leave_executors_time_to_fetch_their_files():
    policy = mapped({"locality.wait": "9s"}).policy._with_time_to_fetch()
    assert (policy.locality_wait, policy.start_limit) == (timedelta(seconds=9), timedelta(minutes=10))


def test_a_negative_window_is_for_ever():
    assert mapped({"executor.failuresValidityInterval": -1}).policy.window is None


def test_a_policy_wins_where_it_differs_from_the_default_and_exclusions_add_up():
    values = {"locality.wait": "9s", "executor.maxNumFailures": 9, "yarn.exclude.nodes": "n2"}
    policy = mapped(values, policy=Policy(locality_wait="1s", exclude=["n1"])).policy
    assert policy == Policy(locality_wait="1s", max_failures=9, exclude=["n1", "n2"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"executor.memory": "lots"}, "spark.executor.memory needs a number and a unit"),
        ({"executor.memory": "4"}, "spark.executor.memory must be at least 450m"),
        ({"executor.cores": "0"}, "spark.executor.cores must be a whole number, 1 or more"),
        ({"executor.instances": "4 # four"}, "spark.executor.instances must be a whole number"),
        ({"executor.instances": 0}, "set spark.dynamicAllocation.enabled=true"),
        ({"dynamicAllocation.enabled": "yes"}, "spark.dynamicAllocation.enabled must be true or false"),
        ({"scheduler.minRegisteredResourcesRatio": "0,8"}, "must be a number such as 0.8; got '0,8'"),
        ({"locality.wait": "soon"}, "spark.locality.wait needs a number and a unit"),
        ({"executor.memoryoverhead": "1g"}, "letter case counts: write spark.executor.memoryOverhead"),
        (
            {"dynamicAllocation.enabled": True, "executor.instances": 3, "dynamicAllocation.maxExecutors": 2},
            "maxExecutors is 2, below the 3 to start with",
        ),
    ],
)
def test_a_bad_value_is_named(values, message):
    with pytest.raises(InputError, match=message):
        mapped(values)


def test_a_sites_yarn_settings_cannot_switch_safety_off(caplog):
    site = {
        "spark.submit.deployMode": "cluster",
        "spark.authenticate": "false",
        "spark.shuffle.service.enabled": "true",
        "spark.yarn.priority": "5",
        "spark.cores.max": "8",
        "spark.sql.ansi.enabled": "false",
    }
    conf = Conf(site, site)
    values, again = (for_spark(conf, Settings.of(conf)) for _ in range(2))

    assert not {"spark.yarn.priority", "spark.cores.max"} & values.keys()
    assert (values["spark.authenticate"], values["spark.shuffle.service.enabled"]) == ("true", "false")
    assert values["spark.sql.ansi.enabled"] == "false"
    assert values["spark.authenticate.secret"] != again["spark.authenticate.secret"]
    assert "spark.shuffle.service.enabled (it is always false)" in caplog.text


@pytest.mark.parametrize(
    ("version", "used"), [("3.5.1", "Hadoops"), ("4.0.0", "org.apache.spark.deploy.yarn.AmIpFilter")]
)
def test_the_proxys_filter_comes_before_the_users(monkeypatch, version, used):
    monkeypatch.setattr(pyspark, "__version__", version)
    proxy = {"proxy_base": "/proxy/a", "filter": "Hadoops", "PROXY_HOSTS": "rm"}
    assert for_proxy(Conf({"spark.ui.filters": "Mine"}), proxy) == {
        "spark.ui.proxyBase": "/proxy/a",
        "spark.ui.filters": f"{used},Mine",
        f"spark.{used}.param.PROXY_HOSTS": "rm",
    }


def test_another_proxy_base_is_refused_behind_yarns_proxy():
    with pytest.raises(InputError, match=r"spark\.ui\.proxyBase"):
        for_proxy(Conf({"spark.ui.proxyBase": "/mine"}), {"proxy_base": "/proxy/a", "filter": "Hadoops"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": " "}, "name must be text"),
        ({"workers": -1}, "workers must be a whole number"),
        ({"size": "8g"}, "size must be such as"),
        ({"size": Resources(cores=1, memory="512m")}, "size needs at least 834 MiB"),
        ({"where": "os=="}, "os=="),
        ({"policy": {}}, "policy must be a raddle.Policy"),
        ({"conf": 3}, "conf must be a dict"),
        ({"conf": {"executor.memory": "1g"}}, "names like spark.executor.memory"),
        ({"conf": {"spark.yarn.queue": None}}, "spark.yarn.queue must be text"),
    ],
)
def test_bad_arguments_are_refused_before_anything_starts(arguments, message):
    with pytest.raises(InputError, match=message):
        raddle.spark.session(**arguments)


def test_an_unknown_spark_is_refused(monkeypatch):
    monkeypatch.setattr(pyspark, "__version__", "9.1.0")
    with pytest.raises(raddle.RaddleError, match=r"not of 9\.1\.0: pip install"):
        raddle.spark.session()


def test_spark_submit_is_refused(monkeypatch):
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "1")
    with pytest.raises(raddle.RaddleError, match="not spark-submit"):
        raddle.spark.session()


def test_sparks_acls_are_the_applications_viewers():
    acls = {"ui.view.acls": "bob, carol", "admin.acls": "dave", "ui.view.acls.groups": "ops"}
    assert mapped(acls).viewers == ("bob", "carol", "dave", "@ops")
    assert mapped({"admin.acls.groups": "*"}).viewers == ("*",)
