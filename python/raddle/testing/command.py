"""The command that runs a test cluster until it is interrupted."""

import argparse
import shlex
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from raddle.base.errors import InputError, RaddleError
from raddle.cli.options import command_parser
from raddle.testing.layout import as_nodes
from raddle.testing.yarn import YarnCluster


def main(argv: Sequence[str]) -> int:
    """Start a cluster, print the line that points a shell at it, and wait for Ctrl-C or SIGTERM."""
    options = vars(_parser().parse_args(argv))
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if label := options.pop("shared_label", None):
            nodes = as_nodes(options.get("nodes", 2 if "production" in options else 4), "nodes")
            options |= {"nodes": [replace(node, label=label) for node in nodes], "exclusive_labels": False}
        if (data := options.pop("data", None)) is not None:
            if not Path(data).is_dir():
                raise InputError(f"--data needs a folder, and there is no folder {data}")
            options["hdfs"] = True
        print("Starting Hadoop. The first run downloads it.", file=sys.stderr)
        with YarnCluster(**options) as yarn:
            if data is not None:
                print(f"Data: {yarn.put(data)}", file=sys.stderr)
            print(
                f"Nodes: {' '.join(yarn.hosts)}\nWeb: {yarn.web_url}\nLog: {yarn.log_file}", file=sys.stderr
            )
            print("Ctrl-C stops it. To use it from another shell:", file=sys.stderr)
            exports = (f"{name}={shlex.quote(value)}" for name, value in yarn.env.items())
            line = (
                shlex.join(yarn.on_client("bash"))
                if "production" in options
                else f"export {' '.join(exports)}"
            )
            print(line, flush=True)
            while True:
                signal.pause()
    except KeyboardInterrupt:
        return 0
    except RaddleError as error:
        print(f"raddle: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    finally:
        signal.signal(signal.SIGTERM, previous)


def _parser() -> argparse.ArgumentParser:
    description = "Run a real Hadoop cluster on this machine, for trying things."
    parser = command_parser("test-cluster", description, "raddle test-cluster --nodes 2 --hdfs")
    parser.argument_default = argparse.SUPPRESS
    parser.add_argument(
        "--nodes", type=int, metavar="N", help="nodes of 8 cores and 8 GiB (default: 4, or 2)"
    )
    parser.add_argument("--scheduler", choices=["capacity", "fair"], help="default: capacity")
    parser.add_argument("--hdfs", action="store_true", help="also run HDFS")
    parser.add_argument("--data", metavar="FOLDER", help="run HDFS, with this folder's files in hdfs:///data")
    parser.add_argument("--kerberos", action="store_true", help="secure it, with a KDC of its own")
    parser.add_argument(
        "--production",
        action="store_true",
        help="separate hosts and users, and Hadoop's defaults; needs root",
    )
    parser.add_argument("--https", action="store_true", help="with --production: HTTPS from a private CA")
    parser.add_argument("--shared-label", metavar="NAME", help="give every node this label, not exclusive")
    parser.add_argument("--hadoop", dest="version", metavar="VERSION", help="the Hadoop release")
    return parser
