import pytest

from hadoop.descriptors import differences, hadoop_types
from raddle.hadoop.messages import common
from raddle.hadoop.schema import Schema
from raddle.hdfs.messages import hdfs
from raddle.yarn.messages import pb

pytestmark = pytest.mark.yarn

CLASSES = [
    "security.proto.SecurityProtos",
    "ipc.protobuf.RpcHeaderProtos",
    "ipc.protobuf.ProtobufRpcEngine2Protos",
    "ipc.protobuf.IpcConnectionContextProtos",
    "yarn.proto.YarnProtos",
    "yarn.proto.YarnServiceProtos",
    "hdfs.protocol.proto.AclProtos",
    "hdfs.protocol.proto.HdfsProtos",
    "hdfs.protocol.proto.ClientNamenodeProtocolProtos",
]


@pytest.fixture(scope="module")
def theirs(hadoop_classpath):
    return hadoop_types(hadoop_classpath, CLASSES)


def test_our_messages_are_hadoops(theirs):
    later_fields = [] if len(theirs["QueueInfo"].field) >= 17 else ["QueueInfo.17"]  # Since Hadoop 3.4.
    assert differences(common, theirs) == []
    assert differences(pb, theirs) == later_fields


def test_our_hdfs_messages_are_hadoops_less_parts_of_replies(theirs):
    found = differences(hdfs, theirs)
    found.remove("LocatedBlock.3")  # A replica's DataNode stays as bytes, so that each is parsed only once.
    for difference in found:
        name, number = difference.split(".")
        assert not name.endswith("Request"), difference
        assert int(number) not in hdfs.messages[name].DESCRIPTOR.fields_by_number, difference


def test_the_comparison_sees_a_wrong_number_type_name_or_default(theirs):
    text = "enum NodeState: NS_LOST=4\nNodeId: 1 host bytes, 3 port int32\n"
    text += "Priority: 1 priority int32=1\nURL: 1 host string"
    wrong = ["NodeState.NS_LOST", "NodeId.1", "NodeId.3", "Priority.1", "URL.1"]
    assert differences(Schema("wrong", text), theirs) == wrong
