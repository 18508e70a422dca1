"""Runs in a container, and becomes an executor. It is sent as a file, so nodes need no raddle."""

import hashlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

# An executor that has been decommissioned exits with 0. Its container stays until the driver has seen that
# and released it, or raddle would take the exit for a crash.
_RUN_AND_LINGER = '"$@" && exec sleep 60'


def main() -> None:
    """Replace this process with the executor that executor.json describes."""
    folder = Path(os.environ["RADDLE_FILES"])
    spec = json.loads((folder / "executor.json").read_text(encoding="utf-8"))
    executor_id = str(spec["first_id"] + int(os.environ["RADDLE_INDEX"]))
    host = os.environ["RADDLE_HOST"]
    home = find_spark(spec["version"], spec["home"])

    if spec["is_local"]:
        host = loopback_address(host)
        (folder / "work").mkdir()
        os.chdir(folder / "work")  # Spark puts added files here, so it must not be the driver's folder.
        os.environ["SPARK_LOCAL_DIRS"] = os.environ["LOCAL_DIRS"] = str(Path.cwd())
    else:
        link_logs(spec["web_scheme"])
    Path("tmp").mkdir(exist_ok=True)
    os.environ.update(SPARK_HOME=str(home), SPARK_LOCAL_IP=host)
    prepend("PATH", str(Path(sys.executable).parent))
    be_python3(folder / "bin")
    prepend("LD_LIBRARY_PATH", spec["library_path"])
    if "PEX" in os.environ:  # Spark starts the bare interpreter, which would not see what the pex holds.
        prepend("PYTHONPATH", os.pathsep.join(filter(None, sys.path)))

    inherited = [
        os.environ.get(name) for name in ("SPARK_CONF_DIR", "HADOOP_CONF_DIR", "SPARK_DIST_CLASSPATH")
    ]
    class_path = [spec["class_path"], str(folder), str(home / "conf"), str(home / "jars" / "*"), *inherited]
    options = [f"-Djava.io.tmpdir={Path.cwd() / 'tmp'}"]
    options += [option.replace("{{EXECUTOR_ID}}", executor_id) for option in spec["java_options"]]
    # The options may hold passwords, so Java reads them from a file.
    (folder / "java.options").write_text("\n".join(map(quoted, options)), encoding="utf-8")

    java = str(Path(os.environ["JAVA_HOME"], "bin", "java")) if os.environ.get("JAVA_HOME") else "java"
    command = [java, f"@{folder / 'java.options'}", "-cp", os.pathsep.join(filter(None, class_path))]
    command += [*spec["arguments"], "--executor-id", executor_id, "--hostname", host]
    os.execvp("sh", ["sh", "-c", _RUN_AND_LINGER, "executor", *command])


def find_spark(version: str, drivers_home: str) -> Path:
    """The folder of a Spark that is the driver's version."""
    package = importlib.util.find_spec("pyspark")
    packages_home = str(Path(package.origin).absolute().parent) if package and package.origin else None
    homes = list(dict.fromkeys(filter(None, [packages_home, os.environ.get("SPARK_HOME"), drivers_home])))
    for home in map(Path, homes):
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


def link_logs(scheme: str) -> None:
    """Have Spark's UI link to the container's logs on its node manager."""
    page = "://{NM_HOST}:{NM_HTTP_PORT}/node/containerlogs/{CONTAINER_ID}/{USER}".format_map(os.environ)
    for stream in ("stdout", "stderr"):
        os.environ[f"SPARK_LOG_URL_{stream.upper()}"] = f"{scheme}{page}/{stream}?start=-4096"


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
