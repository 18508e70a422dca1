"""Whom an application's view ACL names. tests/production has what they may then do."""

import pytest

from raddle import Application, InputError
from raddle.yarn import MasterSpec
from raddle.yarn.launch_context import view_acls


@pytest.mark.parametrize(
    ("viewers", "acls"),
    [
        ([], []),
        ("bob", ["bob "]),
        (["@on call"], [" on call"]),
        (["bob, @ops", "carol"], ["bob,carol ops"]),
        (["bob", "*"], ["*"]),
    ],
)
def test_users_and_groups_are_written_as_hadoop_reads_them(viewers, acls):
    assert [each.acl for each in view_acls(MasterSpec(viewers=viewers).viewers)] == acls


@pytest.mark.parametrize("name", ["bob ops", "@", "bob,", "b*", "@*", "a\nb", 3])
def test_a_name_that_would_let_in_others_than_were_meant_is_refused(name):
    with pytest.raises(InputError, match="viewer"):
        Application("shared", viewers=[name])


def test_a_principal_is_warned_of(caplog):
    MasterSpec(viewers=["bob@EXAMPLE.COM"])
    assert "short names" in caplog.text
