"""A driver that counts words with count.py. The same script runs on this machine, and inside a cluster.

python examples/driver.py local "file://$PWD/docs/*.md" counts
raddle submit --file examples/count.py -- python examples/driver.py yarn hdfs:///data hdfs:///user/$USER/counts
"""

import sys

import raddle

cluster, source, output = sys.argv[1:]

with raddle.Application("count", on=cluster, files=["examples/count.py"], environment=sys.prefix) as app:
    job = app.add_job("count", ["python", "count.py"], count=4, near=source, output=output)
    print(job.join())  # Says how much of the data was read on a node that holds it.
