"""Hosts in Linux namespaces, on a network that leads nowhere else."""

import ipaddress
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from raddle.base.errors import ClusterError
from raddle.testing.processes import Server

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"

_NETWORK = ipaddress.IPv4Network("10.20.0.0/16")
_UNSHARE = ["unshare", "--net", "--uts", "--ipc", "--mount", "--pid", "--fork", "--kill-child"]
_NAMESPACES = {"net": "net", "uts": "uts", "ipc": "ipc", "mount": "mnt", "pid": "pid"}
_FIREWALL = """
table ip links {
  set cut { type ipv4_addr; }
  chain input { type filter hook input priority 0; ip saddr @cut drop; }
}
"""


def why_unavailable() -> str | None:
    """Why hosts cannot be made on this machine, or None if they can."""
    tools = ("ip", "tc", "nft", "unshare", "nsenter", "mount", "pivot_root")
    if missing := [name for name in tools if shutil.which(name, path=SYSTEM_PATH) is None]:
        return f"a production-like site needs {', '.join(missing)} (Debian: iproute2, nftables, util-linux, mount)"
    trial = subprocess.run([*_UNSHARE, "true"], env={"PATH": SYSTEM_PATH}, capture_output=True, text=True)
    if trial.returncode:
        return f"a production-like site needs root's right to make namespaces ({trial.stderr.strip()})"
    return None


def addresses(names: Sequence[str]) -> dict[str, str]:
    """An address for each host. It means something only inside the hosts' namespaces."""
    return dict(zip(names, map(str, _NETWORK.hosts()), strict=False))


class Hosts:
    """The hosts of `addresses`. The first holds the switch, and the others' processes end when its own do.

    They last until `cleanup` closes or this process ends. Each has the files of ``folder/etc`` in its ``/etc``.
    """

    def __init__(self, folder: Path, addresses: Mapping[str, str], cleanup: ExitStack) -> None:
        self._folder, self._addresses, self._cleanup = folder, addresses, cleanup
        self._namespaces: dict[str, dict[str, str]] = {}
        self._limited: set[str] = set()
        self._switch = next(iter(addresses))
        self._boot(self._switch, [], [])
        self._configure(self._switch, ["ip", "link", "add", "eth0", "type", "bridge"])
        self._bring_up(self._switch)

    def add(self, name: str, root: Path | None = None, shared: Sequence[Path] = ()) -> None:
        """Start a host. With `root` as its disk, it sees only the system's programs and `shared` besides."""
        self._boot(name, self._enter(self._switch, ["pid"]), [root, *shared] if root else [])
        port, inside = self._port(name), self._namespaces[name]["net"]
        cable = f"link add {port} up master eth0 type veth peer name eth0 netns {inside}"
        self._configure(self._switch, ["ip", *cable.split()])
        self._bring_up(name)

    def prefix(self, name: str, user_id: int = 0) -> list[str]:
        """The words that make a command run on a host, in its ``/``."""
        return [*self._enter(name, list(_NAMESPACES)), f"--setuid={user_id}", f"--setgid={user_id}"]

    def kill(self, name: str, user_id: int) -> None:
        """Kill the processes that a user has on a host, and wait until they have ended."""
        namespace = Path(self._namespaces[name]["pid"]).readlink()
        while found := [each for each in Path("/proc").glob("[0-9]*") if _runs(each, namespace, user_id)]:
            for process in found:
                with suppress(ProcessLookupError):
                    os.kill(int(process.name), signal.SIGKILL)

    def cut(self, one: str, other: str) -> None:
        """Drop every packet between two hosts, as it arrives, so that its sender is told nothing."""
        for here, there in (one, other), (other, one):
            self._configure(here, ["nft", f"add element ip links cut {{ {self._addresses[there]} }}"])

    def limit(self, name: str, bits_per_second: int) -> None:
        """Limit what a host sends, and what it receives."""
        bucket = f"root tbf rate {bits_per_second}bit burst 64kb latency 200ms".split()
        self._limited.add(name)
        for host, device in self._ends(name):
            self._configure(host, ["tc", "qdisc", "replace", "dev", device, *bucket])

    def mend(self) -> None:
        """Undo every `cut` and `limit`."""
        for name in self._namespaces:
            self._configure(name, ["nft", "flush set ip links cut"])
        while self._limited:
            for host, device in self._ends(self._limited.pop()):
                self._configure(host, ["tc", "qdisc", "delete", "dev", device, "root"])

    def _boot(self, name: str, within: Sequence[str], disk: Sequence[Path]) -> None:
        script = [Path(__file__).with_name("host.sh"), name, self._folder / "etc", *disk]
        first = Server([*within, *_UNSHARE, "bash", *map(str, script)], self._folder, {"PATH": SYSTEM_PATH})
        self._cleanup.callback(first.stop)
        assert first.process.stdout is not None
        if not (pid := first.process.stdout.readline()):
            raise ClusterError(f"the host {name} did not start:\n{first.last_words()}")
        self._namespaces[name] = {}
        # Open files name the namespaces, since a process id could come to mean one of the machine's own.
        for kind, file in _NAMESPACES.items():
            held = os.open(f"/proc/{int(pid)}/ns/{file}", os.O_RDONLY)
            self._cleanup.callback(os.close, held)
            self._namespaces[name][kind] = f"/proc/{os.getpid()}/fd/{held}"

    def _bring_up(self, name: str) -> None:
        address = f"{self._addresses[name]}/{_NETWORK.prefixlen}"
        steps = f"link set lo up\naddress add {address} dev eth0\nlink set eth0 up\n"
        self._configure(name, ["ip", "-batch", "-"], steps)
        self._configure(name, ["nft", _FIREWALL])

    def _port(self, name: str) -> str:
        return f"port{list(self._addresses).index(name)}"

    def _ends(self, name: str) -> list[tuple[str, str]]:
        return [(name, "eth0"), (self._switch, self._port(name))]

    def _enter(self, name: str, kinds: Sequence[str]) -> list[str]:
        return ["nsenter", *(f"--{kind}={self._namespaces[name][kind]}" for kind in kinds)]

    def _configure(self, name: str, command: Sequence[str], lines: str = "") -> None:
        words = [*self._enter(name, ["net"]), *command]
        done = subprocess.run(words, env={"PATH": SYSTEM_PATH}, input=lines, capture_output=True, text=True)
        if done.returncode:
            raise ClusterError(f"{command[0]} failed on {name}: {done.stderr.strip()}")


def _runs(process: Path, namespace: Path, user_id: int) -> bool:
    """Whether a folder of ``/proc`` is that of a live process of this user, in this namespace of process ids."""
    try:
        if (process / "ns/pid").readlink() != namespace:
            return False
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    except OSError:
        return False
    return int(status["Uid"].split()[0]) == user_id and status["State"].split()[0] != "Z"
