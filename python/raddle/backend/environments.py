"""What ``environment=`` means: the script that enters it in a worker's folder, and its interpreter."""

from typing import NamedTuple

from raddle.base.errors import InputError

ARCHIVE, PEX, PEX_CACHE = "environment", "environment.pex", ".raddle-pex"
# The layers of a folder that raddle has packed. Those of code from outside it have names that begin with OUTSIDE.
PACKAGES, INTERPRETER, OUTSIDE = ".raddle-packages", ".raddle-python", ".raddle-code-"
DIGEST = ".raddle-digest"
"""The file in a packed layer that has the digest of the rest."""
LIBRARIES = "libraries"
"""The folder in INTERPRETER for the shared libraries that Python would not find by itself."""

# These scripts are fixed. Each finds the environment's path in $raddle_path, and sets $raddle_python.
_REFUSE = 'refuse() { echo "raddle: $1" >&2; exit 127; }\n'
_FIND_PEX = f"raddle_python=./{PEX}; [ ! -d {PEX} ] || raddle_python=./{PEX}/__main__.py\n"
_ENTER_PEX = f"""\
export PEX_ROOT=${{PEX_ROOT:-$PWD/{PEX_CACHE}}}
[ -z "$raddle_is_python" ] || export PEX_INTERPRETER=1
"""
_ENTER_ARCHIVE = f"""\
if [ -f {ARCHIVE}/PEX-INFO ]; then
  raddle_python=./{ARCHIVE}/__main__.py
  {_ENTER_PEX}
else
  raddle_python={ARCHIVE}/bin/python
  [ -d {ARCHIVE}/bin ] ||
    refuse "the shipped environment has no bin/ at its top; pack it with conda-pack, venv-pack or pex"
  if [ -L $raddle_python ] && [ ! -e $raddle_python ]; then
    refuse "the shipped environment needs $(command -p readlink -m $raddle_python) on this node"
  fi
  activate() {{ . {ARCHIVE}/bin/activate; }}
  if [ -d {ARCHIVE}/conda-meta ] && [ -f {ARCHIVE}/bin/activate ]; then activate; fi
  export PATH=$PWD/{ARCHIVE}/bin:$PATH
fi
"""
_CHECK_PYTHON = (
    '[ -x "$raddle_python" ] || refuse "this node has no $raddle_python, which environment= names"\n'
)
_ENTER_PREFIX = f"""\
raddle_python=$raddle_path/bin/python
{_CHECK_PYTHON}export PATH=$raddle_path/bin:$PATH
unset PYTHONHOME
"""
# What `conda activate` does, which needs conda itself: the packages' variables, the user's, then the scripts.
_ACTIVATE_CONDA = r"""export CONDA_PREFIX=$raddle_path CONDA_DEFAULT_ENV=$raddle_path
variables() {
  [ -d "$raddle_path/etc/conda/env_vars.d" ] || [ -e "$raddle_path/conda-meta/state" ] || return 0
  "$raddle_python" -I -S -c 'import json, os, pathlib, sys
prefix, found = pathlib.Path(sys.argv[1]), {}
for path in sorted(prefix.glob("etc/conda/env_vars.d/*")):
    found.update(json.loads(path.read_bytes()))
for path in prefix.glob("conda-meta/state"):
    found.update(json.loads(path.read_bytes()).get("env_vars", {}))
for name, value in found.items():
    if value != "***unset***":
        sys.stdout.buffer.write(os.fsencode("%s=%s\0" % (name, value)))' "$raddle_path"
}
activate() {
  local raddle_each raddle_whole=
  while IFS= read -r -d '' raddle_each; do
    if [ "$raddle_each" ]; then export "$raddle_each"; else raddle_whole=1; fi
  done < <(variables && printf '\0')
  [ "$raddle_whole" ] || refuse "cannot read the variables of the conda environment $raddle_path"
  for raddle_each in "$raddle_path"/etc/conda/activate.d/*.sh; do
    [ ! -f "$raddle_each" ] || . "$raddle_each"
  done
}
activate
"""
# A venv is made anew in each worker's folder, of links, because it must name its base Python by a whole path.
_JOIN_VENV = f"""\
raddle_base=$PWD/{INTERPRETER}
(
  shopt -s nullglob dotglob
  tops=()
  for top in "$PWD"/{PACKAGES}/*; do [[ $top == */bin ]] || tops+=("$top"); done
  link() {{ command -p ln -s -- "$@"; }}
  command -p mkdir -p {ARCHIVE}/bin && link "${{tops[@]}}" {ARCHIVE} &&
    link "$PWD"/{PACKAGES}/bin/* "$raddle_base"/bin/python* {ARCHIVE}/bin &&
    link "$raddle_base"/bin/python* {ARCHIVE}/bin/python && link python {ARCHIVE}/bin/python3 &&
    printf 'home = %s\\ninclude-system-site-packages = false\\n' "$raddle_base/bin" >{ARCHIVE}/pyvenv.cfg
) || exit 127
if [ -d "$raddle_base/{LIBRARIES}" ]; then
  export LD_LIBRARY_PATH=${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}$raddle_base/{LIBRARIES}
fi
export VIRTUAL_ENV=$raddle_path
"""
# conda's OpenSSL and Python look for their data at the paths where they were installed.
_ENTER_LAYERS = f"""\
raddle_path=$PWD/{ARCHIVE} raddle_base=$PWD/{ARCHIVE} raddle_python=$PWD/{ARCHIVE}/bin/python
if [ -d {INTERPRETER} ]; then
{_JOIN_VENV}else
  command -p ln -s {PACKAGES} {ARCHIVE} || exit 127
fi
export PATH=$raddle_path/bin:$PATH PYTHONNOUSERSITE=1
unset PYTHONHOME
[ ! -f "$raddle_base/ssl/cacert.pem" ] || export SSL_CERT_FILE=${{SSL_CERT_FILE:-$raddle_base/ssl/cacert.pem}}
[ ! -d "$raddle_base/share/zoneinfo" ] || export PYTHONTZPATH=${{PYTHONTZPATH:-$raddle_base/share/zoneinfo}}
if [ ! -d {INTERPRETER} ]; then
{_ACTIVATE_CONDA}fi
"""
_ENTER_SHIPPED = f"if [ -d {PACKAGES} ]; then\n{_ENTER_LAYERS}else\n{_ENTER_ARCHIVE}fi\n"
# What a worker's epilogue needs to run the same Python.
_RECORD = (
    'declare -p raddle_python LD_LIBRARY_PATH PEX_ROOT 2>/dev/null >"$RADDLE_FILES/.raddle-entered.sh"\n'
)
_ENTER_INSTALLED = {
    "python": f"raddle_python=$raddle_path\n{_CHECK_PYTHON}",
    "venv": f"{_ENTER_PREFIX}export VIRTUAL_ENV=$raddle_path\n",
    "conda": _ENTER_PREFIX + _ACTIVATE_CONDA,
}


