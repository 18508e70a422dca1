from pathlib import Path

import pytest

from raddle import Block, Blocks, Cluster, InputError, place

EXAMPLE = Path(__file__).parents[2] / "examples" / "fsck.txt"
A, B = "192.0.2.1", "192.0.2.2"
STARTED = "FSCK started by etl (auth:SIMPLE) from /192.0.2.9 for path /d at Mon Mar 02 09:30:00 UTC 2026\n"
ENDED = "\nStatus: HEALTHY\n Total blocks (validated):\t{}\nFSCK ended at Mon Mar 02 in 1 milliseconds\n"


def stored(address):
    return f"DatanodeInfoWithStorage[{address}:9866,DS-1,DISK]"


def file(path, count, rest="  OK"):
    return f"{path} 30 bytes, replicated: replication=2, {count} block(s):{rest}\n"


def block(number, length, rest=f"Live_repl=1  [{A}:9866]"):
    return f"{number}. BP-1-192.0.2.9-1:blk_10{number}_1 len={length} {rest}\n"


@pytest.mark.parametrize(
    "rest",
    [
        f"repl=2 [{A}:50010, {B}:50010]",
        f"Live_repl=2  [{stored(A)}, {stored(B)}]",
        f"Live_repl=2  [/dc/r1/{A}:9866, /dc/r2/{B}:9866]",
        f"Live_repl=1 [{stored(A)}(LIVE), {stored('192.0.2.3')}(CORRUPT), {stored(B)}(DECOMMISSIONING)]",
        f"Live_repl=2 [/r/{A}:9866(ud=a)(LIVE), /r/{B}:9866(ud=b)(ENTERING MAINTENANCE)]",
        f"Live_repl=2  [blk_-9223372036854775792:{stored(A)}, blk_-9223372036854775791:{stored(B)}]",
        f"Live_repl=2  [blk_-9223372036854775792:/r/{A}:9866, blk_-9223372036854775791:/r/{B}:9866]",
        f"Live_repl=2\n [{stored(A)},\n {stored(B)[:28]}\n{stored(B)[28:]}]",
    ],
    ids=["old", "locations", "racks", "details", "domains", "striped", "striped racks", "wrapped"],
)
def test_every_way_of_listing_replicas(saved, rest):
    text = "/d/a b 30 bytes, erasure-coded: policy=RS-3-2-1024k, 1 block(s):  OK\n" + block(0, 30, rest)
    assert list(Blocks.read(saved(text))) == [Block(0, "/d/a b", 0, 30, (A, B))]


def test_several_files_with_sick_and_open_blocks(saved):
    text = "".join(
        [
            STARTED,
            "/d <dir>\n",
            file("/d/_SUCCESS", 0),
            file(
                "/d/a",
                2,
                "\n/d/a: CORRUPT blockpool BP-1 block blk_100\n MISSING 1 blocks of total size 20 B",
            ),
            block(0, 20, "MISSING!"),
            block(1, 10),
            "/d/b 30 bytes, 2 block(s), OPENFORWRITE:  Under replicated BP-1:blk_100_1. Target is 3\n",
            block(0, 25),
            "\nUnder Construction Block:\n",
            block(1, 5, f"Expected_repl=1  [{stored(B)}]"),
            ENDED.format(4),
        ]
    )
    assert list(Blocks.read(saved(text))) == [
        Block(0, "/d/a", 0, 20, ()),
        Block(1, "/d/a", 20, 10, (A,)),
        Block(2, "/d/b", 0, 25, (A,)),
        Block(3, "/d/b", 25, 5, (B,)),
    ]


def test_an_open_block_as_hadoop_2_prints_it(saved):
    state = "{blockUCState=UNDER_CONSTRUCTION, replicas=[ReplicaUnderConstruction[[DISK]DS-1:NORMAL|RBW]]}"
    text = file("/d/a", 1) + f"0. BP-1:blk_1_1{state} len=5 repl=1 [{A}:50010]\n"
    assert list(Blocks.read(saved(text))) == [Block(0, "/d/a", 0, 5, (A,))]


