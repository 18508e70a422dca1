"""The core's reading of cells and numbers, held against Python's own."""

import csv
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raddle import Blocks, InputError
from raddle._core import inputs as core

SPACES = [character for character in map(chr, range(0x3100)) if character.isspace()]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text('ab ,;"é\t\xa0', min_size=1, max_size=40))
def test_cells_are_those_of_the_csv_module(line):
    expected = next(csv.reader([line], skipinitialspace=True))
    assert core.cells_in(line, ",") == [cell.strip() for cell in expected]


def test_every_space_of_unicode_is_trimmed_and_parts_hosts(saved):
    spaces = [space for space in SPACES if space not in "\r\n"]
    rows = "".join(f"{space}/a{space},{n},n1{space}nœud2\n" for n, space in enumerate(spaces))
    blocks = Blocks.read(saved("path,offset,hosts\n" + rows))
    assert [(block.path, block.hosts) for block in blocks] == [("/a", ("n1", "nœud2"))] * len(spaces)


@pytest.mark.parametrize(
    ("cell", "length"),
    [
        ('"1,234,567"', 1234567),
        ('"1.234.567,0"', 1234567),
        ("1\u2019234\u202f567", 1234567),
        ("+.5 KiB", 512),
        ("1.234567E+06", 1234567),
        ("1200e-2", None),
        ("0.00048828125k", 0),
        ("0.00146484375k", 2),
        ("0.00048828126k", 1),
        ("999.999999999999999999999 PB", round(Fraction("999.999999999999999999999") * 2**50)),
        ("0" * 25 + "7", 7),
        ("12 34", None),
    ],
)
def test_a_length_is_exact_and_halves_round_to_even(saved, cell, length):
    path = saved(f"length,hosts\n{cell},n1\n")
    if length is None:
        with pytest.raises(InputError, match="line 2: length must be a number"):
            Blocks.read(path)
    else:
        assert Blocks.read(path)[0].length == length


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"offset,hosts\n{2**64 + 5},n1", f"line 2: offset and length .* got {2**64 + 5} and None"),
        ("length,hosts\n16384 PB,n1", f"line 2: offset and length .* got 0 and {2**64}"),
        (f"0. blk_1 len={2**63} repl=1 [n1]", f"line 1: offset and length .* got 0 and {2**63}"),
        ("length,hosts\n1000 PB,n1\n1000 PB,n1", "input: the blocks' lengths .* more than 1 EiB"),
    ],
)
def test_a_number_too_large_does_not_wrap_round(saved, text, message):
    with pytest.raises(InputError, match=message):
        Blocks.read(saved(text))


def test_rows_do_not_depend_on_where_chunks_end():
    text = 'a,b\nx,"one\n""two""\nthree" \n\n# aside\né,"y"z\nlast'
    expected = [(2, ["x", 'one\n"two"\nthree']), (7, ["é", "yz"]), (8, ["last", ""])]
    for size in range(1, len(text) + 1):
        reader = core.TableReader(core.TableShape(headings=["a", "b"]), core.Vocabulary(None), 10)
        rows = [row for at in range(0, len(text), size) for row in reader.feed(text[at : at + size])]
        assert rows + reader.finish() == expected


def test_a_repeated_header_is_skipped_in_any_letter_case(saved):
    assert len(Blocks.read(saved("hosts,état\nn1,x\nHOSTS,ÉTAT\nn2,y\n"))) == 2


def test_the_earliest_repeat_among_many_blocks_is_found_at_its_lines(saved):
    rows = [f"/f{n % 100},{n},n1" for n in range(20_000)]
    rows[5000:5000] = ["# aside", "/unnamed,,n1", "/unnamed,,n1"]
    assert len(Blocks.read(saved("\n".join(["path,offset,hosts", *rows])))) == 20_002
    with pytest.raises(InputError, match="line 20005: this block is also on line 7002;"):
        Blocks.read(saved("\n".join(["path,offset,hosts", *rows, rows[7000], rows[3]])))