class Installed(NamedTuple):
    """An environment that every node has.

    Attributes:
        kind: "python" for an interpreter; "venv" or "conda" for a folder.
        path: Where it is.
    """

    kind: str
    path: str


def installed(environment: str) -> Installed | None:
    """What ``python://``, ``venv://`` or ``conda://`` names. None for an environment that is shipped."""
    kind, is_url, path = environment.partition("://")
    if not is_url or kind not in _ENTER_INSTALLED:
        return None
    if not path.startswith("/"):
        raise InputError(f"environment needs a whole path, as in {kind}:///opt/etl; got {environment!r}")
    return Installed(kind, path.rstrip("/"))


def entering(environment: str, *, is_pex: bool) -> tuple[str, str]:
    """A script for bash, and its first argument.

    The second argument is empty unless the program, which is the third, stands for the environment's Python. The
    script leaves only the command in its arguments.
    """
    if found := installed(environment):
        script = _ENTER_INSTALLED[found.kind]
    else:
        script = _FIND_PEX + _ENTER_PEX if is_pex else _ENTER_SHIPPED
    before = f"raddle_path=$1 raddle_is_python=$2\nshift 2\n{_REFUSE}"
    after = '[ -z "$raddle_is_python" ] || set -- "$raddle_python" "${@:2}"\n'
    return before + script + _RECORD + after, found.path if found else ""
