"""Blocks from a file live in the core's arrays, which Python only views."""

import gc
import pickle
import tracemalloc

import pytest

from raddle import Blocks, Cluster, place

FILES = 20_000
LISTINGS = {
    "fsck": "".join(f"/d/{n} 5 bytes, 1 block(s): OK\n0. blk_1 len=5 repl=1 [n1]\n" for n in range(FILES)),
    "csv": "path,offset,length,hosts\n" + "".join(f"/d/{n},0,5,n1\n" for n in range(FILES)),
}


@pytest.mark.parametrize("kind", LISTINGS)
def test_no_python_object_is_kept_for_each_file(saved, kind):
    path = saved(LISTINGS[kind])
    Blocks.read(path)  # It imports the readers.
    tracemalloc.start()
    try:
        blocks = Blocks.read(path)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < FILES
    finally:
        tracemalloc.stop()
    assert blocks[-1].path == f"/d/{FILES - 1}"


def test_blocks_that_were_read_equal_their_stored_copies(saved):
    blocks = Blocks.read(saved("path,length,hosts\n/a,1,n1\n/é,2,n2\n,3,n1\n"))
    for copy in pickle.loads(pickle.dumps(blocks)), Blocks.from_dict(blocks.to_dict()):
        assert copy == blocks
        assert blocks == copy
    assert blocks != Blocks.read(saved("path,length,hosts\n/a,1,n1\n/e,2,n2\n,3,n1\n"))


def test_a_compressed_file_stays_whole_in_any_letter_case(saved):
    blocks = Blocks.read(saved("path,length,hosts\n/a.GZ,5,n1\n/a.GZ,5,n2\nz,5,n1\nz,5,n2\n"))
    first, second, third, fourth = place(Cluster.around(blocks), 3, near=blocks).worker_of
    assert first == second
    assert third != fourth


def test_a_list_of_hosts_that_empties_while_it_is_read_does_no_harm():
    class Emptying(str):
        def __hash__(self):
            hosts.clear()
            return super().__hash__()

    hosts = [Emptying("n1"), "n2"]
    assert Blocks([hosts]).hosts == ("n1",)
