"""Constraints: which nodes a worker may go to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Self

from raddle._core import constraint as core
from raddle._core.cluster import TagCounts
from raddle.base.arguments import whole_number
from raddle.base.errors import ConstraintError, InputError
from raddle.base.read_only import read_only
from raddle.base.shown import Shown
from raddle.base.units import Duration, counted, parse_duration
from raddle.model.cluster import Cluster
from raddle.model.tags import Containers, add_tags, check_tag

Names = str | Iterable[str]
Bound = str | int | None

_UNLIMITED = 2**31 - 1


@read_only
class Constraint(Shown):
    """An immutable, hashable and picklable rule on where workers may go.

    Build one with `attribute`, `max_per_node` and the like, or with `parse_constraint`, and combine them
    with ``&``, ``|`` and ``~``. ``Constraint()`` allows every node. ``str()`` parses back equal.
    """

    __slots__ = ("_core",)

    def __init__(self) -> None:
        self._core = core.Constraint()

    @classmethod
    def _from_core(cls, constraint: core.Constraint) -> Self:
        wrapped = cls.__new__(cls)
        wrapped._core = constraint
        return wrapped

    def __and__(self, other: Constraint | str) -> Constraint:
        return _join(core.both, self, other)

    def __rand__(self, other: str) -> Constraint:
        return _join(core.both, other, self)

    def __or__(self, other: Constraint | str) -> Constraint:
        return _join(core.either, self, other)

    def __ror__(self, other: str) -> Constraint:
        return _join(core.either, other, self)

    def __invert__(self) -> Constraint:
        return Constraint._from_core(core.negation(self._core))

    def __bool__(self) -> NoReturn:
        raise ConstraintError(
            "a constraint is not true or false: write &, | and ~ in place of and, or and not"
        )

    def __eq__(self, other: object) -> bool:
        return self._core == other._core if isinstance(other, Constraint) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return str(self._core)

    def __repr__(self) -> str:
        return f"parse_constraint({str(self)!r})"

    def __reduce__(self) -> tuple[Callable[[str], Constraint], tuple[str]]:
        return parse_constraint, (str(self),)

    def or_after(self, wait: Duration, fallback: Constraint | str | None = None) -> Constraint:
        """Allow `fallback` too (by default, any node) once a worker has waited for `wait`.

        Every wait in a constraint is measured from when the worker began to wait. With a wait of 0, this
        constraint is preferred, and `fallback` takes the workers for which it has no room.
        """
        later = core.after_waiting(parse_duration(wait, "the wait"), as_constraint(fallback)._core)
        return Constraint._from_core(core.either(self._core, later))

    def stages(self) -> list[tuple[timedelta, Constraint]]:
        """Return each wait at which the constraint widens, from 0, with what it allows from then on."""
        return [(wait, Constraint._from_core(stage)) for wait, stage in self._core.stages()]

    def simplify(self) -> Constraint:
        """Return a constraint that means the same, with like tests merged; ``nowhere`` for a contradiction."""
        return Constraint._from_core(self._core.simplify())

    def is_contradiction(self) -> bool:
        """Return whether the constraint surely allows no node of any cluster, however long a worker waits."""
        return self._core.is_contradiction()

    def to_dict(self) -> dict[str, Any]:
        """Return the tree as plain data, in Hadoop's terms where it has them."""
        return self._core.to_dict()

    def evaluate(
        self,
        cluster: Cluster,
        *,
        tags: Mapping[str, Containers] | None = None,
        tag: str = "worker",
        waited: Duration = timedelta(0),
    ) -> AllowedHosts:
        """Return the hosts to which the constraint lets one more worker go, and why not the others.

        Whether a node is running, or has room, is left to `place`.

        Args:
            cluster: The nodes to test.
            tags: Where containers already are, by tag, as for `place`: ``{"zk": ["n1", "n2"]}``.
            tag: The new worker's group, which caps, `spread` and `same` count.
            waited: How long the worker has waited, for a timed fallback.
        """
        if not isinstance(cluster, Cluster):
            raise InputError(f"cluster must be a Cluster, got {type(cluster).__name__}")
        check_tag(tag)
        counts = TagCounts()
        add_tags(counts, cluster, tags)
        stage = self._core.stage_after(parse_duration(waited, "waited"))
        return AllowedHosts(cluster, core.evaluate(stage, cluster._core, tag, counts))


