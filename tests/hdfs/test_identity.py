"""Who a driver and its workers are: short names, proxies, keytabs, and tokens for each file system.

The further file systems are further name services of the one HDFS. Clients and daemons look a token up by name
service, so each needs its own, as a second HDFS would.
"""

import base64
import logging
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from raddle import Application, ClusterError, InputError, Policy, yarn
from raddle.hadoop.kerberos import user_principal
from raddle.hadoop.sasl import AuthenticationError
from raddle.hadoop.tokens import decode_tokens, life_of
from raddle.hdfs.namenode import FileSystem, NameNode
from raddle.testing import YarnCluster
from raddle.yarn import delegation
from raddle.yarn.settings import Settings
from testing.bare_master import until

pytestmark = [pytest.mark.yarn, pytest.mark.kerberos]

DAY = 24 * 3600
PROVIDER = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
WRITE = "import hdfs_native, sys; hdfs_native.Client(sys.argv[1]).create(sys.argv[2]).close()"
SHOW_TOKENS = 'base64 -w0 "$HADOOP_TOKEN_FILE_LOCATION"'


@pytest.fixture(scope="module")
def _site():
    settings = {
        "hadoop.security.auth_to_local": r"RULE:[1:$1@$0](alice@\QRADDLE.TEST\E)s/.+/ASmith/L DEFAULT",
        "hadoop.proxyuser.asmith.hosts": "*",
        "hadoop.proxyuser.asmith.users": "bob",
        "yarn.acl.enable": True,
        "yarn.admin.acl": "hadoop",
        "yarn.log-aggregation-enable": True,
        "yarn.nodemanager.remote-app-log-dir": "hdfs://logs/tmp/logs",
        "dfs.nameservices": "testcluster,second,logs",
        "dfs.nameservice.id": "testcluster",
        "dfs.internal.nameservices": "testcluster",
    }
    for name in "second", "logs":
        settings[f"dfs.ha.namenodes.{name}"] = "only"
        settings[f"dfs.namenode.rpc-address.{name}.only"] = "${dfs.namenode.rpc-address.testcluster.nn1}"
        settings[f"dfs.client.failover.proxy.provider.{name}"] = PROVIDER
    with YarnCluster(1, kerberos=True, hdfs="ha", settings=settings) as cluster:
        yield cluster


@pytest.fixture
def site(_site, point_at):
    """alice@RADDLE.TEST is asmith there, and may act for bob. ACLs and log aggregation are on."""
    return point_at(_site)


@pytest.fixture
def note(tmp_path):
    (path := tmp_path / "note").write_text("shipped\n")
    return path


@pytest.fixture
def keytab(site, monkeypatch, tmp_path):
    """A service's environment: a keytab, and no ticket."""
    [path] = [each for each in site.conf_dir.parent.glob("kdc/*.keytab") if each.stem != "daemons"]
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{tmp_path}/none")
    monkeypatch.setenv("KRB5PRINCIPAL", "alice")
    monkeypatch.setenv("KRB5KEYTAB", str(copy := shutil.copy(path, tmp_path / "keytab")))
    return Path(copy)


def configuration():
    return Settings.read("yarn").configuration


def name_node():
    return closing(NameNode(FileSystem.of("hdfs:///", configuration())[0], configuration()))


def owners(path):
    with name_node() as client:
        return {entry.path.decode(): entry.owner for entry in client.list(path, locations=False)}


def application(on="yarn", **options):
    return Application("identity", on=on, policy=Policy(max_attempts=1), **options)


def output(app, *command):
    job = app.add_job(f"w{len(app.groups)}", command)
    job.join(timeout="2m")
    return job.logs(0)


def check_that_all_is_done_as(user, note, on="yarn"):
    with application(on, files=[note]) as app:
        assert output(app, "cat", "note") == "shipped\n"
        output(app, sys.executable, "-c", WRITE, "hdfs://testcluster", f"/tmp/{app.id}")
        assert list(owners(f"/user/{user}/.raddle/{app.id}").values()) == [user]
        assert (yarn.status(app.id).user, owners("/tmp")[app.id]) == (user, user)
    assert app.id not in owners(f"/user/{user}/.raddle")


def test_files_are_staged_in_the_home_of_the_name_that_the_rules_give(site, note):
    check_that_all_is_done_as("asmith", note)


def test_a_proxy_acts_for_its_user_and_still_reads_the_logs(site, note, monkeypatch):
    monkeypatch.setenv("HADOOP_PROXY_USER", "bob")
    check_that_all_is_done_as("bob", note)


def test_without_kerberos_too_a_proxy_acts_for_its_user(ha_hdfs, note, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "service")
    monkeypatch.setenv("HADOOP_PROXY_USER", "bob")
    check_that_all_is_done_as("bob", note)
    with name_node() as client:
        client.make_private_folder("/tmp/bobs")
    with application() as app:
        script = (
            "import hdfs_native; f = hdfs_native.Client().create('/tmp/bobs/f'); f.write(b'his'); f.close()"
        )
        output(app, sys.executable, "-c", script)
    with application("local", files=["hdfs:///tmp/bobs/f"]) as app:
        assert output(app, "cat", "f") == "his"


@pytest.mark.parametrize("fixture", ["site", "ha_hdfs"])
def test_a_proxy_without_the_right_is_refused(fixture, request, monkeypatch):
    request.getfixturevalue(fixture)
    monkeypatch.setenv("HADOOP_PROXY_USER", "carol")
    with pytest.raises(ClusterError, match="not allowed to impersonate carol"), application() as app:
        app.wait_registered()


