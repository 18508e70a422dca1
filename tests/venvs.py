"""Real venvs for tests, made with no download."""

import importlib.metadata
import json
import sys
import venv
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement

import raddle
from raddle.base.extras import EXTRAS


def create(prefix, *distributions, **options):
    """A venv of this Python, with links to those of its distributions and to all that they need."""
    venv.create(prefix, symlinks=True, **options)
    link(prefix, *distributions)
    return Path(prefix).absolute()


def site_packages(prefix):
    return Path(prefix, f"lib/python3.{sys.version_info.minor}/site-packages")


def link(prefix, *distributions):
    for name in distributions:
        found = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            with suppress(FileExistsError):
                (site_packages(prefix) / top).symlink_to(found.locate_file(top))
        link(prefix, *_needed(found.requires or []))


def install(prefix, name, project, files, *, editable=True):
    """Write a distribution's files, and the records that pip would for one from the folder `project`."""
    metadata = f"{name}-1.dist-info"
    origin = {"url": Path(project).absolute().as_uri(), "dir_info": {"editable": editable}}
    files = files | {
        f"{metadata}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
        f"{metadata}/direct_url.json": json.dumps(origin),
    }
    write(site_packages(prefix), files | {f"{metadata}/RECORD": "".join(f"{each},,\n" for each in files)})


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def add_script(prefix, name, code, shebang=None):
    write(prefix, {f"bin/{name}": f"{shebang or f'#!{prefix}/bin/python'}\n{code}\n"})
    Path(prefix, "bin", name).chmod(0o755)


def with_raddle(prefix, *distributions):
    """A venv in which the raddle under test is an editable install."""
    create(prefix, *distributions)
    extras = [*EXTRAS["hdfs"], *EXTRAS["kerberos"], "fsspec", "pyarrow"]
    for name in _needed([*importlib.metadata.requires("raddle"), *extras]):
        with suppress(importlib.metadata.PackageNotFoundError):
            link(prefix, name)
    (source := prefix.with_name(f"{prefix.name}-source")).mkdir()  # raddle may be among many other packages.
    (source / "raddle").symlink_to(Path(raddle.__file__).parent)
    install(prefix, "raddle", source, {"raddle.pth": f"{source}\n"})
    add_script(prefix, "raddle", "import sys\nfrom raddle.cli import main\nsys.exit(main())")
    return prefix


def _needed(requirements):
    parsed = map(Requirement, requirements)
    return [each.name for each in parsed if not each.marker or each.marker.evaluate({"extra": ""})]
