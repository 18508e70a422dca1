"""``raddle run``: run a job's workers until each has succeeded."""

import argparse
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from raddle import Application, Cluster, Federation, Job, Local, Policy, place
from raddle._core.cluster import describe_duration
from raddle.base.errors import InputError, RaddleError
from raddle.base.units import parse_duration
from raddle.cli import output
from raddle.cli.detach import add_detaching, check_detaching, detach
from raddle.cli.interrupts import interruptible
from raddle.cli.live_transcript import LiveTranscript
from raddle.cli.options import Workload, add_shipping, add_workload, by_name, command_parser, utf8
from raddle.cli.progress import Progress
from raddle.cli.transcript import Transcript
from raddle.driver.errors import UnplaceableError, WaitTimeoutError
from raddle.events import GroupFailed, GroupSucceeded, WorkerEnded, WorkerStarted

_DESCRIPTION = """\
Run N copies of a command, near their blocks, until each has succeeded once.
One that fails or loses its node is run again. Each worker's output is printed,
whole, when it succeeds; with --follow, line by line as it comes.

A worker gets RADDLE_INDEX, RADDLE_COUNT, RADDLE_ATTEMPT, RADDLE_HOST and, with
--near, RADDLE_BLOCKS: the path of a JSON list of its blocks. With --together it
also gets RANK, WORLD_SIZE, MASTER_ADDR, MASTER_PORT and the like.

In Python, raddle.worker reads a worker's lines or rows, and writes its files for
--output. With that option, standard output is kept there and not printed.

The status is 0 if all succeeded and all their output was printed, 2 for bad
input, and otherwise 1."""

_EXAMPLES = """\
raddle run --near fsck.txt -n 4 --max-per-node 1 -- python work.py
raddle run --on yarn --queue etl -n 50 --memory 8g --timeout 10m -- ./scan
raddle run --near 'file:///logs/*.gz' -n 4 --output out -- python count.py
raddle run --on yarn -n 8 --file scan.py --environment env.tar.gz -- python scan.py
raddle run --on yarn --detach -n 50 --near hdfs:///data -- ./scan
raddle run --on east=conf/east --on west=conf/west -n 200 -- ./scan"""

_RETRIES = Policy().max_attempts - 1
_TICK = timedelta(milliseconds=250)


def main(argv: Sequence[str]) -> int:
    """Run the job, and report on it. Its failure is raised."""
    options = _parser().parse_args(argv)
    timeout = None if options.timeout is None else parse_duration(options.timeout, "--timeout")
    check_detaching(options)
    life = _life_of_job(options)
    env = by_name(options.env, "--env")
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        raise InputError("give the workers' command after --, as in: raddle run -n 4 -- python work.py")
    if options.follow and options.json:
        raise InputError("--follow and --json both want standard output; give one of them")
    work = Workload.of(options)
    policy = Policy(exclude=work.exclude)
    arguments = {"name": "worker", "command": command, "env": env, "output": options.output, **life}
    arguments |= {name: getattr(work, name) for name in ("count", "size", "near", "where")}
    if work.on != "local":
        options.file_system = [*options.file_system, *_named_in_hdfs(options)]
    if options.detach:
        output.line(detach(options, work, policy, arguments, timeout))
        return 0
    nodes = work.local_cluster() if work.on == "local" else None
    sites = {
        site: Local(nodes, log_dir=gettempdir()) if cluster == "local" else cluster
        for site, cluster in work.clusters.items()
    }
    on = Federation(sites) if isinstance(work.on, dict) else sites[""]
    is_shipping = options.file or options.environment  # Then the program may be among what is shipped.
    if isinstance(on, Local) and not is_shipping and not shutil.which(command[0], path=env.get("PATH")):
        raise InputError(_why_not_a_program(command[0]))

    with interruptible(), ExitStack() as last:
        shipped = {
            "files": options.file,
            "environment": options.environment,
            "file_systems": options.file_system,
            "viewers": options.viewer,
        }
        with Application(options.name, on=on, queue=work.queue, policy=policy, **shipped) as app:
            if options.events is not None:
                app.record_events(options.events)
            folders = _log_folders(sites)
            kind = LiveTranscript if options.follow else Transcript
            transcript = last.enter_context(kind(app, work.clusters, folders, as_json=options.json))
            if nodes is not None:
                _check_that_one_fits(work, nodes)
            job = app.add_job(**arguments)
            _follow(app, job, transcript, Progress(app, job, folders), timeout)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("run", _DESCRIPTION, _EXAMPLES, "raddle run -n N [OPTIONS] -- COMMAND...")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.add_argument("--json", action="store_true", help="print the result and output as one JSON object")
    parser.add_argument(
        "--follow",
        action="store_true",
        help="print every attempt's output as it comes, with each line's worker",
    )
    parser.add_argument("--events", metavar="FILE", help="save all that happens there, as JSON Lines")
    add_workload(parser)
    group = parser.add_argument_group("job")
    group.add_argument(
        "--name", type=utf8, default="raddle run", help="the application's, as YARN and --json show it"
    )
    add_shipping(group, "the workers")
    group.add_argument(
        "--output",
        metavar="FOLDER",
        help="a new or empty folder, here or hdfs://, for what the successful attempts write in RADDLE_OUTPUT",
    )
    group.add_argument(
        "--together",
        action="store_true",
        help="a gang: all start or none does, and when one fails all start again",
    )
    group.add_argument(
        "--retries",
        type=_retries,
        metavar="N",
        help=f"how often a worker that fails is run again (default: {_RETRIES})",
    )
    group.add_argument(
        "--keep-going", action="store_true", help="finish the other workers when one has used up its retries"
    )
    group.add_argument(
        "--time-limit", metavar="TIME", help="an attempt that runs longer, such as 2h, has failed"
    )
    group.add_argument(
        "--timeout",
        metavar="TIME",
        help="fail if workers wait this long, such as 5m, and none starts; running time does not count",
    )
    add_detaching(parser)
    return parser


