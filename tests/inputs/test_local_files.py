import json
import os
import pickle

import pytest

from raddle import Blocks, InputError
from raddle.inputs.local_files import locate_local
from raddle.inputs.near import as_blocks

DAY_1 = ["day=1/part-0", "day=1/part-1"]
DAY_2 = ["day=2/_hour=0/part-0", "day=2/late/part-0"]
HIDDEN = ["day=1/_SUCCESS", "day=1/.part-0.crc", "day=2/_temporary/part-0", "_old/part-0"]
OTHERS = ["day=3.txt", "größe 1%?#*", os.fsdecode(b"latin-\xe9")]


@pytest.fixture
def tree(tmp_path):
    for name in DAY_1 + DAY_2 + HIDDEN + OTHERS:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    return tmp_path


def found(tree, *globs):
    return [b.path.removeprefix(f"{tree}/") for b in as_blocks([f"file://{tree}/{glob}" for glob in globs])]


@pytest.mark.parametrize(
    ("globs", "names"),
    [
        ([""], DAY_1 + DAY_2 + OTHERS),
        (["day=*/"], DAY_1 + DAY_2),
        (["day=*"], DAY_1 + DAY_2 + OTHERS[:1]),
        (["{day=2/late,day=1/part-?,day=1,missing}"], DAY_2[1:] + DAY_1),
        (["day=1/_SUCCESS", "_*"], [HIDDEN[0], HIDDEN[3]]),
        ([r"größe 1%\?#\*"], OTHERS[1:2]),
        (["day=1/*-1", "day=2/../day=1", "*/part-0"], DAY_1[::-1]),
    ],
)
def test_globs_find_each_file_once(tree, globs, names):
    assert found(tree, *globs) == names


def test_links_give_no_file_twice_and_no_endless_search(tree):
    (tree / "latest").symlink_to("day=1")
    (tree / "day=1/up").symlink_to(tree)
    assert found(tree, "") == DAY_1 + DAY_2 + OTHERS
    assert found(tree, "latest/part*", "day=1/part*") == ["latest/part-0", "latest/part-1"]


@pytest.mark.parametrize("glob", ["missing", "day=9*", "day=3.txt/*", "day=3.txt/more"])
def test_a_glob_that_matches_nothing_is_refused(tree, glob):
    with pytest.raises(InputError, match="nothing in this machine's files matches"):
        found(tree, glob)


def test_what_cannot_be_read_is_not_left_out(tree):
    (tree / "day=1/gone").symlink_to("nowhere")
    with pytest.raises(InputError, match=r"cannot read \S+/gone: No such file"):
        found(tree, "day=1")
    os.mkfifo(tree / "day=2/pipe")
    with pytest.raises(InputError, match="pipe is not a regular file"):
        found(tree, "day=2")


@pytest.mark.parametrize("url", ["file://data/logs", "file://", "file://localhostile/a"])
def test_a_url_needs_an_absolute_path(url):
    with pytest.raises(InputError, match="file:///absolute/path"):
        as_blocks(url)


def test_a_file_is_cut_into_blocks_that_record_its_state(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "a").write_bytes(bytes(25))
    os.utime(tmp_path / "a", (0, 1234.5))
    blocks = locate_local(f"file:{tmp_path}", 10)
    assert [(b.offset, b.length) for b in blocks] == [(0, 10), (10, 10), (20, 5)]
    assert {(b.url, b.file_size, b.modified) for b in blocks} == {(f"file://{tmp_path}/a", 25, 1_234_500)}
    assert Blocks.from_dict(json.loads(json.dumps(blocks.to_dict()))) == blocks
    assert pickle.loads(pickle.dumps(blocks)) == blocks
