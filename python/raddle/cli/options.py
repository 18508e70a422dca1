"""The options that several commands share, and what they come to."""

import argparse
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from raddle._core import MAX_WORKERS
from raddle.base.errors import InputError
from raddle.base.units import parse_memory
from raddle.cli import output
from raddle.inputs.near import as_blocks, merged, to_share
from raddle.model.blocks import Blocks
from raddle.model.cluster import Cluster
from raddle.model.constraints import Constraint, all_of, max_per_node, max_per_rack, parse_constraint
from raddle.model.resources import Resources
from raddle.worker.output import OUTPUT_VARIABLE
from raddle.worker.share import BLOCKS_VARIABLE

_YARN = "yarn, found by HADOOP_CONF_DIR or in /etc/hadoop/conf; a configuration folder; a ResourceManager's HOST:PORT"

Value = TypeVar("Value")


class _OneValue(argparse.Action):
    """Stores a value. Where argparse would let a second one replace it, this refuses."""

    _is_given = False

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        options: argparse.Namespace,
        value: object,
        _: str | None = None,
    ) -> None:
        if self._is_given and (first := getattr(options, self.dest)) != value:
            raise argparse.ArgumentError(self, f"takes one value, but was given {first} and {value}")
        self._is_given = True
        setattr(options, self.dest, value)


def command_parser(
    name: str, description: str, examples: str, usage: str | None = None
) -> argparse.ArgumentParser:
    """A parser for ``raddle NAME``, whose help ends with `examples`. It is good for one command line."""
    parser = argparse.ArgumentParser(
        prog=f"raddle {name}",
        usage=usage,
        description=description,
        epilog="examples:\n  " + examples.replace("\n", "\n  "),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.register("action", None, _OneValue)
    return parser


def by_name(pairs: Iterable[tuple[str, Value]], option: str) -> dict[str, Value]:
    """The values of a repeated ``NAME=VALUE`` option. They may be secrets, so no error shows them."""
    values: dict[str, Value] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name} two different values")
    return values


def application_parser(name: str, description: str, *further: str) -> argparse.ArgumentParser:
    """A parser for a command about one application on YARN. `further` are the options of further examples."""
    examples = (f"raddle {name} application_1767225600000_0042 {each}".strip() for each in ("", *further))
    parser = command_parser(name, description, "\n".join(examples))
    parser.add_argument("application", metavar="APPLICATION_ID", help="as `raddle list` shows it")
    add_yarn_options(parser)
    return parser


