"""``raddle spark-submit``: run a PySpark job that was written for spark-submit."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

from raddle.base.errors import InputError
from raddle.cli import output
from raddle.cli.interrupts import interruptible
from raddle.cli.options import command_parser
from raddle.inputs.near import as_blocks
from raddle.inputs.spark_options import SETTINGS, split_options
from raddle.model.constraints import all_of

_OWN = "--where", "--near", "--environment"
_IN_THE_CLUSTER = "python", "-m", "raddle.cli.spark_submit"

_DESCRIPTION = """\
Run a PySpark job unchanged, with its executors in raddle's workers. It takes
spark-submit's options, in client or cluster mode, and three of its own."""

_EXAMPLES = """\
raddle spark-submit --master yarn --num-executors 20 --py-files lib.zip job.py 2027-01-01
raddle spark-submit --master yarn --deploy-mode cluster --near hdfs:///events job.py"""


def main(argv: Sequence[str]) -> int:
    """Run the job, or in cluster mode submit it. Returns its exit status."""
    if argv and argv[0] in ("-h", "--help"):
        _show_help()
    options, rest = split_options(argv, _OWN)
    if not rest:
        raise InputError("name the job after the options, as in: raddle spark-submit --master yarn job.py")
    script = _script(rest[0])
    where, near, environments = ([value for name, value in options if name == own] for own in _OWN)
    constraint = str(all_of(where)) if where else None
    _use_sites_spark()
    from raddle.spark import cluster_mode, conf, job

    settings = {"spark.app.name": Path(script).name} | conf.settings_of(options)
    if any(name in ("--verbose", "-v") for name, _ in options):
        output.note(f"Spark's settings, without their values: {', '.join(sorted(settings))}")
    _use_keytab(settings)
    blocks = as_blocks(near) if near else None
    given = job.Job(
        script, rest[1:], settings, constraint, blocks, environments[-1] if environments else None
    )
    mode = settings.get("spark.submit.deployMode") or "client"
    if mode not in ("client", "cluster"):
        raise InputError(f"--deploy-mode must be client or cluster, got {mode!r:.80}")
    if mode == "client":
        _note_other_python()
        return job.run(given, _announce)
    with interruptible():
        application_id, waits = cluster_mode.submit_job(given, _IN_THE_CLUSTER)
        _announce(application_id)
        return _wait(application_id) if waits else 0


def _script(text: str) -> str:
    url = urlsplit(text)
    if not text.endswith(".py"):
        raise InputError(f"raddle runs Python jobs, whose names end in .py; got {text!r:.200}")
    if url.scheme in ("hdfs", "local"):
        return text
    path = Path(unquote(url.path) if url.scheme == "file" else text)
    if not path.is_file():
        raise InputError(f"there is no job {text}: give a path on this machine, or an hdfs:// or local: URL")
    return str(path.absolute())


def _use_sites_spark() -> None:
    """As spark-submit does, read spark-env.sh, and take PySpark from SPARK_HOME."""
    home, package = os.environ.get("SPARK_HOME"), find_spec("pyspark")
    installed = home or (package and package.origin and Path(package.origin).parent)
    folder = os.environ.get("SPARK_CONF_DIR") or (installed and Path(installed, "conf"))
    if (
        folder
        and (script := Path(folder, "spark-env.sh")).is_file()
        and not os.environ.get("SPARK_ENV_LOADED")
    ):
        source = ["bash", "-c", 'set -a; . "$0" >&2; command -p env -0', str(script)]
        variables = subprocess.run(source, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL).stdout
        if not variables:
            raise InputError(f"{script} exits before its end")
        os.environb.update(entry.partition(b"=")[::2] for entry in variables.split(b"\0") if entry)
        os.environ["SPARK_ENV_LOADED"] = "1"
    if (home := os.environ.get("SPARK_HOME")) and Path(home, "python/pyspark/__init__.py").is_file():
        sys.path[1:1] = map(str, [Path(home, "python"), *Path(home).glob("python/lib/py4j-*.zip")])


def _use_keytab(settings: dict[str, str]) -> None:
    """Move ``--keytab`` and ``--principal`` to the variables by which both raddle and Hadoop log in."""

    def take(what: str) -> str:
        older, newer = (settings.pop(f"spark.{kind}.{what}", "") for kind in ("yarn", "kerberos"))
        return newer or older

    if keytab := take("keytab"):
        if not (principal := take("principal")):
            raise InputError("--keytab needs --principal, to say whom to log in as")
        if not (path := Path(keytab.removeprefix("local:").removeprefix("file:"))).is_file():
            raise InputError(f"--keytab names {keytab}, and there is no such file")
        os.environ.update(KRB5KEYTAB=str(path.absolute()), KRB5PRINCIPAL=principal)


def _note_other_python() -> None:
    name = next(filter(os.environ.get, ("PYSPARK_DRIVER_PYTHON", "PYSPARK_PYTHON")), None)
    if (
        name
        and (found := shutil.which(os.environ[name]))
        and Path(found).parent != Path(sys.executable).parent
    ):
        output.note(f"the driver runs in raddle's own Python, {sys.executable}, and not in that of {name}")


def _announce(application_id: str) -> None:
    """In the words of Spark's log, where Airflow and others look for the id."""
    print(f"Submitted application {application_id}", file=sys.stderr, flush=True)


def _wait(application_id: str) -> int:
    from raddle import yarn  # It loads protobuf.
    from raddle.yarn.managed.exits import exit_status_of

    ended = yarn.wait(application_id)
    output.note(f"{application_id} has ended, with final status: {ended.final_status.upper()}")
    if status := exit_status_of(ended):
        print(output.printable(ended.diagnostics), file=sys.stderr)
        output.note(f"its output: raddle logs {application_id} --worker driver")
    return status


def _show_help() -> None:
    usage = "raddle spark-submit [OPTIONS] JOB.py [ARGUMENT...]"
    parser = command_parser("spark-submit", _DESCRIPTION, _EXAMPLES, usage)
    own = parser.add_argument_group("raddle's")
    own.add_argument(
        "--where", metavar="CONSTRAINT", help="on every executor; if it is repeated, all must hold"
    )
    own.add_argument(
        "--near", metavar="DATA", help="to be near while no task prefers a host; may be repeated"
    )
    own.add_argument("--environment", metavar="PATH", help="for executors, and in cluster mode the driver")
    sparks = parser.add_argument_group("spark-submit's")
    sparks.add_argument("--conf", "-c", metavar="NAME=VALUE", help="any setting")
    sparks.add_argument("--properties-file", metavar="FILE", help="in place of spark-defaults.conf")
    sparks.add_argument("--load-spark-defaults", action="store_true", help="read that too")
    sparks.add_argument("--verbose", "-v", action="store_true", help="list the settings' names")
    for option, setting in SETTINGS.items():
        sparks.add_argument(option, metavar="X", help=setting)
    parser.parse_args(["--help"])


def _drive() -> int:
    _use_sites_spark()
    from raddle.spark import cluster_mode, job

    with output.warnings_shown():
        return job.run(cluster_mode.received(), _announce)


if __name__ == "__main__":
    sys.exit(_drive())