@read_only
class AllowedHosts:
    """The hosts that a constraint allows: they can be counted, tested with ``in`` and iterated over."""

    def __init__(self, cluster: Cluster, evaluation: core.Evaluation) -> None:
        self._cluster, self._core = cluster, evaluation

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        """Their names, in the cluster's order."""
        return tuple(self._core.hosts(self._cluster._core))

    @property
    def reasons(self) -> dict[str, int]:
        """The other nodes, each counted under the first reason against it: ``{"43 lack os=rhel9": 43}``."""
        return dict(self._core.reasons())

    def __len__(self) -> int:
        return len(self._core)

    def __iter__(self) -> Iterator[str]:
        return iter(self.hosts)

    def __contains__(self, host: object) -> bool:
        return isinstance(host, str) and any(node in self._core for node in self._cluster._core.resolve(host))

    def __repr__(self) -> str:
        summary = f"{len(self):,} of {counted(len(self._cluster), 'node')} allowed"
        return f"{summary}: {', '.join(self.reasons)}" if self.reasons else summary


class SpecEntry(NamedTuple):
    """One entry of a placement spec: `count` containers with `tag`, under `constraint` if it has one."""

    tag: str
    count: int  # type: ignore[assignment]
    constraint: Constraint | None


def parse_constraint(text: str) -> Constraint:
    """Read an expression such as ``and(os=rhel9:notin,node,zk)``. Bad text raises `ConstraintError`."""
    parsed = object.__new__(Constraint)  # Not _from_core: that call would cost a tenth of the whole.
    try:
        parsed._core = core.parse_constraint(text)
    except (TypeError, UnicodeEncodeError):
        _text(text, "a constraint")
        raise
    return parsed


def parse_spec(text: str) -> list[SpecEntry]:
    """Read a spec such as ``zk(3),notin,node,zk:hbase(5)``, or the older ``zk=3,notin,node,zk:hbase=5``."""
    return [
        SpecEntry(tag, count, None if constraint is None else Constraint._from_core(constraint))
        for tag, count, constraint in core.parse_spec(_text(text, "a spec"))
    ]


def as_constraint(where: Constraint | str | None) -> Constraint:
    """Return a ``where=`` argument as a constraint: text is parsed, and None allows every node."""
    if where is None:
        return Constraint()
    if isinstance(where, Constraint):
        return where
    if isinstance(where, str):
        return parse_constraint(where)
    raise ConstraintError(f"expected a Constraint or its text, got {type(where).__name__}")


def attribute(
    name: str,
    *values: Names,
    at_least: Bound = None,
    above: Bound = None,
    at_most: Bound = None,
    below: Bound = None,
) -> Constraint:
    """Allow nodes whose attribute `name` has one of `values`, and is within the bounds that are given.

    A bound is a whole number or a dotted version, such as ``535`` or ``"12.4"``, and is compared part by part. A
    node whose value is neither does not pass it. The ``~`` of any of these also allows nodes that lack the attribute.
    """
    checked = _text(name, "an attribute's name")
    bounds = {"at_least": at_least, "above": above, "at_most": at_most, "below": below}
    tests = [
        core.compared(checked, core.Relation.__members__[relation], _bound(bound, relation))
        for relation, bound in bounds.items()
        if bound is not None
    ]
    if values or not tests:
        tests.insert(0, core.attribute_in(checked, _texts(values, "an attribute's value"), False))
    return Constraint._from_core(tests[0] if len(tests) == 1 else core.all_of(tests))


def label(name: str) -> Constraint:
    """Allow the nodes of a YARN partition. Labelled nodes are out of reach unless a constraint names them."""
    return Constraint._from_core(core.with_label(_text(name, "a label")))


def hosts(*names: Names) -> Constraint:
    """Allow these hosts, named by their long or short name or an alias, in any letter case."""
    return Constraint._from_core(core.on_hosts(_texts(names, "a host")))


def racks(*names: Names) -> Constraint:
    """Allow the nodes of these racks. The leading slash of a name may be left out."""
    return Constraint._from_core(core.on_racks(_texts(names, "a rack")))


def max_per_node(workers: int) -> Constraint:
    """Allow at most this many of the group's workers on a node."""
    return Constraint._from_core(core.max_per("node", _count(workers, "max_per_node", least=1)))


def max_per_rack(workers: int) -> Constraint:
    """Allow at most this many of the group's workers in a rack."""
    return Constraint._from_core(core.max_per("rack", _count(workers, "max_per_rack", least=1)))


def max_per(scope: str, workers: int) -> Constraint:
    """Allow at most this many of the group's workers for each value of `scope`.

    A scope is ``"node"``, ``"rack"`` or an attribute's name. A node that lacks the attribute fails every test in it.
    """
    return Constraint._from_core(core.max_per(_text(scope, "scope"), _count(workers, "max_per", least=1)))


def spread(scope: str) -> Constraint:
    """Keep the group's counts within one of each other, over the values of `scope` that have an allowed node.

    A value whose nodes are full holds the others back. Use ``prefer(spread(scope))`` to go on without it.
    """
    return Constraint._from_core(core.spread_over(_text(scope, "scope")))


