"""The wheel that scripts/wheel builds, as a machine with no compiler gets it.

RADDLE_WHEEL names a wheel that has been built already. Without it, these tests build one.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

ROOT = Path(__file__).parents[2]
OLDEST = {
    "GLIBC": (2, 28),
    "GLIBCXX": (3, 4, 24),
    "CXXABI": (1, 3, 11),
    "GCC": (7, 0, 0),
}  # manylinux_2_28's limits.

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel():
    if built := os.environ.get("RADDLE_WHEEL"):
        return ROOT / built
    if platform.machine() != "x86_64" or not shutil.which("micromamba"):
        pytest.skip("scripts/wheel needs x86-64 and micromamba")
    return Path(run(ROOT / "scripts/wheel", f"3.{sys.version_info.minor}").rstrip("\n"))


@pytest.fixture(scope="module")
def package(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder / "raddle"


def test_it_installs_in_a_clean_venv_and_counts_words_exactly(wheel, tmp_path):
    for folder in "docs", "examples":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    venv.create(tmp_path / "venv", symlinks=True, with_pip=True)
    installer = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(tmp_path / "venv/bin/pip", "install", "--no-compile", "--only-binary", ":all:", wheel, env=installer)

    bare = {"cwd": tmp_path, "env": {"HOME": str(tmp_path), "PATH": f"{tmp_path}/venv/bin:{os.defpath}"}}
    job = ["--near", f"file://{tmp_path}/docs/*.md", "-n", "4", "--output", "counts"]
    run("raddle", "run", *job, "--", "python", "examples/count.py", "--fail-once", **bare)
    checked = run("python", "examples/check.py", "counts", *tmp_path.glob("docs/*.md"), **bare)
    assert checked.endswith("A plain count of the same files agrees on every word.\n")

    loaded = run("python", "-c", "import raddle._core; print(open('/proc/self/maps').read())", **bare)
    libraries = set(re.findall(r"/.*/(?:libtbb|raddle/_core)\..*", loaded))
    assert [Path(each).is_relative_to(tmp_path.resolve()) for each in libraries] == [True, True]


def test_its_libraries_ask_for_nothing_newer_than_its_tag_promises(wheel, package):
    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    libraries = list(package.parent.rglob("*.so*"))
    assert len(libraries) == 2
    for library in libraries:
        with library.open("rb") as file:
            needs = ELFFile(file).get_section_by_name(".gnu.version_r").iter_versions()
            versions = [version.name.partition("_") for _, versions in needs for version in versions]
        assert versions
        for name, _, number in versions:
            assert tuple(map(int, number.split("."))) <= OLDEST[name], f"{library.name} needs {name}_{number}"


def test_the_module_looks_only_beside_itself_and_hides_its_cpp_library(package):
    (module,) = package.glob("_core.*.so")
    with module.open("rb") as file:
        elf = ELFFile(file)
        tags = elf.get_section_by_name(".dynamic").iter_tags()
        folders = [getattr(tag, kind) for tag in tags for kind in ("rpath", "runpath") if hasattr(tag, kind)]
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        exported = {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
    assert folders == ["$ORIGIN"]
    assert "PyInit__core" in exported
    assert "__cxa_throw" not in exported


def test_it_carries_the_licence_of_each_library_that_it_holds(package):
    licences = package / "licenses"
    listed = set(re.findall(r"^(\S+)  ", (licences / "NOTICE.txt").read_text(), re.MULTILINE))
    carried = {file.parent.name for file in licences.glob("*/*") if file.stat().st_size}
    assert listed == carried == {"eigen", "fmt", "libstdc++", "pybind11", "spdlog", "tbb"}
    assert list(package.parent.glob("raddle-*.dist-info/licenses/LICENSE"))
