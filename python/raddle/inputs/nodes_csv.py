"""A CSV file with a row for each node."""

import logging
import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from raddle._core import MAX_NODES
from raddle.base.errors import InputError
from raddle.base.units import bytes_in
from raddle.inputs.fields import host_of, state_named
from raddle.inputs.headings import by_spelling, plain_heading, split_unit
from raddle.inputs.source import Source
from raddle.inputs.table import Table
from raddle.model.cluster import DEFAULT_NODE_SIZE, Node
from raddle.model.resources import Resources

logger = logging.getLogger(__name__)

_FIELDS = by_spelling(
    {
        "host": "host, hosts, host name, node, nodes, node name, node host name, node id, server, fqdn",
        "rack": "rack, rack name, rack id",
        "label": "label, labels, node label, node labels, partition",
        "address": "address, addresses, ip, ip address, alias, aliases",
        "state": "state, node state",
        "site": "site, sub cluster",
        "attributes": "attributes, node attributes",
    }
)
_KINDS = by_spelling(
    {
        "cores": "cores, core, v cores, v core, virtual cores, cpus, cpu, v cpus, v cpu, cpu cores",
        "memory": "memory, mem, ram",
        "gpus": "gpus, gpu, yarn io gpu",
        "fpgas": "fpgas, fpga, yarn io fpga",
    }
)
_PARTS = by_spelling(
    {
        "total": "total, capacity, num, count",
        "used": "used, allocated",
        "free": "free, available, avail",
    }
)
_ITEM = re.compile(r"[^\s,;|]+")
_EXPLICIT = re.compile(r"(attribute|resource|used|free)\s*:\s*(\S+)", re.IGNORECASE)
_EXPECTED = "a ResourceManager's nodes reply, or a CSV with a header such as host,rack,cores,memory"
_YARN_NODE_LIST = re.compile(
    r"^[^\w\n]*Node-Id\W+Node-State\W+Node-Http-Address", re.MULTILINE | re.IGNORECASE
)
_SAVE_REPLY = "curl -H 'Accept: application/json' http://RM:8088/ws/v1/cluster/nodes > nodes.json"
_AS_ATTRIBUTE = "write 'attribute:' before it to keep it as an attribute"


class _Column(NamedTuple):
    """A heading's meaning. `role` is one of `_FIELDS`, `_PARTS` of the kind `name`, or "attribute".

    An attribute is `verbatim` if its heading begins with ``attribute:``.
    """

    role: str
    name: str = ""
    unit: str = ""
    verbatim: bool = False


def read(source: Source) -> list[Node]:
    """The nodes in the file. A row that is repeated counts once."""
    if _YARN_NODE_LIST.search(source.head):
        raise source.error(
            f"`yarn node -list` gives no table of the nodes' sizes and racks; save a list that has them: {_SAVE_REPLY}"
        )
    table = Table(source, _known_column, _EXPECTED)
    columns = _columns(table)
    nodes: dict[tuple[str, str], tuple[int, Node]] = {}
    rows = list(islice(table.rows(), MAX_NODES + 1))
    if len(rows) > MAX_NODES:
        raise source.error(f"there are more nodes than the limit of {MAX_NODES:,}", rows[-1][0])
    maker = _NodeMaker(table, columns)
    spellings = _Spellings({column.name for column in columns if column.verbatim})
    for line, row in rows:
        try:
            node = maker.node([unicodedata.normalize("NFC", cell) for cell in row])
            spellings.check(node, line)
        except InputError as error:
            raise source.error(error, line) from None
        earlier_line, earlier = nodes.setdefault((node.site, node.host.lower().rstrip(".")), (line, node))
        if earlier is not node and earlier != node:
            raise source.error(f"{node.host} is also on line {earlier_line}, with other values", line)
    _warn_of_assumed_sizes(source, columns)
    return [node for _, node in nodes.values()]


