import pickle

import pytest

from raddle import Blocks, Cluster, InputError, place
from raddle.inputs.near import as_blocks
from raddle.model.blocks import BlocksBuilder, File


@pytest.fixture
def listing(tmp_path):
    def write(name, *rows, heading="path,offset,length,hosts"):
        (tmp_path / name).write_text("\n".join([heading, *rows]))
        return tmp_path / name

    return write


def test_all_are_read_in_order_and_a_block_that_two_name_comes_once(listing):
    first = listing("first", "/a,0,10,node1 node2", "/a,10,5,node2")
    second = listing("second", "/b,0,7,node3", "/a,10,5,moved", "/a,15,1,node1")
    blocks = place(Cluster.virtual(4), 2, near=(each for each in [first, str(second)])).blocks
    assert [(b.path, b.offset, b.length, b.hosts) for b in blocks] == [
        ("/a", 0, 10, ("node1", "node2")),
        ("/a", 10, 5, ("node2",)),
        ("/b", 0, 7, ("node3",)),
        ("/a", 15, 1, ("node1",)),
    ]
    assert blocks.hosts == ("node1", "node2", "node3")
    assert Blocks.from_dict(blocks.to_dict()) == pickle.loads(pickle.dumps(blocks)) == blocks


def test_blocks_without_paths_are_the_same_only_if_their_source_is(listing, tmp_path):
    first, second = (listing(name, "n1", heading="hosts") for name in "ab")
    (tmp_path / "link").symlink_to(first)
    assert len(as_blocks([first, second, tmp_path / "link", Blocks([["n1"], []]), Blocks([])])) == 4


def test_listings_that_disagree_on_a_block_are_refused(listing):
    with pytest.raises(InputError, match=r"old and \S+new disagree on the length of the block at 0 of /a"):
        as_blocks([listing("old", "/a,0,10,n1"), listing("new", "/a,0,20,n1")])


def listed(file_system, modified):
    builder = BlocksBuilder()
    builder.add([], path=File("/a", file_system, 10, modified), length=10)
    return builder.build()


def test_a_path_in_two_file_systems_is_two_files_unless_it_may_be_one():
    blocks = as_blocks([listed("hdfs://one", 1), listed("hdfs://two", 2), listed("hdfs://one", 1)])
    assert [block.url for block in blocks] == ["hdfs://one/a", "hdfs://two/a"]
    with pytest.raises(InputError, match="both have a /a of the same size and time"):
        as_blocks([listed("hdfs://one", 1), listed("hdfs://alias", 1)])


def test_a_file_that_changed_between_two_listings_is_refused():
    with pytest.raises(InputError, match="/a changed between the listings"):
        as_blocks([listed("hdfs://one", 1), listed("hdfs://one", 2)])


def test_a_file_keeps_its_url_when_a_plain_listing_names_it_too(listing):
    [block] = as_blocks([listing("a", "/a,0,10,n1"), listed("hdfs://one", 1)])
    assert block.url == "hdfs://one/a"


def test_host_lists_and_files_do_not_mix(listing):
    with pytest.raises(InputError, match="not both"):
        as_blocks([listing("a", "/a,0,10,n1"), ["n1"]])
