"""A venv's folder works on nodes that have neither it nor its base Python."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.yarn

REPORT = """\
import json, os, sqlite3, ssl, subprocess, sys, raddle
script = subprocess.check_output(["raddle", "--version"], text=True, cwd="/")
print(json.dumps([sys.version, raddle.__file__, script, os.path.exists(sys.argv[1])]))
"""


def test_a_job_runs_in_a_venv_that_its_node_cannot_see(plain_site, raddle_venv):
    pytest.importorskip("hdfs_native")
    run = [raddle_venv / "bin/raddle", "run", "--on", "yarn", "-n", "1", "--environment", raddle_venv, "--"]
    command = plain_site.on_client(*run, "python", "-c", REPORT, raddle_venv)
    version, module, script, sees_original = json.loads(subprocess.check_output(command))
    assert version == sys.version
    assert "/.raddle-code-" in module
    assert script.startswith("raddle ")
    assert not sees_original
