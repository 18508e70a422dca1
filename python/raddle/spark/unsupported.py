"""Finds the settings that neither raddle nor Spark would act on."""

import difflib
import re

from raddle.spark.conf import Conf

FIXED = {
    "spark.authenticate": "true",
    "spark.decommission.enabled": "true",
    "spark.shuffle.service.enabled": "false",  # A node's service only serves Spark's own YARN applications.
    "spark.shuffle.push.enabled": "false",
    "spark.dynamicAllocation.shuffleTracking.enabled": "true",
    "spark.streaming.dynamicAllocation.enabled": "false",
    "spark.submit.deployMode": "client",
}
"""What these settings always are."""

# Only a cluster manager or a launcher reads these, so one that raddle has not looked up reaches nobody.
# The first pattern that matches gives the reason.
_MANAGERS = {
    r"raddle\..*": "raddle's own settings are session's arguments",
    r"(kerberos|yarn)\.(keytab|principal)": "set KRB5KEYTAB and KRB5PRINCIPAL, or log in with kinit",
    r"kerberos\..*|(yarn\.)?security\.(credentials|tokens)\..*": (
        "executors get raddle's tokens, for HDFS alone: none for Hive, HBase or other services"
    ),
    r"yarn\.(am|appMasterEnv|driver)\..*": "Spark has no master's container here",
    r"yarn\.stagingDir": "set RADDLE_STAGING_DIR",
    r"yarn\.(jars?|archive)": "Spark must be on the nodes, or in environment=",
    r"yarn\..*": "not supported",
    r"cores\.max": "use workers=, or spark.dynamicAllocation.maxExecutors",
    r"remote": "a session has its own driver",
    r"pyspark\.driver\.python": "the driver is the Python that is running",
    r"(kubernetes|mesos|standalone|deploy|master|worker|executor\.logs\.rolling)\..*": (
        "it is for another cluster manager"
    ),
}
_TOKEN_SWITCH = re.compile(r"spark\.(?:yarn\.)?security\.(?:credentials|tokens)\.(\w+)\.enabled")


def without_effect(conf: Conf) -> dict[str, str]:
    """By name, why a setting has no effect. Call it once raddle has read all that it acts on."""
    reasons = {
        name: f"it is always {value}"
        for name, value in FIXED.items()
        if (conf.text(name) or value).lower() != value
    }
    if conf.find(address := "spark.executorEnv.SPARK_LOCAL_IP"):
        reasons[address] = "each executor listens on its node's address"
    for name, value in conf.values.items():
        if (why := _why_unread(conf, name)) and value.strip() and not _is_so_anyway(name, value):
            meant = difflib.get_close_matches(name, conf.asked, n=1, cutoff=0.92)
            reasons[name] = f"did you mean {meant[0]}?" if meant else why
    return reasons


def effective(conf: Conf) -> dict[str, str]:
    """The other settings, so that `spark.conf` shows nothing that is not so."""
    return {name: value for name, value in conf.values.items() if not _why_unread(conf, name)}


def _why_unread(conf: Conf, name: str) -> str | None:
    reasons = (why for pattern, why in _MANAGERS.items() if re.fullmatch(rf"(?i)spark\.({pattern})", name))
    return None if name in conf.asked else next(reasons, None)


def _is_so_anyway(name: str, value: str) -> bool:
    """Whether it asks for HDFS's tokens, or for none of another service."""
    switch = _TOKEN_SWITCH.fullmatch(name)
    return switch is not None and value.strip().lower() == str(switch[1] == "hadoopfs").lower()
