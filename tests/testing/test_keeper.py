import subprocess
import sys

import psutil

from raddle.testing import keeper
from yarn.driving import eventually

OWNER = """
import os, subprocess, sys
without_pidfd = (
    "import os, runpy, sys; vars(os).pop('pidfd_open', 0); runpy.run_path(sys.argv.pop(1), None, '__main__')"
)
server = ["sh", "-c", "echo $$; exec sleep 600"]
subprocess.run([sys.executable, "-c", without_pidfd, sys.argv[1], str(os.getpid()), sys.argv[2], *server])
"""


def test_a_server_ends_with_its_owner_under_a_python_that_has_no_pidfd(tmp_path):
    (folder := tmp_path / "server").mkdir()
    command = [sys.executable, "-c", OWNER, keeper.__file__, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as owner:
        server = psutil.Process(int(owner.stdout.readline()))
        owner.kill()
    eventually(lambda: not folder.exists())
    assert not server.is_running()
