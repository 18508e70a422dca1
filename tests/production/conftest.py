"""Two production-like sites. One worker runs all of this folder, so that each starts once."""

import os
import time
from dataclasses import replace
from importlib.util import find_spec

import pytest

from raddle.testing import YarnCluster, hosts, kdc
from raddle.testing.layout import as_nodes
from raddle.yarn.client import polls


def nodes():
    """The whole contract suite needs RADDLE_SITE_NODES=4, and those nodes have no label."""
    plain = as_nodes(int(os.environ.get("RADDLE_SITE_NODES", 2)), "node")
    return [
        replace(node, attributes={"os": "rhel9" if n < 3 else "ubuntu22"}) for n, node in enumerate(plain)
    ]


@pytest.fixture(scope="session")
def namespaces(hadoop_classpath):
    """For a test that starts a site of its own."""
    if reason := hosts.why_unavailable():
        pytest.skip(reason)


@pytest.fixture(scope="session")
def _plain_site(namespaces):
    with YarnCluster(nodes(), production=True, heartbeat="250ms") as site:
        yield site


@pytest.fixture(scope="session")
def _secured_site(namespaces):
    if reason := kdc.why_unavailable() if find_spec("gssapi") else "Kerberos needs gssapi":
        pytest.skip(reason)
    first, second, *rest = nodes()
    with YarnCluster(
        [first, replace(second, label="" if rest else "CORE"), *rest],
        production=True,
        kerberos=True,
        https=True,
        protection="privacy",
        exclusive_labels=False,
        heartbeat="250ms",
    ) as site:
        yield site


def lend(site):
    """A site has room for few masters, so none may be left for the next test."""
    yield site
    site.mend_links()
    for host in site.hosts:
        site.recommission(host)
    for _ in polls(time.monotonic() + 120, "the test's applications to go"):
        for application in site.applications():
            site.expire(application.id)
        if not site.applications() and not site.containers():
            return


@pytest.fixture
def plain_site(_plain_site):
    """Two nodes on two racks, with HDFS, ACLs and log aggregation."""
    yield from lend(_plain_site)


@pytest.fixture
def secured_site(_secured_site):
    """The same with Kerberos at privacy level and HTTPS. The second node has CORE, a label that is not exclusive."""
    _secured_site.kinit()
    yield from lend(_secured_site)


@pytest.fixture(params=["plain_site", pytest.param("secured_site", marks=pytest.mark.kerberos)])
def site(request):
    return request.getfixturevalue(request.param)