def test_workers_get_tokens_for_the_file_systems_that_are_named(site):
    with application(file_systems=["hdfs://second/any/path"]) as app:
        output(app, sys.executable, "-c", WRITE, "hdfs://second", "/tmp/in-second")
    assert owners("/tmp")["in-second"] == "asmith"


def test_a_file_system_that_gives_no_tokens_is_refused():
    with pytest.raises(InputError, match="raddle gets no token for s3a://bucket"):
        Application("a", file_systems=["s3a://bucket"])


def test_a_mount_table_gives_the_staging_folder_and_a_token_for_each_target(site, note, tmp_path):
    conf = shutil.copytree(site.conf_dir, tmp_path / "conf")
    mounts = {"linkFallback": "hdfs://testcluster/", "link./scratch": "hdfs://second/tmp"}
    table = {f"fs.viewfs.mounttable.all.{link}": target for link, target in mounts.items()}
    core = conf / "core-site.xml"
    added = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>"
        for name, value in (table | {"fs.defaultFS": "viewfs://all"}).items()
    )
    core.write_text(core.read_text().replace("</configuration>", f"{added}</configuration>"))
    with application(conf, files=[note]) as app:
        output(app, sys.executable, "-c", WRITE, "viewfs://all", "/scratch/mounted")
        assert app.id in owners("/user/asmith/.raddle")
    assert owners("/tmp")["mounted"] == "asmith"


def test_logs_are_aggregated_on_another_file_system(site):
    with application() as app:
        output(app, "true")

    def kept():
        folder = f"/tmp/logs/asmith/bucket-logs-tfile/{app.id[-4:]}/{app.id}"
        with name_node() as client:
            return [entry for entry in client.list(folder, locations=False) if entry.length]

    assert until(kept)


def test_a_service_logs_in_from_a_keytab_and_leaves_the_cache_alone(keytab, note, tmp_path):
    check_that_all_is_done_as("asmith", note)
    assert not (tmp_path / "none").exists()


def test_a_keytab_gives_a_new_ticket_when_the_last_has_expired(keytab, monkeypatch, tmp_path):
    profile = tmp_path / "krb5.conf"
    profile.write_text("[libdefaults]\nticket_lifetime = 1s\n")
    with monkeypatch.context() as brief:
        brief.setenv("KRB5_CONFIG", str(profile), prepend=":")
        until(principal_or_none)
    expiry = time.time() + 2
    until(lambda: time.time() > expiry)
    assert "tmp" in owners("/")


def principal_or_none():
    """On a slow machine, a ticket of one second may be over before it is looked at."""
    try:
        return user_principal()
    except ClusterError:
        return None


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("KRB5KEYTAB", "/missing", "as alice from the keytab /missing: the file is missing"),
        ("KRB5PRINCIPAL", "mallory", "as mallory from the keytab .*: it has no key for that principal"),
        ("KRB5PRINCIPAL", "", "KRB5PRINCIPAL must name"),
    ],
)
def test_a_login_that_fails_says_why(keytab, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises((AuthenticationError, InputError), match=message):
        owners("/")


def test_a_token_is_replaced_late_in_its_life_and_the_replacement_renewed(
    site, monkeypatch, caplog, tmp_path
):
    submitted = delegation.tokens_to_submit(Settings.read("yarn"), [])[:1]
    issued, ends = life_of(submitted[0])
    assert (issued, ends - issued) == (pytest.approx(time.time(), abs=DAY / 24), pytest.approx(7 * DAY))
    renewed, renew = [], NameNode.renew
    monkeypatch.setattr(NameNode, "renew", lambda self, token: renewed.append(token) or renew(self, token))
    keeper = delegation.TokenKeeper(configuration(), submitted)

    keeper.tend(issued + 5 * DAY)
    assert (keeper.newest, renewed) == (submitted, [])

    with monkeypatch.context() as ticketless, caplog.at_level(logging.WARNING):
        ticketless.setenv("KRB5CCNAME", f"FILE:{tmp_path}/none")
        for _ in range(2):
            keeper.tend(issued + 6 * DAY)
    assert (keeper.newest, caplog.text.count("workers will lose hdfs://testcluster")) == (submitted, 1)

    keeper.tend(issued + 6 * DAY)
    [later] = keeper.later
    assert (keeper.newest, renewed) == ([later], [later])
    assert (later.service, later.password != submitted[0].password) == (submitted[0].service, True)

    successor = delegation.TokenKeeper(configuration(), submitted, [later])
    for days, renewals in (0, 2), (0.25, 2), (0.75, 3):
        successor.tend(issued + days * DAY)
        assert (successor.newest, renewed) == ([later], [later] * renewals)


def test_a_later_worker_gets_a_new_token_that_a_later_driver_knows(site, note, monkeypatch):
    def token_of_a_worker(app):
        tokens = decode_tokens(base64.b64decode(output(app, "sh", "-c", SHOW_TOKENS)))
        return next(token for token in tokens if token.service == "ha-hdfs:testcluster")

    aged = []
    monkeypatch.setattr(delegation, "_LONGEST_PAUSE", 0.05)
    monkeypatch.setattr(delegation, "life_of", lambda token: (0, 1) if token in aged else life_of(token))
    with application(files=[note]) as app:
        aged.append(token_of_a_worker(app))
        later = until(lambda: (token := token_of_a_worker(app)) not in aged and token)
        output(app, sys.executable, "-c", WRITE, "hdfs://testcluster", "/tmp/later")
        application_id = app.detach()
    with Application.attach(application_id, timeout="2m") as app:
        assert token_of_a_worker(app) == later
    assert owners("/tmp")["later"] == "asmith"
