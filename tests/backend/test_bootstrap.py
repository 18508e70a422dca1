import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from raddle import InputError, RaddleError
from raddle.backend.launch import BOOTSTRAP, LaunchSpec, WorkerProcess
from yarn.driving import eventually

EVERY_BYTE = os.fsdecode(bytes(range(1, 256)))
HOSTILE = [
    "",
    " a  b ",
    "$(touch pwned)",
    "`touch pwned`",
    "x[$(touch pwned)]",
    "*",
    "'\"\\\n",
    "-n",
    EVERY_BYTE,
]


def start(folder, *command, **fields):
    spec = LaunchSpec(command, **fields)
    return WorkerProcess(spec, cwd=folder, stdout=folder / "out", stderr=folder / "err")


def run(folder, *command, **fields):
    status = start(folder, *command, **fields).wait()
    return status, (folder / "out").read_bytes(), (folder / "err").read_text(errors="replace")


def variables(dump):
    return dict(os.fsdecode(entry).split("=", 1) for entry in dump.split(b"\0")[:-1])


@pytest.fixture
def said(tmp_path):
    """Lines that workers write to the pipe `said` in their folder."""
    os.mkfifo(tmp_path / "said")
    with (tmp_path / "said").open("r+b", buffering=0) as pipe:
        yield lambda: pipe.readline().decode().strip()


@pytest.fixture
def stall(tmp_path, monkeypatch):
    """Has the bootstrap run commands after a piece of its text, as a stand-in for a pause at that point."""

    script = shutil.copy(BOOTSTRAP, tmp_path / "stalling.sh")
    monkeypatch.setattr("raddle.backend.launch.BOOTSTRAP", script)

    def insert(after, commands):
        before, rest = script.read_text().split(after)
        script.write_text(before + after + commands + rest)

    return insert


def await_end(pid):
    def has_ended():
        try:
            return psutil.Process(pid).status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
        except psutil.NoSuchProcess:
            return True

    eventually(has_ended)


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def is_running(pid):
    return state_of(pid) not in "ZX"


def test_arguments_arrive_unchanged(tmp_path):
    status, out, err = run(tmp_path, "printf", "%s\\0", *HOSTILE)
    assert (status, err) == (0, "")
    assert out.split(b"\0")[:-1] == [os.fsencode(text) for text in HOSTILE]
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize("value", HOSTILE)
def test_variables_arrive_unchanged_even_those_that_mean_something_to_bash(tmp_path, value):
    names = subprocess.check_output(["bash", "-c", "compgen -v"], env={}, text=True).split()
    names += [
        "PLAIN",
        "a.b",
        "1st",
        "é",
        "-u",
        "a b",
        "a[$(touch pwned)]",
        "raddle_folder",
        "BASH_ENV",
        "LC_ALL",
    ]
    names += [
        "PS1",
        "TMOUT",
        "FUNCNEST",
        "GLOBIGNORE",
        "EXECIGNORE",
        "MAILCHECK",
        "OLDPWD",
        "PIPESTATUS",
        "POSIXLY_CORRECT",
    ]
    env = dict.fromkeys(names, value)
    status, out, err = run(tmp_path, "/bin/cat", "/proc/self/environ", env=env)
    assert (status, err) == (0, "")
    assert {name: variables(out).get(name) for name in env} == env
    assert not (tmp_path / "pwned").exists()


def test_the_drivers_environment_is_inherited(tmp_path, monkeypatch):
    monkeypatch.setenv("SHELLOPTS", "xtrace")
    monkeypatch.setenv("OVERRIDDEN", "old")
    _, out, err = run(tmp_path, "cat", "/proc/self/environ", env={"OVERRIDDEN": "new"})
    assert variables(out).items() >= (
        dict(os.environ) | {"OVERRIDDEN": "new", "PWD": str(tmp_path)}
    ).items() - {("RADDLE_FILES", os.environ.get("RADDLE_FILES"))}
    assert err == ""


def test_the_environment_is_as_it_was_when_the_spec_was_made(tmp_path, monkeypatch):
    monkeypatch.setenv("DAY", "monday")
    spec = LaunchSpec(("printenv", "DAY"))
    monkeypatch.setenv("DAY", "tuesday")
    WorkerProcess(spec, cwd=tmp_path, stdout=tmp_path / "out", stderr=tmp_path / "err").wait()
    assert (tmp_path / "out").read_text() == "monday\n"