def _warn_of_assumed_sizes(source: Source, columns: list[_Column]) -> None:
    given = {column.name for column in columns if column.role in ("total", "free")}
    if assumed := {kind: amount for kind, amount in DEFAULT_NODE_SIZE.items() if kind not in given}:
        logger.warning(
            "%s has no column for %s, so each node is taken to have %s. Add that, or save the real sizes: %s",
            source.name,
            " or ".join(assumed),
            Resources.from_amounts(assumed),
            _SAVE_REPLY,
        )


class _Spellings:
    """Refuses ``SSD`` after ``ssd``: constraints tell them apart, and would silently miss one."""

    def __init__(self, verbatim: set[str]) -> None:
        self._verbatim = verbatim
        self._passed: set[tuple[str, str]] = set()
        self._firsts: dict[tuple[str, str], tuple[str, int]] = {}

    def check(self, node: Node, line: int) -> None:
        places = ("the rack", node.rack), ("the label", node.label), ("the site", node.site)
        values = (*places, *node.attributes.items())
        if self._passed.issuperset(values):
            return
        for name, value in values:
            loosely = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
            first, first_line = self._firsts.setdefault((name, loosely), (value, line))
            if first != value and name not in self._verbatim:
                way_out = f", or head the column 'attribute:{name}'" if name in node.attributes else ""
                raise InputError(
                    f"{name} is {value!r:.80} here and {first!r:.80} on line {first_line}, "
                    f"which count as different; spell them alike{way_out}"
                )
        self._passed.update(values)


def _known_column(heading: str) -> _Column | None:
    if explicit := _EXPLICIT.fullmatch(heading):
        role, name = explicit[1].lower(), explicit[2]
        if role == "attribute":
            return _Column(role, name, verbatim=True)
        return _Column("total" if role == "resource" else role, _KINDS.get(plain_heading(name), name))
    words = plain_heading(heading)
    if words in _FIELDS:
        return _Column(_FIELDS[words])
    words, unit = split_unit(words)
    parts = [_PARTS[word] for word in words.split() if word in _PARTS]
    kind = _KINDS.get(" ".join(word for word in words.split() if word not in _PARTS))
    if kind is None or len(parts) > 1 or (unit and kind != "memory") or "%" in heading:
        return None
    return _Column(parts[0] if parts else "total", kind, unit)


def _columns(table: Table) -> list[_Column]:
    columns = [
        _known_column(heading) or _Column("attribute", _attribute(heading)) for heading in table.headings
    ]
    meanings = [(column.role, column.name) for column in columns]
    unknown = [heading for heading in table.headings if not _known_column(heading)]
    if {"path", "offset", "length", "block"} & set(map(plain_heading, unknown)):
        raise table.error("these columns describe blocks, not nodes")
    first_at: dict[tuple[str, str], int] = {}
    for at, (heading, meaning) in enumerate(zip(table.headings, meanings, strict=True)):
        if heading and (first := first_at.setdefault(meaning, at)) != at:
            raise table.error(f"the columns {table.headings[first]!r:.80} and {heading!r:.80} mean the same")

    present = {name or role for role, name in meanings if role != "attribute"}
    absent = {
        spelling: name for spelling, name in (_FIELDS | _KINDS).items() if name == spelling not in present
    }
    absent.pop("site", None)  # Too close to "size".
    table.refuse_near_misses(unknown, absent, _AS_ATTRIBUTE)
    for heading in unknown:  # Such as "Physical cores": a default size in its place would be a silent fault.
        named = {_KINDS.get(word) for word in plain_heading(heading).split()} - present
        for kind in filter(named.__contains__, ("cores", "memory")):
            raise table.error(f"the column {heading!r:.80} is unknown; call it {kind!r}, or {_AS_ATTRIBUTE}")
    if "host" not in present and "address" not in present:
        raise table.error(f"no column is called 'host'; they are {', '.join(table.headings):.200}")
    return columns


def _attribute(heading: str) -> str:
    """``OS`` and ``Disk`` are taken for a style of heading, and ``diskType`` for the attribute's spelling."""
    styled = heading.isupper() or heading.istitle() or heading == heading.capitalize()
    return "_".join((heading.lower() if styled else heading).split())