def _retries(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 7):
        raise argparse.ArgumentTypeError(f"needs a whole number from 0 to 999999, got {text!r:.80}")
    return int(text)


def _life_of_job(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `add_job` that say what follows a failure."""
    if options.together and options.keep_going:
        raise InputError("a gang cannot go on without one of its workers: give --together or --keep-going")
    policy = None
    if options.retries is not None:
        # The limit on all the job's failures must not end it before a worker has had these retries.
        attempts = options.retries + 1
        policy = Policy(max_attempts=attempts, max_failures=min(attempts * options.workers + 1, 2**31 - 1))
    time_limit = None if options.time_limit is None else parse_duration(options.time_limit, "--time-limit")
    return {
        "together": options.together,
        "keep_going": options.keep_going,
        "time_limit": time_limit,
        "policy": policy,
    }


def _named_in_hdfs(options: argparse.Namespace) -> list[str]:
    """The file systems that the data's URLs name. Under Kerberos, workers need a token for each."""
    matches = (re.match(r"hdfs://[^/]+", url, re.IGNORECASE) for url in (*options.near, options.output or ""))
    return [match[0] for match in matches if match]


def _log_folders(sites: Mapping[str, Local | str]) -> dict[str, Path]:
    return {site: on.log_folder for site, on in sites.items() if isinstance(on, Local)}


def _check_that_one_fits(work: Workload, nodes: Cluster) -> None:
    """A real cluster may gain nodes or room, so workers wait for it. A local one never does."""
    fit = place(nodes, work.count, size=work.size, where=work.where, exclude=work.exclude).explain()
    if not fit.placed:
        raise UnplaceableError(str(fit), fit)
    for note in fit.notes:
        output.note(note)


def _why_not_a_program(name: str) -> str:
    if os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return f"{name} is a file, but not a program on PATH; name its interpreter, or write ./{name} and chmod +x"
    hint = "; no shell splits the command, so leave out the quotes or use sh -c" if " " in name else ""
    return f"there is no program {name!r:.200}{hint}"


def _follow(
    app: Application, job: Job, transcript: Transcript, progress: Progress, timeout: timedelta | None
) -> None:
    """Show what happens, until the job has succeeded and its output is printed, or an error is raised."""
    events, end = app.events(timeout="0s"), app.events(GroupSucceeded, GroupFailed, timeout=_TICK)

    def catch_up() -> None:
        with suppress(WaitTimeoutError):
            for event in events:
                progress.see(event)
                if isinstance(event, WorkerStarted):
                    transcript.begin(event.worker)
                if isinstance(event, WorkerEnded):
                    transcript.add(event, partial(progress.tell, event))
                else:
                    progress.tell(event)
        transcript.catch_up()

    try:
        while True:
            waited = progress.refresh()
            if timeout is not None and waited > timeout:
                limit = describe_duration(timeout)
                raise WaitTimeoutError(f"no worker started for {limit}, with {job.status()}\n{job.explain()}")
            with suppress(WaitTimeoutError):
                next(end, None)
            catch_up()  # A failing join reads a log too. This way, a silent node holds up both at once.
            with suppress(WaitTimeoutError):
                job.join(timeout="0s")
                break
    except RaddleError:
        catch_up()
        transcript.finish()
        raise
    catch_up()
    transcript.finish()
    transcript.check_delivered()
    progress.conclude()