def same(scope: str) -> Constraint:
    """Keep all the group's workers in one value of `scope`, whichever can hold them.

    Of those that can, it is the best for their preferences, then for their data, and then the tightest fit.
    """
    return Constraint._from_core(core.in_same(_text(scope, "scope")))


def prefer(constraint: Constraint | str) -> Constraint:
    """Allow every node, but use the free room of those that pass `constraint` first, even before locality.

    It adds no wait. Several preferences count in the order in which they are written.
    """
    if constraint is None:
        raise ConstraintError("expected a Constraint or its text, got None")
    return Constraint._from_core(core.preferring(as_constraint(constraint)._core))


def affinity(*tags: Names, scope: str = "node", namespace: str = "self") -> Constraint:
    """Allow nodes whose `scope` already holds a container of every one of `tags`. See `cardinality`."""
    return cardinality(*tags, min=1, scope=scope, namespace=namespace)


def anti_affinity(*tags: Names, scope: str = "node", namespace: str = "self") -> Constraint:
    """Allow nodes whose `scope` holds no container with any of `tags`. See `cardinality`."""
    return cardinality(*tags, max=0, scope=scope, namespace=namespace)


def cardinality(
    *tags: Names, min: int = 0, max: int | None = None, scope: str = "node", namespace: str = "self"
) -> Constraint:
    """Allow nodes in whose `scope` each of `tags` is on `min` to `max` containers.

    As in Hadoop, the new worker is not counted: ``max=1`` on its own tag allows two on a node.

    Args:
        tags: Allocation tags. A group's name is its workers' tag.
        min: The fewest containers.
        max: The most, if there is a limit.
        scope: Where to count: on the ``"node"``, in its ``"rack"``, or among the nodes with its value of an attribute.
        namespace: Whose containers: ``self``, ``not-self``, ``all``, ``app-id/ID`` or ``app-tag/TAG``.
    """
    spaces = core.TagNamespace.__members__
    space, _, application = _text(namespace, "namespace").partition("/")
    if space.lower() not in spaces:
        raise ConstraintError(
            f"namespace must be self, not-self, all, app-id/ID or app-tag/TAG; got {namespace!r}"
        )
    names = _texts(tags, "a tag")
    for name in names:
        if "/" in name and name.partition("/")[0] in spaces:
            raise ConstraintError(f"the tag {name!r} starts with a namespace; give that as namespace=")
    bounds = _count(min, "min"), _UNLIMITED if max is None else _count(max, "max")
    return Constraint._from_core(
        core.tag_count(_text(scope, "scope"), spaces[space.lower()], application, names, *bounds)
    )


def all_of(parts: Iterable[Constraint | str]) -> Constraint:
    """Allow what every one of `parts` allows: ``&`` for a whole list at once."""
    return Constraint._from_core(core.all_of(_parts(parts)))


def any_of(parts: Iterable[Constraint | str]) -> Constraint:
    """Allow what any of `parts` allows: ``|`` for a whole list at once."""
    return Constraint._from_core(core.any_of(_parts(parts)))


def _parts(parts: Iterable[Constraint | str]) -> list[core.Constraint]:
    if isinstance(parts, str) or not isinstance(parts, Iterable):
        raise ConstraintError(f"expected a list of constraints, got {parts!r:.80}")
    return [as_constraint(part)._core for part in parts]


def _join(
    joint: Callable[[core.Constraint, core.Constraint], core.Constraint],
    left: Constraint | str,
    right: Constraint | str,
) -> Constraint:
    if left is None or right is None:
        raise ConstraintError("expected a Constraint or its text, got None")
    return Constraint._from_core(joint(as_constraint(left)._core, as_constraint(right)._core))


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise ConstraintError(f"{what} must be a string, got {value!r}") from None
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise ConstraintError(
            f"{what} is not valid Unicode, at character {error.start + 1}", error.start
        ) from None
    return value


def _texts(arguments: Iterable[Names], what: str) -> list[str]:
    """Check names that were given one by one, in lists, or both."""
    lists = ([a] if isinstance(a, str | bytes) or not isinstance(a, Iterable) else a for a in arguments)
    return [_text(name, what) for names in lists for name in names]


def _bound(value: str | int, what: str) -> str:
    if isinstance(value, float):  # 12.10 would be read as 12.1.
        raise ConstraintError(f"{what} must be a whole number, or a version in quotes; got {value!r}")
    if isinstance(value, str):
        return _text(value, what)
    return str(whole_number(value, what, most=2**63, error=ConstraintError))


def _count(value: int, what: str, *, least: int = 0) -> int:
    return whole_number(value, what, least=least, most=_UNLIMITED, error=ConstraintError)
