"""Runs Spark's bundled examples one after another in one session, since starting Spark costs more than most of them.

Each argument is an example's command line. The file verdicts.txt gets a line for each as it ends, so that a long run
can be followed.
"""

import runpy
import sys
import traceback
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

EXAMPLES = Path(pyspark.__file__).parent / "examples/src/main/python"

context = SparkSession.builder.getOrCreate().sparkContext
pyspark.SparkContext.__new__ = staticmethod(lambda *_, **__: context)
type(context).stop = SparkSession.stop = lambda _: None

for line in sys.argv[1:]:
    name, *arguments = line.split()
    sys.argv = [str(EXAMPLES / name), *arguments]
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
        verdict = f"passed {name}\n"
    except (Exception, SystemExit):
        verdict = f"failed {name}\n{traceback.format_exc()}"
    with Path("verdicts.txt").open("a") as verdicts:
        verdicts.write(verdict)