def test_racks_reach_the_cluster():
    blocks = Blocks.read(EXAMPLE)
    racks = {node.aliases[0]: node.rack for node in Cluster.read(EXAMPLE.with_name("nodes.csv"))}
    assert len(blocks) == 24
    assert {node.host: node.rack for node in Cluster.around(blocks)} == racks


def test_a_file_in_two_runs_counts_once(saved):
    assert Blocks.read(saved(EXAMPLE.read_text() * 2)) == Blocks.read(EXAMPLE)


def test_block_lines_alone(saved):
    blocks = Blocks.read(saved(block(0, 7) + block(1, 3) + block(0, 2)))
    assert [(each.path, each.offset) for each in blocks] == [(None, 0), (None, 7), (None, 0)]


def test_an_empty_folder(saved):
    assert len(Blocks.read(saved(STARTED + "/d <dir>\n" + ENDED.format(0)))) == 0


def test_files_that_fsck_left_out_are_reported(saved, caplog):
    Blocks.read(saved(STARTED + ENDED.format(0) + " Total files:\t0 (Files currently being written: 2)\n"))
    assert "left out 2 files" in caplog.text


def test_a_report_cut_anywhere_before_its_status_is_refused(saved):
    text = EXAMPLE.read_text()
    for end in range(20, text.index("Status:"), 7):
        with pytest.raises(InputError, match=r"cut short|not listed|no locations"):
            Blocks.read(saved(text[:end]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (file("/d/a", 1) + block(0, 30, "Live_repl=3"), "line 2: this block has no locations.*-locations"),
        (file("/d/a", 1) + file("/d/b", 1), "line 2: the blocks of /d/a are not listed.*-blocks"),
        (STARTED + "...." + ENDED.format(4), "counted 4 blocks but lists none.*-files"),
        (file("/d/a", 3) + block(0, 1) + block(2, 1), "line 3: block 2 is out of turn"),
        (file("/d/a", 3) + block(0, 1) + block(1, 1), "/d/a has 3 blocks, and 2 are listed"),
        (
            STARTED + "FSCK ended at noon\nPermission denied\n\nFsck on path '/d' FAILED",
            "failed: Permission denied",
        ),
        (STARTED + "\n\nPath '/d' does not exist", "fsck failed: Path '/d' does not exist"),
        (
            "Connecting to namenode via x\nException in thread main: refused\n\tat a.B",
            "line 2: fsck failed: .*refused",
        ),
        ("Connecting to namenode via x\n", "fsck failed or was cut short"),
    ],
    ids=range(9),
)
def test_output_without_the_blocks_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        Blocks.read(saved(text))


def test_an_erasure_coded_group_is_on_each_host_only_as_far_as_its_part_has_data(saved):
    """Of 4.5 cells, part 0 has two, part 1 one and a half, and part 2 one. The others are parity."""
    cell, hosts = 2**20, [f"192.0.2.{n}" for n in range(1, 6)]
    parts = [4, 1, 0, 3, 2]
    entries = [f"blk_{-(2**63) + 16 + part}:{stored(host)}" for part, host in zip(parts, hosts, strict=True)]
    text = "/d/a 4718592 bytes, erasure-coded: policy=RS-3-2-1024k, 1 block(s):  OK\n"
    blocks = Blocks.read(saved(text + block(0, 9 * cell // 2, f"Live_repl=5  [{', '.join(entries)}]")))
    plans = [place(Cluster.around(blocks), 1, near=blocks, running=[host]) for host in hosts]
    assert [plan.node_local_bytes / cell for plan in plans] == [0, 1.5, 2, 0, 1]

    with pytest.raises(InputError, match="'RS-0' is not the name of an erasure coding policy"):
        Blocks.read(saved(text.replace("3-2-1024k", "0") + block(0, 30)))
