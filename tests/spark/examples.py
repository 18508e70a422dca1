"""The command lines of Spark's bundled Python examples, and the files that they read."""

from fnmatch import fnmatch
from pathlib import Path

import pyspark

import venvs

HOME = Path(pyspark.__file__).parent
FOLDER = HOME / "examples/src/main/python"

LEFT_OUT = {
    "*__init__.py": "it is no example",
    "*_inputformat.py": "it needs the jar of Spark's examples, which PySpark lacks",
    "sql/jdbc.py": "it needs a database",
    "sql/datasource.py": "it needs PostgreSQL",
    "*network_word*": "it needs a server to read from",
    "*kafka*": "it needs Kafka",
    "sql/streaming/structured_sessionization.py": "it needs a server to read from",
    "streaming/hdfs_wordcount.py": "it never ends",
    "mllib/streaming_linear_regression_example.py": "it never ends",
}
ALONE = ["sql/hive.py", "streaming/queue_stream.py", "mllib/streaming_k_means_example.py"]
"""These cannot share a session: they choose its catalog, or stop its JVM's context."""

_ARGUMENTS = {
    "als.py": "10 20 3 2 2",
    "kmeans.py": "data/mllib/kmeans_data.txt 2 0.1",
    "logistic_regression.py": "points.txt 2",
    "pagerank.py": "data/mllib/pagerank_data.txt 2",
    "sort.py": "numbers.txt",
    "wordcount.py": "words.txt",
    "mllib/gaussian_mixture_model.py": "data/mllib/kmeans_data.txt 2 --maxIterations 3",
    "mllib/kmeans.py": "data/mllib/kmeans_data.txt 2",
    "mllib/logistic_regression.py": "points.txt 2",
    "mllib/word2vec.py": "words.txt",
}
_INPUTS = {
    "numbers.txt": "3\n1\n2\n",
    "points.txt": "1" + " 0.5" * 10 + "\n-1" + " -0.5" * 10 + "\n",
    "words.txt": "china silk tea\n" * 20,
    "examples/src/main/resources/kv1.txt": "1\x01one\n2\x01two\n",
    "examples/src/main/resources/people.json": '{"name": "Ann"}\n{"name": "Bo", "age": 15}\n',
    "examples/src/main/resources/people.txt": "Ann, 29\nBo, 15\n",
}


def sharing_a_session():
    """The names of all that can."""
    names = sorted(str(path.relative_to(FOLDER)) for path in FOLDER.rglob("*.py"))
    return [name for name in names if not any(fnmatch(name, other) for other in (*LEFT_OUT, *ALONE))]


def command_line(name):
    return f"{name} {_ARGUMENTS.get(name, '')}"


def write_inputs(folder):
    """PySpark has Spark's folder data, but not the examples' resources."""
    venvs.write(folder, _INPUTS)
    (folder / "data").mkdir()
    (folder / "data/mllib").symlink_to(HOME / "data/mllib")