KILL_THE_BOOTSTRAP = "kill -KILL $(cut -d' ' -f6 /proc/$$/stat)"  # It leads the session.


@pytest.mark.parametrize(
    ("script", "status"), [("true", 0), ("exit 3", 3), ("kill -KILL $PPID", 137), (KILL_THE_BOOTSTRAP, 137)]
)
def test_the_status_is_right_in_a_driver_that_ignores_sigchld(tmp_path, script, status):
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        process = start(tmp_path, "sh", "-c", script)
        assert (process.wait(), process.wait()) == (status, status)
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_private_files_are_private_whole_and_removed(tmp_path):
    big = os.urandom(20 * 2**20)
    files = {"a b": ("BIG", big), "empty": (None, b""), "-x": ("LAST", b"\0end")}
    script = 'cd "$RADDLE_FILES"; pwd >&2; stat -c %a . ./* >&2; cat "$BIG" empty "$LAST"'
    status, out, err = run(tmp_path, "sh", "-c", script, private_files=files)
    folder, *modes = err.splitlines()
    assert (status, modes) == (0, ["700", "600", "600", "600"])
    assert out == big + b"\0end"
    assert not Path(folder).exists()


@pytest.mark.parametrize("old_bash", [False, True])
def test_private_text_arrives_byte_for_byte_among_other_files(tmp_path, stall, old_bash):
    stall("trap raddle_quit=1 QUIT", "; mapfile() { return 2; }" * old_bash)
    contents = [*map(os.fsencode, HOSTILE), b"\0", b"%s\n\n", b"\xff" * 2**16, b"x" * (2**16 + 1), b"last"]
    files = {f"{number:02}": (None, content) for number, content in enumerate(contents)}
    script = 'for each in "$RADDLE_FILES"/*; do cat "$each"; printf "$END"; done; umask'
    status, out, err = run(tmp_path, "sh", "-c", script, env={"END": "|"}, private_files=files)
    assert (status, err) == (0, "")
    assert out == b"|".join([*contents, subprocess.check_output(["sh", "-c", "umask"])])


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 143", 143), ("kill -KILL $$", 137)])
def test_the_exit_status_is_passed_on_in_silence(tmp_path, script, status):
    assert run(tmp_path, "sh", "-c", script) == (status, b"", "")


@pytest.mark.parametrize("program", ["no-such-program", "./out", "/", "cd"])
def test_a_program_that_cannot_run_is_named(tmp_path, program):
    status, _, err = run(tmp_path, program)
    assert status == 127
    assert f"raddle: cannot run {program}:" in err


def test_a_file_on_the_path_that_cannot_run_is_named(tmp_path):
    (tmp_path / "echo").touch()
    status, _, err = run(tmp_path, "echo", env={"PATH": str(tmp_path)})
    assert status == 127
    assert "raddle: cannot run echo:" in err


def test_a_program_is_found_on_the_workers_path_whatever_its_name(tmp_path):
    (tmp_path / "day=1").write_text("#!/bin/sh\necho ran\n")
    (tmp_path / "day=1").chmod(0o700)
    assert run(tmp_path, "day=1", env={"PATH": str(tmp_path)}) == (0, b"ran\n", "")


def test_signals_and_descriptors_are_clean_whatever_the_driver_did(tmp_path):
    def start_with_signals_blocked():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1])
        run(tmp_path, "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")

    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        thread = threading.Thread(target=start_with_signals_blocked)
        thread.start()
        thread.join()
    finally:
        signal.signal(signal.SIGHUP, previous)
    _, out, _ = run(tmp_path, "sh", "-c", "readlink /proc/$$/fd/0; ls /proc/$$/fd")
    _, blocked, _, ignored, *descriptors = out.decode().split()
    assert (int(blocked, 16), int(ignored, 16) % 2**31) == (0, 0)  # libc keeps two signals past 31.
    assert descriptors == ["/dev/null", "0", "1", "2"]