def add_yarn_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--on`` and ``--json``, for a command that only asks a cluster."""
    parser.add_argument("--on", default="yarn", metavar="CLUSTER", help=f"{_YARN} (default: yarn)")
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_workload(parser: argparse.ArgumentParser) -> None:
    """Add the options that `Workload.of` reads."""
    group = parser.add_argument_group("workers")
    group.add_argument("-n", "--workers", type=count, required=True, metavar="N", help="how many")
    group.add_argument("--cores", type=count, default=1, metavar="C", help="for each (default: 1)")
    group.add_argument("--memory", default="1g", metavar="M", help="for each, with a unit (default: 1g)")
    group.add_argument(
        "--resource", type=_resource, action="append", default=[], metavar="KIND=N", help="such as gpus=1"
    )

    group = parser.add_argument_group("placement")
    group.add_argument(
        "--near",
        action="append",
        default=[],
        metavar="DATA",
        help="the data to share out and be near: an hdfs:// or file:// URL, with wildcards; or a file that lists "
        "blocks, as hdfs fsck, WebHDFS or a CSV does; if it is repeated, all of them",
    )
    group.add_argument(
        "--whole-files",
        action="store_true",
        help="give all blocks of a file to one worker, as is always done for a compressed file",
    )
    group.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="CONSTRAINT",
        help="such as os=rhel9, 'driver>=535', 'spread(zone)' or 'same(rack)'; if it is repeated, all must hold",
    )
    group.add_argument("--max-per-node", type=count, metavar="K", help="at most K workers on a node")
    group.add_argument("--max-per-rack", type=count, metavar="K", help="at most K workers on a rack")
    group.add_argument(
        "--exclude", type=_hosts, action="extend", default=[], metavar="HOST,...", help="hosts to keep off"
    )

    group = parser.add_argument_group("cluster")
    group.add_argument(
        "--on",
        action="append",
        default=[],
        metavar="CLUSTER",
        help=f"local (the default); {_YARN}; or, repeated for a federation, NAME=CONF_DIR",
    )
    group.add_argument("--queue", type=utf8, help="the YARN queue (default: the cluster's)")
    group.add_argument(
        "--nodes",
        metavar="FILE",
        help="the nodes of a local cluster: a ResourceManager's /ws/v1/cluster/nodes reply, or a CSV "
        "(default: the hosts in --near, or else four virtual nodes)",
    )


def add_shipping(group: argparse._ArgumentGroup, whom: str) -> None:
    """Add the options for what containers get. `whom` says who runs in them."""
    group.add_argument(
        "--env",
        type=_variable,
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help=f"a variable for {whom}; without a value, the one that it has here",
    )
    group.add_argument(
        "--file",
        action="append",
        default=[],
        metavar="PATH",
        help=f"a file, folder or hdfs:// file for the working folder of {whom}; may be repeated",
    )
    group.add_argument(
        "--environment",
        metavar="PATH",
        help=f"for {whom}: a venv's or conda's folder; a conda-pack, venv or pex archive; or the nodes' "
        "venv:///PATH or conda:///PATH",
    )
    group.add_argument(
        "--file-system",
        action="append",
        default=[],
        metavar="URL",
        help="under Kerberos, a further HDFS to get a token for; may be repeated",
    )
    group.add_argument(
        "--viewer",
        type=utf8,
        action="append",
        default=[],
        metavar="USER|@GROUP",
        help="who else may see the application and read its logs; may be repeated",
    )


@dataclass(frozen=True)
class Workload:
    """The workers that a command is about, and the cluster that they are for.

    Attributes:
        on: "local", a single YARN cluster as ``--on`` names it, or configuration folders by sub-cluster.
        queue: The queue on YARN.
        nodes: The file that lists a local cluster's nodes.
    """

    count: int
    size: Resources
    near: Blocks | None
    where: Constraint | None
    exclude: list[str]
    on: str | dict[str, str]
    queue: str | None
    nodes: str | None

    @classmethod
    def of(cls, options: argparse.Namespace) -> "Workload":
        """Check the options, and then read the blocks."""
        amounts = {"cores": options.cores, "memory": parse_memory(options.memory, "--memory")}
        if not amounts["memory"]:
            raise InputError("--memory must be more than 0")
        size = Resources.from_amounts(amounts | by_name(options.resource, "--resource"))
        parts = list(map(parse_constraint, options.where))
        caps = [(max_per_node, options.max_per_node), (max_per_rack, options.max_per_rack)]
        parts += [cap(most) for cap, most in caps if most]
        on = _target(options.on)
        real = [each for each in (on.values() if isinstance(on, dict) else [on]) if each != "local"]
        if options.nodes is not None and on != "local":
            other = "a real one" if real else "a federation"
            raise InputError(f"--nodes describes a local cluster, and --on names {other}; give one of them")
        if options.queue is not None and not real:
            raise InputError("--queue is for a real cluster; add --on yarn")
        if options.nodes == "-" and "-" in options.near:
            raise InputError("--nodes and --near cannot both read standard input")
        listings = {source: as_blocks(_file(source), real) for source in dict.fromkeys(options.near)}
        for source in (source for source, blocks in listings.items() if not blocks):
            output.note(f"{source} lists no blocks, so there is nothing to be near")
        near = to_share(merged(listings.items()) if listings else None, options.whole_files)
        where = all_of(parts) if parts else None
        return cls(options.workers, size, near, where, options.exclude, on, options.queue, options.nodes)

    @property
    def clusters(self) -> dict[str, str]:
        """`on` by the name of each site, which is empty outside a federation."""
        return self.on if isinstance(self.on, dict) else {"": self.on}

    def local_cluster(self) -> Cluster:
        """The nodes in ``--nodes``, or else made-up ones that the workers' size does not limit."""
        if self.nodes is not None:
            return Cluster.read(_file(self.nodes))
        if self.near is not None and self.near.hosts:
            return Cluster.around(self.near, size=self.size, count=self.count)
        return Cluster.virtual(size=self.size, count=self.count)


def _target(given: list[str]) -> str | dict[str, str]:
    if not given:
        return "local"
    # A slash before the "=" makes it part of a folder's name.
    named = [each.split("=", 1) for each in given if "=" in each.partition("/")[0]]
    if len(given) == 1 and not named:
        return given[0]
    if len(named) < len(given) or not all(map(all, named)):
        raise InputError("for a federation, each --on is NAME=CONF_DIR; got " + ", ".join(given))
    folders = dict(named)
    if len(folders) < len(named):
        raise InputError("two of --on have the same name: " + ", ".join(given))
    return folders


def _file(path: str) -> str:
    return "/dev/stdin" if path == "-" else path


def utf8(text: str) -> str:
    """An option's value that must be text. Paths and the workers' arguments may be any bytes."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise argparse.ArgumentTypeError(f"is not UTF-8 text: {os.fsencode(text)!r}") from None
    return text


def count(text: str) -> int:
    """An option's value that counts workers or cores."""
    if not text.isdecimal() or len(text) > 18 or not 1 <= int(text) <= MAX_WORKERS:
        raise argparse.ArgumentTypeError(f"must be from 1 to the limit of {MAX_WORKERS:,}; got {text!r}")
    return int(text)


def _resource(text: str) -> tuple[str, int]:
    kind, _, amount = utf8(text).partition("=")
    if kind in ("cores", "vcores", "memory", "memory-mb"):
        raise argparse.ArgumentTypeError("give cores with --cores, and memory with --memory")
    if not kind or not amount.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a kind and a whole number, such as gpus=1; got {text!r}")
    return kind, int(amount)


def _variable(text: str) -> tuple[str, str]:
    from raddle.driver.definition import OWN_VARIABLES  # `raddle plan` would load it for nothing.

    name, equals, value = text.partition("=")
    if not name:
        raise argparse.ArgumentTypeError("needs a name, as in LANG=C")
    if name in (*OWN_VARIABLES, BLOCKS_VARIABLE, OUTPUT_VARIABLE):
        raise argparse.ArgumentTypeError(f"raddle sets {name} for each worker; choose another name")
    if not equals and name not in os.environ:
        raise argparse.ArgumentTypeError(f"{name} is not set here; write {name}=VALUE")
    return name, value if equals else os.environ[name]


def _hosts(text: str) -> list[str]:
    return utf8(text).replace(",", " ").split()
