"""Runs in a container, and becomes an executor. It is sent as a file, so nodes need no raddle."""

import hashlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

SHIPPED = ".spark-"
"""What precedes the name of one of the job's files, as it is shipped."""

# An executor that has been decommissioned exits with 0. Its container stays until the driver has seen that
# and released it, or raddle would take the exit for a crash.
_RUN_AND_LINGER = '"$@" && exec sleep 60'


def main() -> None:
    """Replace this process with the executor that executor.json describes."""
    folder = Path(os.environ["RADDLE_FILES"])
    spec = json.loads((folder / "executor.json").read_text(encoding="utf-8"))
    executor_id = str(spec["first_id"] + int(os.environ["RADDLE_INDEX"]))
    host = os.environ["RADDLE_HOST"]
    container = Path.cwd()
    os.environ["PATH"] = (
        os.environ.get("PATH") or "/usr/local/bin:/usr/bin:/bin"
    )  # A node need not pass it on.

    if spec["is_local"]:
        host = loopback_address(host)
        (folder / "work").mkdir()
        os.chdir(folder / "work")  # Spark puts added files here, so it must not be the driver's folder.
        os.environ["SPARK_LOCAL_DIRS"] = os.environ["LOCAL_DIRS"] = os.environ["LOG_DIRS"] = str(Path.cwd())
    else:
        link_logs(spec["web_scheme"], spec["cluster_id"])
    modules = place(spec["shipped"], container)
    os.environ.update({name: search_path(value) for name, value in spec["variables"].items()})
    home = find_spark(spec["version"], spec["home"])
    Path("tmp").mkdir(exist_ok=True)
    os.environ.update(SPARK_HOME=str(home), SPARK_LOCAL_IP=host)
    prepend("PATH", str(Path(sys.executable).parent))
    be_python3(folder / "bin")
    prepend("LD_LIBRARY_PATH", search_path(spec["library_path"]))
    prepend("PYTHONPATH", os.pathsep.join(filter(None, [*modules, search_path(spec["python_path"])])))
    if "PEX" in os.environ:  # Spark starts the bare interpreter, which would not see what the pex holds.
        prepend("PYTHONPATH", os.pathsep.join(filter(None, sys.path)))

    inherited = [
        os.environ.get(name) for name in ("SPARK_CONF_DIR", "HADOOP_CONF_DIR", "SPARK_DIST_CLASSPATH")
    ]
    class_path = [search_path(spec["class_path"]), str(Path.cwd()), str(folder), str(home / "conf")]
    class_path += [str(home / "jars" / "*"), search_path(spec["hadoop_class_path"])]
    options = [f"-Djava.io.tmpdir={Path.cwd() / 'tmp'}"]
    options += [expanded(option.replace("{{EXECUTOR_ID}}", executor_id)) for option in spec["java_options"]]
    # The options may hold passwords, so Java reads them from a file.
    (folder / "java.options").write_text("\n".join(map(quoted, options)), encoding="utf-8")

    java = str(Path(os.environ["JAVA_HOME"], "bin", "java")) if os.environ.get("JAVA_HOME") else "java"
    command = [
        java,
        f"@{folder / 'java.options'}",
        "-cp",
        os.pathsep.join(filter(None, [*class_path, *inherited])),
    ]
    command += [*spec["arguments"], "--executor-id", executor_id, "--hostname", host]
    os.execvp("sh", ["sh", "-c", _RUN_AND_LINGER, "executor", *command])


def place(kinds: "dict[str, str]", container: Path) -> "list[str]":
    """Give the shipped files their names in the working folder, and return where Python is to look for modules.

    If one of those names is taken, as ``environment`` can be, it moves to a folder of its own first.
    """
    if any(map(os.path.lexists, kinds)):
        os.chdir(tempfile.mkdtemp(prefix="spark-", dir="."))
    here = Path.cwd()
    os.environ["PWD"] = str(here)
    modules = []
    for name, kind in kinds.items():
        source = container / (SHIPPED + name)
        if kind == "archive":
            unpack(source, here / name)
        else:
            (here / name).symlink_to(source)
        if kind == "python":
            modules.append(str(here if name.endswith(".py") else here / name))
    return list(dict.fromkeys(modules))