def test_sigterm_reaches_only_processes_that_catch_it(tmp_path, said):
    listener = "trap 'echo noticed >said; exit' TERM; echo ready >said; while :; do sleep 0.05; done"
    worker = start(tmp_path, "sh", "-c", 'sh -c "$0"; exit 7', listener)
    assert said() == "ready"
    os.killpg(worker.pid, signal.SIGTERM)  # YARN signals the whole group.
    assert said() == "noticed"
    assert worker.wait() == 7


def test_sigterm_right_after_the_start_kills_nothing(tmp_path):
    for _ in range(5):
        worker = start(tmp_path, "sleep", "0.1")
        worker.terminate()
        assert worker.wait() == 0


def test_an_exit_at_the_moment_of_a_notice_keeps_its_status(tmp_path):
    def notify_a_quick_worker(_):
        worker = start(tmp_path, "sh", "-c", "exit 3")
        worker.terminate()
        await_end(worker.pid)
        return worker.wait()

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(notify_a_quick_worker, range(48))) == {3}


def test_a_worker_may_signal_its_own_process_group(tmp_path):
    assert run(tmp_path, "sh", "-c", "trap '' TERM; kill 0; exit 3")[0] == 3


def test_a_suspended_worker_has_not_ended(tmp_path, said):
    worker = start(tmp_path, "sh", "-c", "echo $$ >said; kill -STOP $$; exit 3")
    pid = int(said())
    while state_of(pid) not in "TX":
        os.sched_yield()
    os.kill(pid, signal.SIGCONT)
    assert worker.wait() == 3


def test_a_notice_spares_the_bootstraps_own_forks(tmp_path, stall, said):
    """For a moment, each has the bootstrap's handler."""
    stall("keeper() {", " trap 'exit 9' TERM; echo >said; until [[ -e forwarded ]]; do :; done")
    stall("trap forward_term TERM", "; trap 'forward_term; : >forwarded' TERM")
    worker = start(tmp_path, "true")
    said()
    worker.terminate()
    assert worker.wait() == 0


def test_a_notice_reaches_a_worker_that_is_quicker_than_its_bootstrap(tmp_path, stall):
    stall("raddle_keeper=$!", "; until [[ -e trapped ]]; do :; done; kill $$")
    script = "trap 'exit 7' TERM; : >trapped; sleep 120 & wait"
    assert run(tmp_path, "sh", "-c", script)[0] == 7


def test_the_end_of_a_worker_that_is_quicker_than_its_bootstrap_is_not_announced(tmp_path, stall):
    for fork in "become_worker 4>&- 2>&5 5>&- &", "keeper </dev/null 3<&- &":
        stall(fork, " while [[ -e /proc/$! ]]; do :; done")
    assert run(tmp_path, "sh", "-c", "kill -KILL $$") == (137, b"", "")


# The daemon is known only by its environment, which cannot be read in the middle of an exec.
FAMILY = """
    sleep 600 & echo $! >said
    (env -i sleep 600 & echo $! >said)
    (setsid sh -c 'echo $$ >said; sleep 600; exit' &)
    setsid env -i sh -c 'echo $$ >said; exec sleep 600' &
    wait
"""


@pytest.mark.parametrize("lists_children", [True, False])
def test_a_kill_ends_children_orphans_and_daemons(tmp_path, stall, said, lists_children):
    if not lists_children:  # Some kernels do not.
        script = tmp_path / "stalling.sh"
        script.write_text(script.read_text().replace("/children", "/nothing"))
    worker = start(tmp_path, "sh", "-c", FAMILY)
    family = [int(said()) for _ in range(4)]
    assert all(map(is_running, family))
    worker.kill()
    assert worker.wait() == worker.wait() == 137
    assert not any(map(is_running, family))


def test_a_kill_ends_the_worker_while_the_watchdog_is_suspended(tmp_path, stall, said):
    """The kernel then sends it SIGHUP."""
    stall("raddle_keeper=$!", "; echo $raddle_watchdog_pid $! >said")
    worker = start(tmp_path, "sleep", "600")
    watchdog, keeper = map(int, said().split())
    os.kill(watchdog, signal.SIGSTOP)
    while state_of(watchdog) != "T":
        os.sched_yield()
    worker.kill()
    await_end(keeper)
    assert worker.wait() == 137


