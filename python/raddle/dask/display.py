"""How a Dask cluster shows itself in a notebook."""

from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from distributed import Status

from raddle.base.arguments import whole_number
from raddle.base.errors import RaddleError
from raddle.base.units import counted, describe_bytes
from raddle.display.card import Card
from raddle.display.notebook import is_in_notebook


def cluster_card(cluster: Any) -> Card:
    """The card of a `RaddleCluster`'s workers, with what its scheduler has of them."""
    name = f"Dask cluster {cluster.application.name}"
    if not hasattr(cluster, "service"):
        return Card(f"{name}: {'not started' if cluster.status == Status.created else cluster.status.name}")
    card: Card = cluster.service._card()
    card = replace(card, title=f"{name}: {card.title.partition(': ')[2]}")
    if cluster.status != Status.running:
        return card
    workers = list(cluster.scheduler.workers.values())
    threads = counted(sum(worker.nthreads for worker in workers), "thread")
    memory = describe_bytes(sum(worker.memory_limit or 0 for worker in workers))
    scaling = " It scales with the load." * cluster._is_adaptive()
    scheduler = f"The scheduler at {cluster.scheduler.address} has {threads} and {memory}.{scaling}"
    links = {"Dashboard": link} if (link := cluster.dashboard_link) else {}
    return replace(card, lines=[*card.lines, scheduler], links=links)


class Controls:
    """Fields and buttons that scale a cluster.

    Dask's own widget is not used. It draws the card on the scheduler's event loop, which reading a log would stall.
    """

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, cluster: Any) -> None:
        """Add them to the running cell, if this is a notebook that has ipywidgets."""
        from IPython.display import DisplayHandle

        if is_in_notebook() and find_spec("ipywidgets"):
            self._handle = self._handle or DisplayHandle()
            self._handle.display(scaling_widget(cluster)._repr_mimebundle_() | {"text/plain": ""}, raw=True)

    def remove(self) -> None:
        """Take them out of every cell. A widget that outlasts its kernel shows as an error."""
        if handle := self._handle:
            self._handle = None
            handle.update({"text/plain": ""}, raw=True)


def scaling_widget(cluster: Any) -> Any:
    """A row to set the number of workers, a row to let it follow the load, and a line for what was refused."""
    from ipywidgets import Button, HBox, IntText, Label, VBox

    target, refusal = cluster.service.status().target, Label()
    count, minimum, maximum = (
        IntText(value, description=name, layout={"width": "12em"})
        for name, value in [("Workers", target), ("Minimum", 0), ("Maximum", max(1, target))]
    )

    def scale() -> None:
        whole_number(count.value, "the number of workers")
        if cluster._is_adaptive():
            cluster._adaptive.stop()
        cluster.scale(count.value)

    def adapt() -> None:
        least = whole_number(minimum.value, "the minimum")
        cluster.adapt(minimum=least, maximum=whole_number(maximum.value, "the maximum", least=least))

    def button(name: str, act: Callable[[], None]) -> Any:
        def press(_: object) -> None:
            try:
                act()
            except RaddleError as error:  # Jupyter would hide it in its log.
                refusal.value = str(error)
            else:
                refusal.value = ""

        made = Button(description=name)
        made.on_click(press)
        return made

    return VBox(
        [HBox([count, button("Scale", scale)]), HBox([minimum, maximum, button("Adapt", adapt)]), refusal]
    )
