"""The bases of objects that show themselves. `raddle.display` is not loaded until something is shown."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from raddle.base.extras import needing

if TYPE_CHECKING:
    import pandas

    from raddle.display.card import Card


class Shown:
    """Has a text form and an HTML form for IPython and Jupyter."""

    __slots__ = ()

    def _card(self) -> "Card":
        from raddle.display.cards import card_of

        return card_of(self)

    def _repr_html_(self) -> str:
        return self._card().html()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return self._card().bundle()


class Tabular(Shown):
    """Is shown, and also gives a table."""

    __slots__ = ()

    def to_frame(self) -> "pandas.DataFrame":
        """A pandas DataFrame, with the columns that docs/notebooks.md lists. It needs the ``plot`` extra."""
        from raddle.display.tables import table_of

        with needing("plot", "to_frame()"):
            import pandas
        return pandas.DataFrame(table_of(self))


class Live(Tabular):
    """A group. In a notebook its display follows it, until it has ended."""

    __slots__ = ()

    def _ipython_display_(self) -> None:
        from raddle.display.live import show

        show(self)


class LiveDisplay(Protocol):
    """What a driver needs of a display that follows one of its groups."""

    def catch_up(self) -> None:
        """Redraw now, if the group has changed. It raises no error."""


def progress_bar(
    doing: str, total: int, *, in_bytes: bool = False
) -> AbstractContextManager[Callable[[int], None]]:
    """A bar on a terminal or in a notebook. It gives a function that takes how much of `total` is done."""
    from raddle.display.progress import bar

    return bar(doing, total, in_bytes)
