"""What a worker has written reaches its file, whether or not it closes that."""

import gzip
import io
import os
import subprocess
import sys
import zipfile

import pytest

LEFT_OPEN = """
import csv, gzip, io, zipfile
from raddle.worker import open_output

bare = open_output("bare")
bare.write(b"a")
rows = csv.writer(io.TextIOWrapper(open_output("rows.csv"), newline=""))
rows.writerow("ab")
packed = gzip.open(open_output("text.gz"), "wt")
packed.write("c")
archive = zipfile.ZipFile(open_output("all.zip"), "w")
member = archive.open("d", "w")
member.write(b"e")
"""


def run_worker(program, folder):
    env = os.environ | {"RADDLE_OUTPUT": str(folder)}
    return subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)


def test_what_wraps_a_file_that_is_left_open_is_closed_before_it(tmp_path):
    done = run_worker(LEFT_OPEN, tmp_path)
    written = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert (written["bare"], written["rows.csv"]) == (b"a", b"a,b\r\n")
    assert gzip.decompress(written["text.gz"]) == b"c"
    assert zipfile.ZipFile(io.BytesIO(written["all.zip"])).read("d") == b"e"
    assert (done.returncode, done.stderr) == (0, "")


def test_a_parquet_writer_that_is_left_open_writes_its_footer(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    program = """
import pyarrow, pyarrow.parquet, raddle.worker
table = pyarrow.table({"id": [1]})
writer = pyarrow.parquet.ParquetWriter(raddle.worker.open_output("rows"), table.schema)
writer.write(table)
"""
    assert run_worker(program, tmp_path).returncode == 0
    assert parquet.read_table(tmp_path / "rows").to_pylist() == [{"id": 1}]
