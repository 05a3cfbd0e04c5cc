"""One NodeManager, stock's or Heddle's, with an ApplicationMaster that starts and times containers on it."""

import contextlib
import os
import select
import shlex
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from perf import contenders
from tests.support.actors import Stage, ask, call
from tests.support.cluster import TIMEOUT_S, wait_for
from tests.support.mixed import HEDDLE, MixedCluster
from tests.support.node import context
from tests.support.wire import CONTAINERS, Connection

JVM_FLAGS = ("-XX:+UseSerialGC", "-XX:-UseDynamicNumberOfCompilerThreads", "-Dstock.log.level=WARN")
# Stock would otherwise list the work folder and copy the script at each launch, which Heddle does not.
NO_DEBUG_FILES = {"yarn.nodemanager.log-container-debug-info.enabled": False}

_CONTAINER_MB = 128
_SETTINGS = {
    **NO_DEBUG_FILES,
    "yarn.scheduler.minimum-allocation-mb": _CONTAINER_MB,
    "yarn.nodemanager.resource.memory-mb": 10000 * _CONTAINER_MB,
    "yarn.nodemanager.resource.cpu-vcores": 10000,
}


def _stat(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat, from the third."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def family(pid: int) -> set[int]:
    """A process and all its descendants."""
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            parents[int(name)] = int(_stat(int(name))[1])
    found = {pid}
    while more := {child for child, parent in parents.items() if parent in found} - found:
        found |= more
    return found


def pss_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))


def cpu_ns(pid: int) -> int:
    """Of all its threads, past ones too, and of the children that it has reaped."""
    reaped_ticks = sum(map(int, _stat(pid)[13:15]))
    process_clock = ~pid << 3 | 2  # What clock_getcpuclockid gives.
    return time.clock_gettime_ns(process_clock) + reaped_ticks * 10**9 // os.sysconf("SC_CLK_TCK")


class Rig(contextlib.ExitStack):
    """Both kinds of node are under Heddle's ResourceManager, so that only the node differs."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        with contextlib.ExitStack() as started:
            self._cluster = started.enter_context(MixedCluster(None, _SETTINGS, jvm_flags=JVM_FLAGS))
            self._cluster.start("rm", HEDDLE)
            self.pid = self._cluster.start("nm-1", kind).pid
            self._master = started.enter_context(Stage(self._cluster.address)).master()
            # Containers report through a pipe, so nothing polls while one starts.
            pipe = self._cluster.dir / "reports"
            os.mkfifo(pipe)
            self._reports = started.enter_context(pipe.open("r+b", buffering=0))
            self._to_pipe = f">{shlex.quote(str(pipe))}"
            self.push(started.pop_all())
        self._compilers = contenders.threads_named(self.pid, contenders.COMPILERS)
        self._token: Any = None

    def _grant(self, count: int) -> list[Any]:
        granted: list[Any] = []
        asks = [ask(count, _CONTAINER_MB)]

        def poll() -> bool:
            reply = self._master.allocate(ask=[asks.pop()] if asks else [])
            granted.extend(reply.allocated_containers)
            self._token = reply.nm_tokens[0].token if reply.nm_tokens else self._token
            return len(granted) == count

        wait_for(poll, f"{count} containers")
        return granted

    def _connect(self) -> Connection:
        return Connection(*self._cluster.node_address("nm-1"), CONTAINERS, token=self._token)

    def _start(self, node: Connection, container: Any, command: str) -> tuple[int, int]:
        """Returns when the request was made, and the number that the container then reported."""
        launch = context(command, tokens=b"HDTS\0\0\0")
        request = {"container_launch_context": launch, "container_token": container.container_token}
        asked_ns = time.time_ns()
        if failed := call(node, "startContainers", start_container_request=[request]).failed_requests:
            raise RuntimeError(f"a start was refused: {failed}")
        if not select.select([self._reports], [], [], TIMEOUT_S)[0]:
            raise RuntimeError(f"a container did not start:\n{self._cluster.log('nm-1')[-4000:]}")
        return asked_ns, int(self._reports.read(64))

    def _exit_statuses(self, count: int) -> set[int]:
        ended: list[Any] = []

        def poll() -> bool:
            ended.extend(self._master.allocate().completed_container_statuses)
            return len(ended) >= count

        wait_for(poll, f"{count} containers to end")
        return {status.exit_status for status in ended}

    def launch(self, count: int, gap_s: float) -> list[int]:
        """The nanoseconds from each request until its program read the clock."""
        containers, delays_ns = self._grant(count), []
        with self._connect() as node:
            for container in containers:
                time.sleep(gap_s)
                asked_ns, running_ns = self._start(node, container, f"exec date +%s%N {self._to_pipe}")
                delays_ns.append(running_ns - asked_ns)
        if (statuses := self._exit_statuses(count)) != {0}:
            raise RuntimeError(f"containers ended with {statuses}")
        return delays_ns

    @contextlib.contextmanager
    def sleepers(self, count: int) -> Iterator[list[int]]:
        """Containers of one idle process each, whose pids it gives."""
        containers = self._grant(count)
        command = rf"echo \$\$ {self._to_pipe}; exec sleep 600"
        with self._connect() as node:
            pids = [self._start(node, container, command)[1] for container in containers]
        yield pids
        if not family(self.pid).issuperset(pids):
            raise RuntimeError("a container ended early, or is not among the node's descendants")
        with self._connect() as node:
            call(node, "stopContainers", container_id=[container.id for container in containers])
        self._exit_statuses(count)

    def watch(self, seconds: float, workload: Sequence[int] = ()) -> dict[str, float]:
        """What the node and its helpers cost over that time. A JVM's compiling is not counted."""
        pids = family(self.pid).difference(workload)

        def used_ns() -> int:
            return sum(map(cpu_ns, pids)) - contenders.cpu_ns(self._compilers)

        before_ns, started = used_ns(), time.monotonic()
        time.sleep(seconds)
        cpu_ms_per_s = (used_ns() - before_ns) / 1e6 / (time.monotonic() - started)
        return {
            "cpu_ms_per_s": cpu_ms_per_s,
            "pss_mib": sum(map(pss_bytes, pids)) / 2**20,
            "processes": len(pids),
        }
