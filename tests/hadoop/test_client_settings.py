"""Each setting that raddle reads, held against what Hadoop's own client makes of the same site files.

A new setting needs a question that reads it, here and in ClientAnswers.java, and cases that set it; or at the
least a line in READ_IN_USE. The last tests fail until it has one.
"""

import ast
import re
from pathlib import Path
from unittest.mock import patch
from xml.sax.saxutils import escape

import pytest

import raddle
from hadoop.java import run_java
from raddle import InputError
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.sasl import accepted_qualities, uses_kerberos
from raddle.hdfs.namenode import FileSystem, NameNode, retry_pauses
from raddle.hdfs.transfer import client_settings
from raddle.yarn.messages import pb
from raddle.yarn.nodes import site_rules
from raddle.yarn.settings import RM, Settings

pytestmark = pytest.mark.yarn

TYPES, SCHEDULER = "yarn.resource-types.", "yarn.scheduler."
FAILOVER, REPLACE = "dfs.client.failover.", "dfs.client.block.write.replace-datanode-on-failure."
SCHEDULERS = "org.apache.hadoop.yarn.server.resourcemanager.scheduler"

FAIR = {f"{RM}scheduler.class": f"{SCHEDULERS}.fair.FairScheduler"}
TWO_MANAGERS = {
    f"{RM}ha.enabled": "true",
    f"{RM}ha.rm-ids": "a,b",
    f"{RM}hostname.a": "x",
    f"{RM}hostname.b": "y",
}
SERVICE = {
    "fs.defaultFS": "hdfs://prod",
    "dfs.nameservices": "prod",
    f"{FAILOVER}proxy.provider.prod": "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",
}
TWO_NAME_NODES = SERVICE | {
    "dfs.ha.namenodes.prod": "a,\n b",
    "dfs.namenode.rpc-address.prod.a": "x:1",
    "dfs.namenode.rpc-address.prod.b": " y:2 ",
}
ONE_NAME_NODE = {"fs.defaultFS": "hdfs://localhost"}


def each(key, *values, base=None):
    return [(base or {}) | {key: value} for value in values]


def managers(settings):
    lists = settings.client_addresses, settings.scheduler_addresses, settings.web_addresses
    return ", ".join(f"{a} {b} {settings.web_scheme}://{web}" for a, b, web in zip(*lists, strict=True))


def rounding(settings):
    rules = site_rules(settings.configuration, pb.Resource(memory=1), pb.QueueInfo(), [], None)
    steps = [step[kind] for step in (rules.minimum, rules.increment) for kind in ("memory", "cores")]
    return words(*steps, rules.enforced is None)


def file_system(settings):
    return FileSystem.of("hdfs:///", settings.configuration)[0]


def patience(settings):
    pauses = retry_pauses(file_system(settings), settings.configuration)
    return words(len(pauses), round(max(pauses) * 1000))


def transfer(settings):
    given = client_settings(settings.configuration)
    return words(
        given["dfs.client.socket-timeout"],
        given["dfs.client.use.datanode.hostname"],
        given[f"{REPLACE}policy"] if given[f"{REPLACE}enable"] == "true" else "DISABLE",
        given[f"{REPLACE}best-effort"],
        given.get("dfs.data.transfer.protection", ""),
        given.get("hadoop.security.key.provider.path", "null"),
    )


def words(*parts):
    return " ".join(str(part).lower() if isinstance(part, bool) else str(part) for part in parts)