def test_what_the_command_leaves_behind_is_killed(tmp_path):
    status, out, _ = run(tmp_path, "sh", "-c", "sleep 600 & echo $!")
    assert status == 0
    assert not is_running(int(out))


@pytest.mark.parametrize("moment", ["pick_ours() {", "((${#raddle_found[@]})); do"])
def test_the_heir_of_a_process_that_ends_as_it_is_found_is_killed(tmp_path, stall, moment):
    os.mkfifo(tmp_path / "go")
    stall(moment, " if [[ ! -e heir ]]; then echo >go; while is_alive $(<first); do :; done; fi")
    script = "(read line <go; sleep 600 & echo $! >heir) & echo $! >first"
    assert run(tmp_path, "sh", "-c", script)[0] == 0
    assert not is_running(int((tmp_path / "heir").read_text()))


def test_a_notice_reaches_the_child_of_a_thread(tmp_path, said):
    listener = "trap 'exit 7' TERM; echo ready >said; while :; do sleep 0.05; done"
    script = f"""import concurrent.futures as c, subprocess
exit(c.ThreadPoolExecutor().submit(subprocess.call, ["sh", "-c", {listener!r}]).result())"""
    worker = start(tmp_path, sys.executable, "-c", script)
    assert said() == "ready"
    worker.terminate()
    assert worker.wait() == 7


def test_the_bootstraps_work_does_not_grow_with_the_nodes_other_processes(tmp_path, stall, said):
    """It is counted in commands, over a start, a notice and an end."""
    stall("trap raddle_quit=1 QUIT", "; exec 9>>trace; BASH_XTRACEFD=9; set -x")
    script = "trap 'exit 7' TERM; echo >said; sleep 600 & wait"
    crowd = "while read n; do for i in $(seq $n); do sleep 600 & done; echo; done; kill 0"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

    def commands(stranger, newcomers):
        (tmp_path / "trace").write_text("")
        worker = start(tmp_path, "sh", "-c", script)
        said()
        stranger.stdin.write(b"%d\n" % newcomers)
        stranger.stdout.readline()
        worker.terminate()
        assert worker.wait() == 7
        return (tmp_path / "trace").read_bytes().count(b"\n")

    with ExitStack() as stack:
        stranger = stack.enter_context(subprocess.Popen(["sh", "-c", crowd], start_new_session=True, **pipes))
        alone = max(commands(stranger, 0) for _ in range(3))
        for _ in range(100):
            stack.callback(stack.enter_context(subprocess.Popen(["sleep", "600"])).kill)
        assert min(commands(stranger, 100) for _ in range(4)) < alone + 100


@pytest.mark.parametrize("adopts_orphans", [False, True])
def test_workers_die_with_the_driver_even_if_it_has_forked(tmp_path, said, adopts_orphans):
    driver = f"""if True:
        import ctypes, os, sys
        ctypes.CDLL(None).prctl(36, {adopts_orphans}, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
        from pathlib import Path
        from raddle.backend.launch import LaunchSpec, WorkerProcess
        spec = LaunchSpec(("sh", "-c", {FAMILY!r}))
        worker = WorkerProcess(spec, cwd=Path(), stdout=Path("out"), stderr=Path("err"))
        if os.fork():
            print("forked", flush=True)
        sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", driver], cwd=tmp_path, **pipes) as process:
        family = [int(said()) for _ in range(4)]
        process.stdout.readline()
        process.kill()
        for pid in family:
            await_end(pid)


def test_daemons_are_killed_in_a_driver_that_begins_to_adopt_orphans(tmp_path):
    script = "until [ -e go ]; do sleep 0.01; done; (setsid sh -c 'echo $$; sleep 600; exit' &) | head -1"
    driver = f"""if True:
        import ctypes, os
        from pathlib import Path
        from raddle.backend.launch import LaunchSpec, WorkerProcess
        spec = LaunchSpec(("sh", "-c", {script!r}))
        worker = WorkerProcess(spec, cwd=Path(), stdout=Path("out"), stderr=Path("err"))
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
        Path("go").touch()
        print(worker.wait(), os.waitpid(int(Path("out").read_text()), 0)[1])
    """
    assert subprocess.check_output([sys.executable, "-c", driver], cwd=tmp_path, timeout=120) == b"0 9\n"


def test_a_fork_in_the_middle_of_a_start_does_not_hide_the_workers_end(tmp_path):
    driver = """if True:
        import os, subprocess, sys, threading
        from pathlib import Path
        from raddle.backend.launch import LaunchSpec, WorkerProcess
        forking, popen = threading.Event(), subprocess.Popen
        os.register_at_fork(before=forking.set)
        forker = threading.Thread(target=lambda: os.fork() or (os.read(0, 1), os._exit(0)))
        subprocess.Popen = lambda *a, **k: (forker.start(), forking.wait(), popen(*a, **k))[-1]
        print(WorkerProcess(LaunchSpec(("true",)), cwd=Path(), stdout=Path("out"), stderr=Path("err")).wait())
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", driver], cwd=tmp_path, **pipes) as process:
        assert process.stdout.readline() == b"0\n"


