"""Spark reads what a job commits, and workers read what Spark writes."""

import json
import os
import subprocess
import sys

import pytest

import raddle
from raddle.inputs.local_files import locate_local

pytestmark = pytest.mark.spark

CODECS = ["none", "gzip", "bzip2", "deflate", "lz4", "snappy"]
WRITE = """
import os, pyarrow.parquet, raddle.worker
index = int(os.environ["RADDLE_INDEX"])
with raddle.worker.open_output(f"day={index % 2}/rows.parquet") as file:
    pyarrow.parquet.write_table(pyarrow.table({"id": [index]}), file)
print("this is not Parquet")
raise SystemExit(os.environ["RADDLE_ATTEMPT"] == "0" and index == 1)
"""
SPARK = f"""
import json, pathlib, pyspark.sql
conf = {{"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": False}}
conf["spark.driver.extraJavaOptions"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
spark = pyspark.sql.SparkSession.builder.master("local[1]").config(map=conf).getOrCreate()
pathlib.Path("rows.json").write_text(json.dumps(sorted(spark.read.parquet("out").select("id", "day").collect())))
# One line is longer than the chunks of Hadoop's codecs.
text = spark.range(2000).selectExpr("repeat(concat(id, 'é'), if(id = 7, 300000, 1))")
for codec in {CODECS}:
    text.write.text(f"text/{{codec}}", compression=codec)
spark.range(2000).write.option("parquet.block.size", 2048).parquet("table")
"""


def test_spark_and_workers_read_each_others_files(tmp_path):
    pytest.importorskip("pyspark")
    pytest.importorskip("pyarrow")
    with raddle.Application("rows") as app:
        app.add_job("w", [sys.executable, "-c", WRITE], count=3, output=tmp_path / "out").join(timeout="3m")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "HADOOP_"))}
    subprocess.run([sys.executable, "-c", SPARK], cwd=tmp_path, env=env, check=True)

    assert json.loads((tmp_path / "rows.json").read_text()) == [[0, 0], [1, 1], [2, 0]]
    expected = [f"{n}é" * (300_000 if n == 7 else 1) for n in range(2000)]
    for codec in CODECS:
        assert list(raddle.worker.lines(locate_local(f"file://{tmp_path}/text/{codec}"))) == expected, codec
    blocks = locate_local(f"file://{tmp_path}/table", 1000)
    batches = [batch for index in range(3) for batch in raddle.worker.batches(blocks[index::3])]
    assert len(batches) > 3
    assert sorted(id_ for batch in batches for id_ in batch["id"].to_pylist()) == list(range(2000))