# By question, how raddle answers it, and the settings to ask it of. A key "file: name" goes in that file.
QUESTIONS = {
    "managers": (
        managers,
        *each(f"{RM}hostname", "rm", "RM.Example.com", "192.0.2.1"),
        *each(f"{RM}address", "x", "x:1", f"${{{RM}hostname}}:8050", "rpc://x:1", "x:port", "x:1/path"),
        {f"{RM}scheduler.address": "x"},
        *each(f"{RM}webapp.address", "x", "x:1", "http://x:1/"),
        *each("yarn.http.policy", "HTTPS_ONLY", "https_only", "HTTP_ONLY", "HTTP_AND_HTTPS"),
        *each(f"{RM}webapp.https.address", "x", "https://x:1", base={"yarn.http.policy": "HTTPS_ONLY"}),
        *each(f"{RM}ha.enabled", "true", " TRUE ", "yes", "1", base=TWO_MANAGERS),
        *each(f"{RM}ha.rm-ids", "b,a", "a", "a,b,", "a,c", base=TWO_MANAGERS),
        TWO_MANAGERS | {f"{RM}address": "z:1", f"{RM}address.a": "x:2", f"{RM}scheduler.address.b": "z"},
        TWO_MANAGERS | {f"{RM}webapp.address.a": "x:1"},
        TWO_MANAGERS | {"yarn.http.policy": "HTTPS_ONLY", f"{RM}webapp.https.address.a": "x:1"},
        {f"{RM}ha.enabled": "true"},
        {f"capacity-scheduler.xml: {RM}hostname": "for-the-server"},
    ),
    "web proxy": (
        lambda settings: settings.web_proxy or "none",
        {},
        *each("yarn.web-proxy.address", "x", "x:1", f"${{{RM}hostname}}:20888", "http://x:1"),
    ),
    "attempts": (
        lambda settings: settings.most_attempts,
        {},
        *each(f"{RM}am.max-attempts", "1", " 0x10 ", "010", "+3", "1_0", "two", "2.0"),
        {f"{RM}am.max-attempts": "1", f"{RM}am.global.max-attempts": "5"},
    ),
    "settling": (
        lambda settings: round(settings.settling_seconds * 1000),
        {},
        *each(f"{RM}connect.retry-interval.ms", "1000", "1s"),
        {
            f"{RM}connect.retry-interval.ms": "1",
            "yarn.nodemanager.resourcemanager.connect.retry-interval.ms": "2",
        },
        {f"{RM}work-preserving-recovery.scheduling-wait-ms": "20000"},
    ),
    "rounding": (
        rounding,
        {},
        FAIR,
        {f"{SCHEDULER}minimum-allocation-mb": "32", f"{SCHEDULER}minimum-allocation-vcores": "2"},
        {f"{SCHEDULER}increment-allocation-mb": "32"},
        FAIR | {f"{SCHEDULER}increment-allocation-mb": "512", f"{SCHEDULER}increment-allocation-vcores": "2"},
        *each(
            f"{TYPES}memory-mb.minimum-allocation",
            "64",
            "-1",
            "1Gi",
            base={f"{SCHEDULER}minimum-allocation-mb": "32"},
        ),
        {f"resource-types.xml: {TYPES}vcores.minimum-allocation": "2"},
        *each(
            f"{TYPES}memory-mb.increment-allocation",
            *("256", "512Mi", "512 Mi", "2Gi", "1G", "500M", "4096Ki", "1Ti", "1g", "1GB", "0x10", "1.5Gi"),
            base=FAIR | {f"{SCHEDULER}increment-allocation-mb": "32"},
        ),
        *each(f"resource-types.xml: {TYPES}vcores.increment-allocation", "2", "2000m", base=FAIR),
        *(
            {f"{file}{SCHEDULER}capacity.resource-calculator": f"org.apache.hadoop.yarn.util.resource.{name}"}
            for file in ("", "capacity-scheduler.xml: ")
            for name in ("DominantResourceCalculator", "DefaultResourceCalculator")
        ),
        {f"capacity-scheduler.xml: {SCHEDULER}minimum-allocation-mb": "32"},
    ),
    "queue by user": (
        lambda settings: settings.fair_queue_is_users,
        {},
        *each(f"{SCHEDULER}fair.user-as-default-queue", "False", "TRUE", "no"),
    ),
    "name nodes": (
        lambda settings: words(*file_system(settings).addresses),
        {},
        *each(
            "fs.defaultFS",
            "hdfs://x",
            " hdfs://x:1/ ",
            "HDFS://x",
            "hdfs://x/path",
            "x:1",
            "x",
            "local",
            "s3a://x",
        ),
        {"fs.default.name": "hdfs://x"},
        {"fs.default.name": "hdfs://old", "fs.defaultFS": "hdfs://new"},
        {"fs.defaultFS": "hdfs://new", "fs.default.name": "hdfs://old"},
        *each(
            "fs.defaultFS",
            "hdfs://prod",
            "hdfs://prod:8020/",
            "hdfs://prod:9000",
            "prod",
            base=TWO_NAME_NODES,
        ),
        TWO_NAME_NODES | {"dfs.namenode.rpc-address.prod.a": "hdfs://x:1"},
        TWO_NAME_NODES | {"dfs.ha.namenodes.prod": "a,b,retired"},
        SERVICE | {"dfs.namenode.rpc-address.prod": "x:1"},
        {"fs.defaultFS": "hdfs://x:1", "dfs.nameservices": "x", "dfs.namenode.rpc-address.x": "y:2"},
    ),
    "token service": (
        lambda settings: NameNode(file_system(settings), settings.configuration)._token_service(),
        ONE_NAME_NODE,
        *each("hadoop.security.token.service.use_ip", "FALSE", "no", base=ONE_NAME_NODE),
        TWO_NAME_NODES | {"fs.defaultFS": "hdfs://prod:8020"},
        SERVICE | {"dfs.namenode.rpc-address.prod": "localhost:1"},
    ),
    "patience": (
        patience,
        ONE_NAME_NODE,
        ONE_NAME_NODE | {"ipc.client.connect.max.retries": "3", "ipc.client.connect.retry.interval": "20"},
        TWO_NAME_NODES,
        TWO_NAME_NODES | {f"{FAILOVER}max.attempts": "3"},
        TWO_NAME_NODES | {f"{FAILOVER}max.attempts": "3", f"{FAILOVER}sleep.base.millis": "7"},
        TWO_NAME_NODES | {f"{FAILOVER}sleep.max.millis": "2000"},
    ),
    "transfer": (
        transfer,
        {},
        *each("dfs.client.socket-timeout", "0x100", "60s"),
        {"dfs.socket.timeout": "5"},
        *each("dfs.client.use.datanode.hostname", " True", "yes"),
        *each(f"{REPLACE}enable", "False", "no"),
        *each(f"{REPLACE}policy", "never", "ALWAYS", "sometimes"),
        {f"{REPLACE}best-effort": "TRUE"},
        {"dfs.data.transfer.protection": "Integrity, privacy"},
        {"hadoop.security.key.provider.path": "kms://http@x:1/kms"},
        {"dfs.encryption.key.provider.uri": "kms://http@x:1/kms"},
    ),
    "authentication": (
        lambda settings: "kerberos" if uses_kerberos(settings.configuration) else "simple",
        {},
        *each("hadoop.security.authentication", "Kerberos", "SIMPLE", "ldap"),
    ),
    "protection": (
        lambda settings: accepted_qualities(settings.configuration)[0],
        {},
        *each("hadoop.rpc.protection", "Privacy", "integrity, privacy", "privacy,authentication", "private"),
    ),
}
CASES = [(question, values) for question, (_, *cases) in QUESTIONS.items() for values in cases]