def test_a_launch_that_was_cut_short_does_not_run(tmp_path):
    launch = LaunchSpec(("touch", "ran"), private_files={"key": (None, b"x" * 100)}).encode()
    command = ["bash", "-p", BOOTSTRAP, tmp_path / "files"]
    done = subprocess.run(
        command, input=launch[:-50], cwd=tmp_path, capture_output=True, start_new_session=True
    )
    assert done.returncode == 127
    assert b"did not arrive whole" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_a_missing_folder_is_an_error_of_ours(tmp_path):
    with pytest.raises(RaddleError, match=r"cannot start a worker.*gone"):
        start(tmp_path / "gone", "true")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"command": ()}, "a command is a list"),
        ({"command": "python x.py"}, "a command is a list"),
        ({"command": ("a", 1)}, "argument 1 of the command must be a string"),
        ({"command": ("a", "b\0")}, "NUL"),
        ({"command": ("a", "\ud800")}, "cannot be encoded"),
        ({"env": {"A=B": ""}}, "must not be empty or hold '='"),
        ({"env": {"A": "x" * 2**17}}, "the value of A has 131,072 bytes"),
        ({"env": {"YARN_CONTAINER_RUNTIME_TYPE": "docker"}}, "RUNTIME_TYPE: raddle starts no Docker"),
        ({"env": {"YARN_CONTAINER_RUNTIME_RUNC_IMAGE": "etl"}}, "RUNC_IMAGE: raddle starts no Docker"),
        ({"private_files": {"../x": (None, b"")}}, "plain name"),
    ],
)
def test_what_no_process_can_be_given_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        LaunchSpec(**{"command": ("true",), **fields})


def test_the_repr_shows_no_secret():
    spec = LaunchSpec(("run", "hunter2"), {"KEY": "hunter2"}, {"key": ("FILE", b"hunter2")})
    assert repr(spec) == "LaunchSpec('run' with 1 arguments, env=['KEY'], private_files=['key'])"


def test_a_stop_does_not_repeat_the_signal_of_a_notice(tmp_path, said):
    script = "trap 'echo told >>log; echo told >said' TERM; echo up >said; until [ -e go ]; do sleep 0.01 & wait; done"
    worker = start(tmp_path, "sh", "-c", script)
    assert said() == "up"
    worker.terminate()
    assert said() == "told"
    worker.ask_to_stop()
    eventually(lambda: is_ignoring_sigterm(worker.pid))
    (tmp_path / "go").touch()
    assert (worker.wait(), (tmp_path / "log").read_text()) == (143, "told\n")


def is_ignoring_sigterm(pid):
    """The bootstrap does so once it has acted on a stop."""
    [mask] = re.findall(r"SigIgn:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())
    return int(mask, 16) >> (signal.SIGTERM - 1) & 1


def test_a_stop_is_seen_where_sigquit_stays_blocked(tmp_path, monkeypatch):
    """Older JVMs block it for their children, and older coreutils cannot undo that."""
    script = tmp_path / "blocked.sh"
    script.write_text("raddle_signals_reset=1\n" + BOOTSTRAP.read_text())
    monkeypatch.setattr("raddle.backend.launch.BOOTSTRAP", script)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGQUIT])
    try:
        worker = start(tmp_path, "sleep", "600")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    os.kill(worker.pid, signal.SIGQUIT)
    worker.terminate()
    assert worker.wait() == 143