class _NodeMaker:
    """Makes nodes of rows. A cluster has few kinds of machine, so each set of sizes is worked out once."""

    def __init__(self, table: Table, columns: list[_Column]) -> None:
        self._table, self._columns = table, columns
        self._amounts_at = [at for at, column in enumerate(columns) if column.role in _PARTS]
        self._fields_at = {column.role: at for at, column in enumerate(columns) if column.role in _FIELDS}
        self._attributes_at = [
            (column, at) for at, column in enumerate(columns) if column.role == "attribute" and column.name
        ]
        self._needed_at = [
            at
            for at in self._amounts_at
            if columns[at].role != "used" and columns[at].name in DEFAULT_NODE_SIZE
        ]
        self._sizes: dict[tuple[str, ...], tuple[Resources, Resources]] = {}

    def node(self, row: list[str]) -> Node:
        sizes = tuple(map(row.__getitem__, self._amounts_at))
        amounts = None if sizes in self._sizes else self._amounts(sizes)
        fields = {role: row[at] for role, at in self._fields_at.items()}
        names = list(map(host_of, _ITEM.findall(fields.get("address", ""))))
        host = host_of(fields["host"]) if fields.get("host") else names[0] if names else ""
        if not host:
            raise InputError("the host is empty")
        state = state_named(fields.get("state") or "running")
        for at in self._needed_at:
            if not row[at] and state == "running":
                raise InputError(f"{self._table.headings[at]} has no value for {host}")
        if amounts is not None:
            self._sizes[sizes] = _capacity_and_use(**amounts)
        capacity, used = self._sizes[sizes]

        attributes = _pairs(fields["attributes"]) if "attributes" in fields else {}
        for column, at in self._attributes_at:
            if cell := row[at]:
                is_truth = not column.verbatim and cell.lower() in (
                    "true",
                    "false",
                )  # Spreadsheets write TRUE.
                attributes[column.name] = cell.lower() if is_truth else cell
        rack = fields.get("rack", "")
        return Node(
            host,
            rack=rack and "/" + rack.removeprefix("/"),
            resources=capacity,
            used=used,
            attributes=attributes,
            label=fields.get("label", ""),
            state=state,
            aliases=tuple([name for name in names if name != host]),
            site=fields.get("site", ""),
        )

    def _amounts(self, cells: Iterable[str]) -> dict[str, dict[str, int]]:
        amounts: dict[str, dict[str, int]] = {"total": {}, "used": {}, "free": {}}
        for at, cell in zip(self._amounts_at, cells, strict=True):
            column, heading = self._columns[at], self._table.headings[at]
            amounts[column.role][column.name] = _amount(self._table, column, heading, cell) if cell else 0
        return amounts


def _amount(table: Table, column: _Column, heading: str, cell: str) -> int:
    if column.name != "memory":
        return table.count(cell, heading)
    number, unit = table.quantity(cell, heading)
    if number and not (unit or column.unit):
        raise InputError(
            f"{heading} is {cell!r}, with no unit; write one in the cell ('{cell}g') or in the header "
            f"('{heading} (GB)' or '{heading} (MB)')"
        )
    return math.ceil(number * bytes_in(unit or column.unit or "b", heading) / 2**20)


def _capacity_and_use(
    total: dict[str, int], used: dict[str, int], free: dict[str, int]
) -> tuple[Resources, Resources]:
    for kind, left in free.items():
        capacity = total.setdefault(kind, used.get(kind, 0) + left)
        if left > capacity:
            raise InputError(f"more {kind} is free than the node has")
        used[kind] = capacity - left
    return Resources.from_amounts({**DEFAULT_NODE_SIZE, **total}), Resources.from_amounts(used)


def _pairs(cell: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in _ITEM.findall(re.sub(r" ?= ?", "=", cell))]
    if not all(name and equals for name, equals, _ in pairs):
        raise InputError(f"attributes must look like 'os=rhel9 disk=ssd', got {cell!r:.80}")
    return {name: value for name, _, value in pairs}
