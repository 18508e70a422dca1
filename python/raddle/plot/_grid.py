"""A cluster laid out as cells."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from raddle.model.cluster import Cluster
from raddle.plot import _style

_ASPECT = 2  # Columns to rows.
_RACK_NAMES = 30


class Grid:
    """Racks stand side by side as columns of nodes. A tall rack takes several, and many racks several bands.

    Args:
        cluster: At least one node.
        order: The nodes' indexes, in the order in which they fill their racks from the top.

    Attributes:
        x: By node, its column.
        y: By node, its row.
    """

    def __init__(self, cluster: Cluster, order: Iterable[int]) -> None:
        members: defaultdict[str, list[int]] = defaultdict(list)
        for number in order:
            node = cluster.nodes[number]
            members[f"{node.site} {node.rack}".strip()].append(number)
        tallest = max(10, math.ceil(math.sqrt(len(cluster))))
        widths = {rack: -(-len(nodes) // tallest) for rack, nodes in members.items()}
        self._band_height = 1 + max(-(-len(nodes) // widths[rack]) for rack, nodes in members.items())
        gap = int(max(widths.values()) > 1)
        columns = sum(widths.values()) + gap * len(widths)
        bands = 1 if columns <= _RACK_NAMES else max(1, int(math.sqrt(columns / _ASPECT / self._band_height)))

        self.x, self.y = np.zeros((2, len(cluster)), np.int64)
        self._racks: list[tuple[str, float, int]] = []  # Each one's name, middle column and band.
        left = band = 0
        for rack in sorted(members, key=_style.natural):
            if left >= columns / bands:
                left, band = 0, band + 1
            down, across = np.divmod(np.arange(len(members[rack])), widths[rack])
            self.x[members[rack]], self.y[members[rack]] = left + across, band * self._band_height + down
            self._racks.append((_style.shortened(rack, 22), left + (widths[rack] - 1) / 2, band))
            left += widths[rack] + gap
        self.rows, self.columns = int(self.y.max()) + 1, int(self.x.max()) + 1

    def cell_in_points(self, ax: Axes) -> tuple[float, float]:
        """About how wide and high a cell will be, once the key has taken its room."""
        width, height = _style.size_in_points(ax)
        return 0.9 * width / self.columns, height / self.rows

    def fill(self, ax: Axes, colours: np.ndarray, border: float) -> None:
        """Draw the cells, each in its node's RGB colour, and name the racks."""
        paper = _style.theme(ax).paper
        image = np.full((self.rows, self.columns, 3), to_rgb(paper))
        image[self.y, self.x] = colours
        edges = np.arange(self.columns + 1) - 0.5, np.arange(self.rows + 1) - 0.5
        ax.pcolormesh(*edges, image, edgecolor=paper, linewidth=border)
        ax.set_ylim(self.rows - 0.5, -0.5)

        ax.tick_params(length=0, labelsize="small")
        firsts = {band: name for name, _, band in reversed(self._racks)}
        if len(firsts) > 1:
            bands = sorted(firsts)[:: -(-len(firsts) // _RACK_NAMES)]
            middles = [(band + 0.5) * self._band_height - 1 for band in bands]
            ax.set_yticks(middles, [f"from {firsts[band]}" for band in bands], **_style.PLAIN)
            return
        shown = self._racks[:: -(-len(self._racks) // _RACK_NAMES)]
        names = [name for name, _, _ in shown]
        fits = self.cell_in_points(ax)[0] * self.columns / len(shown) > 6 * max(map(len, names))
        ax.set_xticks([middle for _, middle, _ in shown], names, rotation=0 if fits else 90, **_style.PLAIN)
