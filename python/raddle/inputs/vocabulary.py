"""What single words mean, for the core's readers. They ask about each spelling once."""

from typing import Any

from numpy.typing import NDArray

from raddle._core.inputs import Texts
from raddle.base.units import bytes_in
from raddle.hadoop.striping import Striping
from raddle.inputs.fields import replica_at
from raddle.inputs.headings import is_unit
from raddle.model.blocks import Blocks, Columns, Locations, Paths, unknown


class Words:
    """Answers as ``cpp/raddle/inputs/vocabulary.hpp`` describes, for one file."""

    is_unit = staticmethod(is_unit)
    bytes_in = staticmethod(bytes_in)
    striping = staticmethod(Striping.named)

    def __init__(self) -> None:
        self._locations = Locations()

    def location(self, place: str, rack: str) -> int:
        """The number of a replica's location. A `rack` that is not empty replaces its own."""
        replica = replica_at(place)
        return self._locations[replica._replace(rack="/" + rack.removeprefix("/")) if rack else replica]

    def blocks(self, paths: Texts, arrays: tuple[NDArray[Any], ...]) -> Blocks:
        """Blocks from a reader's result, in which locations have those numbers."""
        columns = Columns(*arrays)
        if not len(columns.held):
            columns = columns._replace(held=unknown(len(columns.replicas)))
        return Blocks._of(self._locations.described(), Paths(paths), columns)
