"""An ordinary PySpark job, which prints the commonest words of some text files. It knows nothing of raddle.

raddle spark-submit --num-executors 1 examples/spark_count.py 'docs/*.md'
"""

import re
import sys

from pyspark.sql import SparkSession

with SparkSession.builder.appName("count").getOrCreate() as spark:
    words = spark.sparkContext.textFile(sys.argv[1]).flatMap(lambda line: re.findall(r"[a-z]+", line.lower()))
    for word, count in sorted(words.countByValue().items(), key=lambda pair: -pair[1])[:3]:
        print(word, count)