# Keys that are read only in the midst of a login, an upload or a request, with the default that raddle takes.
# Their defaults and deprecated names are compared here, and their effects are tested against the daemons.
LOGS = "yarn.nodemanager.remote-app-log-dir"
READ_IN_USE = {
    f"{RM}connect.max-wait.ms": "900000",
    f"{RM}node-labels.am.default-node-label-expression": None,
    f"{RM}principal": None,
    "dfs.namenode.kerberos.principal": None,
    "dfs.namenode.kerberos.principal.pattern": "*",
    "dfs.user.home.dir.prefix": "/user",
    "fs.permissions.umask-mode": "022",
    "fs.viewfs.mounttable.default.name.key": None,
    "hadoop.security.auth_to_local": None,
    "hadoop.security.auth_to_local.mechanism": "hadoop",
    "hadoop.ssl.client.conf": "ssl-client.xml",
    "hadoop.ssl.hostname.verifier": "DEFAULT",
    "ssl.client.truststore.location": None,
    "ssl.client.truststore.password": None,
    "yarn.log-aggregation-enable": "false",
    "yarn.log-aggregation.file-formats": "TFile",
    "yarn.log-aggregation.TFile.remote-app-log-dir": None,
    LOGS: "/tmp/logs",
    f"{LOGS}-include-older": "true",
    f"{LOGS}-suffix": "logs",
}


def write_site(folder, question, values):
    files = {}
    for key, value in ({f"{RM}hostname": "rm"} | values).items():
        file, _, name = key.rpartition(": ")
        file = file or {"yarn": "yarn-site.xml", "dfs": "hdfs-site.xml"}.get(
            name.split(".")[0], "core-site.xml"
        )
        files[file] = (
            files.get(file, "") + f"<property><name>{name}</name><value>{escape(value)}</value></property>"
        )
    folder.mkdir()
    for file, text in files.items():
        (folder / file).write_text(f"<configuration>{text}</configuration>")
    (folder / "question").write_text(question)
    return folder


def our_answer(folder, question):
    try:
        with patch("socket.gethostbyname", {"localhost": "127.0.0.1"}.get):
            return words(QUESTIONS[question][0](Settings.read(folder)))
    except InputError:
        return "refused"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    parent = tmp_path_factory.mktemp("sites")
    return [write_site(parent / str(index), *case) for index, case in enumerate(CASES)]


