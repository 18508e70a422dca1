"""What the plots have in common."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb, to_rgba
from matplotlib.typing import ColorType

from raddle.base.errors import InputError

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For text that holds a user's names, in which a dollar sign starts no formula."""

_POINTS_PER_INCH = 72


class Theme(NamedTuple):
    """The background of a plot, and the colour that stands out most on it."""

    paper: str
    ink: str

    @classmethod
    def of(cls, *backgrounds: ColorType) -> "Theme":
        """The first background that is not transparent. If all are, the style's text colour tells what is behind."""
        unseen = "white" if _is_dark(rcParams["text.color"]) else "black"
        paper = next((each for each in backgrounds if to_rgba(each)[3] > 0.5), unseen)
        return cls(to_hex(paper), "white" if _is_dark(paper) else "black")

    def tints(self, colour: str, strengths: np.ndarray) -> np.ndarray:
        """An RGB row for each strength, from the background at 0 to the colour at 1."""
        paper = np.array(to_rgb(self.paper))
        tints: np.ndarray = paper + np.outer(strengths, np.array(to_rgb(colour)) - paper)
        return tints

    def tint(self, colour: str, strength: float) -> str:
        """One of `tints`."""
        return to_hex(tuple(self.tints(colour, np.array([strength]))[0]))

    @property
    def grid(self) -> str:
        """The colour of lines that guide the eye."""
        return self.tint(self.ink, 0.15)


def theme(ax: Axes) -> Theme:
    """For what is drawn inside the axes."""
    return Theme.of(ax.get_facecolor(), ax.figure.get_facecolor())


def _is_dark(colour: ColorType) -> bool:
    return bool(np.dot(to_rgb(colour), [0.3, 0.59, 0.11]) < 0.45)


def _outer_ink(ax: Axes, usual: ColorType) -> ColorType:
    """For text around the axes: its usual colour, unless that is lost on the figure's background."""
    outside = Theme.of(ax.figure.get_facecolor())
    return outside.ink if _is_dark(usual) == _is_dark(outside.paper) else usual


def axes(ax: Axes | None, inches: tuple[float, float]) -> Axes:
    """The given axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        # A transparent figure would put black text on a notebook's dark theme.
        paper = Theme.of(rcParams["figure.facecolor"]).paper
        ax = pyplot.figure(figsize=inches, layout="constrained", facecolor=paper).add_subplot()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be a matplotlib Axes, got {ax!r:.80}")
    ax.spines[["top", "right"]].set_visible(False)
    usual = ax.xaxis.label.get_color()
    if (ink := _outer_ink(ax, usual)) != usual:
        ax.tick_params(colors=ink)
        for part in ax.xaxis.label, ax.yaxis.label, *ax.spines.values():
            part.set(color=ink)
    return ax


def size_in_points(ax: Axes) -> tuple[float, float]:
    """The axes' width and height, as they are now."""
    scale = _POINTS_PER_INCH / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def title(ax: Axes, text: str) -> None:
    """Say what the plot shows, at its top left."""
    ax.set_title(text, loc="left", fontsize="medium", color=_outer_ink(ax, rcParams["text.color"]), **PLAIN)


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    """Put a key to the right, where it hides no data."""
    if entries:
        handles, labels = [handle for handle, _ in entries], [shortened(label, 56) for _, label in entries]
        key = ax.legend(
            handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
        )
        for text in key.get_texts():
            text.set(color=_outer_ink(ax, text.get_color()), **PLAIN)


def shortened(text: str, most: int) -> str:
    """The text, less its middle if it is too long."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - 1 - most // 2) :]}"


def short_hosts(hosts: Sequence[str]) -> list[str]:
    """Host names without the domain, if they all have the same one and are not addresses."""
    domains = {host.partition(".")[2] for host in hosts}
    if len(domains) == 1 and not domains.pop().replace(".", "").isdigit():
        hosts = [host.partition(".")[0] for host in hosts]
    return [shortened(host, 22) for host in hosts]


def natural(name: str) -> str:
    """A sort key that puts node2 before node10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)
