"""Listing ahead of a search, against a NameNode that is a dictionary."""

import threading
from collections import Counter

import pytest

from raddle import ClusterError
from raddle.hadoop.file_search import find_files
from raddle.hdfs.listings import LISTINGS_AT_ONCE, Listings
from raddle.hdfs.messages import hdfs
from raddle.hdfs.namenode import Page

DAYS = {f"day={day:02}": {"_SUCCESS": None, "a": None, "late": {"b": None}, "z": None} for day in range(30)}


class Tree:
    """A folder is a dictionary, a file None, and a folder that cannot be listed its error."""

    def __init__(self, root):
        self.root, self.calls = root, Counter()
        self.changed, self.under_way, self.most_at_once = threading.Condition(), 0, 0

    def list_page(self, path, after, *, locations):
        with self.changed:
            self.calls[path, after] += 1
            self.under_way += 1
            self.most_at_once = max(self.most_at_once, self.under_way)
            self.changed.notify_all()
            if path.endswith("day=00"):  # It is slow, and is answered only once others have been asked.
                assert self.changed.wait_for(lambda: ("/day=03", b"") in self.calls, 60)
            if path.endswith("day=01"):  # So the two overlap, whichever thread runs first.
                assert self.changed.wait_for(lambda: ("/day=00", b"") in self.calls, 60)
            self.under_way -= 1
        folder = self.root
        for name in filter(None, path.split("/")):
            folder = folder[name]
        if isinstance(folder, Exception):
            raise folder
        names = [name for name in sorted(folder) if name.encode() > after]
        kinds = [hdfs.FileType.IS_FILE if folder[name] is None else hdfs.FileType.IS_DIR for name in names]
        page = [
            hdfs.HdfsFileStatus(path=n.encode(), file_type=k) for n, k in zip(names[:3], kinds, strict=False)
        ]
        return Page(page, page[-1].path if names[3:] else None)


def search(tree, glob):
    listings = Listings(tree)
    return (path for path, _ in find_files(glob, listings.entries, "the tree", listings.foresee))


@pytest.mark.parametrize("glob", ["/", "/day=*/"])
def test_later_folders_are_listed_while_one_is_awaited_and_files_still_come_in_order(glob):
    tree = Tree(DAYS | {"_hidden": {}})
    assert list(search(tree, glob)) == [f"/{day}/{name}" for day in DAYS for name in ("a", "late/b", "z")]
    assert set(tree.calls.values()) == {1}
    assert ("/_hidden", b"") not in tree.calls
    assert tree.most_at_once == LISTINGS_AT_ONCE


def test_a_search_that_pauses_is_only_a_few_pages_ahead():
    tree = Tree(DAYS)
    assert next(search(tree, "/")) == "/day=00/a"
    assert ("/day=20", b"") not in tree.calls


def test_a_folder_that_has_gone_is_left_out_and_any_other_error_comes_in_its_turn():
    found = search(Tree({"a": FileNotFoundError(), "b": {"f": None}, "c": ClusterError("denied")}), "/")
    assert next(found) == "/b/f"
    with pytest.raises(ClusterError, match="denied"):
        next(found)