@pytest.fixture(scope="module")
def hadoops_lines(hadoop_classpath, folders):
    hosts = folders[0].with_name("hosts")  # Java then looks up no name on the network.
    hosts.write_text("127.0.0.1 localhost\n")
    flags = [f"-Djdk.net.hosts.file={hosts}"]
    return run_java(hadoop_classpath, "ClientAnswers.java", *folders, flags=flags).decode().splitlines()


@pytest.fixture(scope="module")
def keys_read(folders):
    """Those that raddle reads to answer the questions."""
    keys, get = set(), Configuration.get
    with patch.object(
        Configuration, "get", lambda self, name, *more: keys.add(name) or get(self, name, *more)
    ):
        for folder, (question, _) in zip(folders, CASES, strict=True):
            our_answer(folder, question)
    return keys


@pytest.mark.parametrize("question", QUESTIONS)
def test_raddle_makes_of_a_site_what_hadoop_does(question, folders, hadoops_lines):
    answers = [
        (values, our_answer(folder, question), hadoops)
        for (asked, values), folder, hadoops in zip(CASES, folders, hadoops_lines, strict=False)
        if asked == question
    ]
    assert [each for each in answers if each[1] != each[2]] == []
    assert len({hadoops for *_, hadoops in answers} - {"refused"}) > 1


def listed(kind, lines):
    rows = (line.split(" ", 2) for line in lines[len(CASES) :])
    return {key: value for each, key, value in rows if each == kind}


def test_keys_that_are_read_in_use_have_hadoops_defaults(hadoops_lines):
    defaults = listed("default", hadoops_lines)
    assert {key: defaults.get(key) for key in READ_IN_USE} == READ_IN_USE


def test_every_deprecated_name_of_a_key_stands_for_it(keys_read, hadoops_lines, tmp_path):
    renamed = [
        (old, new) for old, news in listed("deprecated", hadoops_lines).items() for new in news.split()
    ]
    ours = [(old, new) for old, new in renamed if new in keys_read or new in READ_IN_USE]
    assert ("fs.default.name", "fs.defaultFS") in ours
    for old, new in ours:
        folder = write_site(tmp_path / old, "", {old: "x", "refers": f"${{{old}}}"})
        configuration = Configuration.read([folder], ["core-site.xml", "hdfs-site.xml", "yarn-site.xml"])
        assert (old, configuration.get(new), configuration.get("refers")) == (old, "x", "x")


def without_ids(key):
    """Without the name of a manager, a name service or a NameNode at its end."""
    return re.sub(r"(hostname|address|namenodes|proxy\.provider)\..*", r"\1", key)


def test_each_key_that_a_question_reads_is_set_by_some_case(keys_read):
    given = {without_ids(key.rpartition(": ")[2]) for _, values in CASES for key in values}
    assert set(map(without_ids, keys_read)) - given == set()


def keys_in(source):
    """A pattern for each string that looks like a setting's name. A part that is computed matches anything."""
    tree = ast.parse(source)
    constants = {"RM": RM} | {
        node.targets[0].id: node.value.value
        for node in tree.body
        if isinstance(node, ast.Assign)
        and isinstance(node.targets[0], ast.Name)
        and isinstance(node.value, ast.Constant)
    }
    inner = {part for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr | ast.Constant) and node not in inner:
            text = "".join(
                str(
                    part.value
                    if isinstance(part, ast.Constant)
                    else constants.get(ast.unparse(part.value), "*")
                )
                for part in getattr(node, "values", [node])
            )
            if re.fullmatch(r"(yarn|dfs|fs|hadoop|ipc|io|net|ssl|mapreduce)\.[\w.*-]*[\w*]", text):
                yield re.escape(text).replace(r"\*", ".*")


def test_raddle_names_no_key_that_is_not_held_against_hadoop(keys_read, hadoops_lines):
    known = keys_read | READ_IN_USE.keys() | listed("deprecated", hadoops_lines).keys()
    package = Path(raddle.__file__).parent
    sources = [path for path in package.rglob("*.py") if not path.is_relative_to(package / "testing")]
    named = {(path.name, pattern) for path in sources for pattern in keys_in(path.read_text())}
    assert ("settings.py", re.escape(f"{RM}ha.enabled")) in named
    assert {each for each in named if not any(re.fullmatch(each[1], key) for key in known)} == set()