def unpack(archive: Path, target: Path) -> None:
    """Unpack a tar or zip file, with its programs executable. As on YARN, anything else is left as it is."""
    if archive.is_file() and tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            # A venv links to an interpreter outside it, which the stricter filter would refuse.
            tar.extraction_filter = getattr(tarfile, "tar_filter", None)
            tar.extractall(target)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for member in zipped.infolist():
                Path(zipped.extract(member, target)).chmod(0o700)
    else:
        target.symlink_to(archive)


def expanded(text: str) -> str:
    """With what a node manager puts in place of ``<LOG_DIR>`` and ``{{VARIABLE}}``."""
    if "<LOG_DIR>" in text:
        folders = os.environ["LOG_DIRS"].split(",")
        in_use = next((each for each in folders if Path(each, "stderr").exists()), folders[0])
        text = text.replace("<LOG_DIR>", in_use)
    return re.sub(r"\{\{(\w+)\}\}", lambda found: os.environ.get(found[1], ""), text)


def search_path(text: str) -> str:
    """As `expanded`, and with ``<CPS>`` and the variables that YARN's shell would expand."""
    text = re.sub(r"\$(?:(\w+)|\{(\w+)\})", lambda found: "{{" + (found[1] or found[2]) + "}}", text)
    return expanded(text.replace("<CPS>", os.pathsep))


def find_spark(version: str, drivers_home: str) -> Path:
    """The folder of a Spark that is the driver's version."""
    package = importlib.util.find_spec("pyspark")
    packages_home = str(Path(package.origin).absolute().parent) if package and package.origin else None
    homes = list(dict.fromkeys(filter(None, [packages_home, os.environ.get("SPARK_HOME"), drivers_home])))
    for home in [*map(Path, homes), *Path.cwd().glob("*/lib/python3*/site-packages/pyspark")]:
        if any(home.glob(f"jars/spark-core_*-{version}.jar")):
            return home
    sys.exit(
        f"raddle: this node has no Spark {version} in {' or '.join(homes)}. "
        f"Install pyspark=={version} for {sys.executable}, or ship it with environment="
    )


def be_python3(folder: Path) -> None:
    """Have ``python3``, which tasks run in, mean this Python. Its own folder may have none, or another release."""
    beside = Path(sys.executable).with_name("python3")
    if beside.exists() and beside.samefile(sys.executable):
        return
    folder.mkdir()
    script = folder / "python3"  # Through a link, Python would not find its venv.
    script.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'))
    script.chmod(0o700)
    prepend("PATH", str(folder))
    if shutil.which("python3") != str(script):
        sys.exit(f"raddle: Spark's tasks need {beside}, since this node runs no program from {folder}")


def loopback_address(host: str) -> str:
    """An address that stands for a virtual node, whose name no resolver knows."""
    if re.fullmatch(r"127(\.\d+){3}", host):
        return host
    return "127." + ".".join(str(1 + byte % 254) for byte in hashlib.sha256(host.encode()).digest()[:3])


def link_logs(scheme: str, cluster_id: str) -> None:
    """Have Spark's UI link to the container's logs, and tell the history server what it makes its links of."""
    attributes = {
        name: os.environ[name] for name in ("NM_HOST", "NM_PORT", "NM_HTTP_PORT", "CONTAINER_ID", "USER")
    }
    attributes["NM_HTTP_ADDRESS"] = "{NM_HOST}:{NM_HTTP_PORT}".format_map(attributes)
    attributes.update(HTTP_SCHEME=f"{scheme}://", CLUSTER_ID=cluster_id, LOG_FILES="stderr,stdout")
    os.environ.update({f"SPARK_EXECUTOR_ATTRIBUTE_{name}": value for name, value in attributes.items()})
    page = "{HTTP_SCHEME}{NM_HTTP_ADDRESS}/node/containerlogs/{CONTAINER_ID}/{USER}".format_map(attributes)
    for stream in ("stdout", "stderr"):
        os.environ[f"SPARK_LOG_URL_{stream.upper()}"] = f"{page}/{stream}?start=-4096"


def prepend(variable: str, paths: str) -> None:
    """Put `paths`, if there are any, at the front of a search path."""
    if paths:
        os.environ[variable] = os.pathsep.join(filter(None, [paths, os.environ.get(variable)]))


def quoted(option: str) -> str:
    """One word of a Java argument file."""
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"}
    return '"' + "".join(escapes.get(character, character) for character in option) + '"'


if __name__ == "__main__":
    main()
