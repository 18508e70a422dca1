"""Draws overview.png, the README's picture: ``python docs/overview.py``. It needs the ``plot`` extra."""

from pathlib import Path

from matplotlib.figure import Figure

import raddle
from raddle import plot

docs = Path(__file__).parent
cluster = raddle.Cluster.read(docs / "../examples/nodes.csv")
blocks = raddle.Blocks.read(docs / "../examples/fsck.txt")
size, where = raddle.Resources(cores=4, memory="8g"), "os=rhel9"

figure = Figure(figsize=(8.5, 5.4), layout="constrained")
above, below = figure.subplots(2)
plot.placement(raddle.place(cluster, 4, size=size, near=blocks, where=where), ax=above)
plot.locality(cluster, blocks, range(1, 10), size=size, where=where, ax=below)
above.set_title("Where four workers go, and which nodes are ruled out", loc="left")
below.set_title("How much of the data is read on a node that holds it", loc="left")
figure.savefig(docs / "overview.png", dpi=130)
