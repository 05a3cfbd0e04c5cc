"""The ResourceManagers that the benchmark compares: their settings, and how to start and inspect them."""

import contextlib
import dataclasses
import math
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.support import stock
from tests.support.cluster import BIN

# The names of threads that last as long as a JVM with the flags below.
COMPILERS = r"C[12] Compiler"
COLLECTOR = r"VM Thread"

_START_TIMEOUT_S = 60
_STOP_TIMEOUT_S = 20
CAPACITY = "yarn.scheduler.capacity."
ADDRESS_KEYS = tuple(
    f"yarn.resourcemanager.{key}"
    for key in ("address", "scheduler.address", "resource-tracker.address", "admin.address")
)

_JVM_FLAGS = (
    # On one core no collector costs less CPU or memory than the serial one.
    "-XX:+UseSerialGC",
    "-XX:ActiveProcessorCount=1",
    "-XX:-UseDynamicNumberOfCompilerThreads",
    # The heap grows only if it has to, so an ample ceiling does not inflate resident memory.
    "-Xms1g",
    "-Xmx4g",
    "-Dstock.log.level=WARN",
)

_STOCK_SETTINGS: stock.Settings = {
    f"{CAPACITY}per-node-heartbeat.multiple-assignments-enabled": True,
    # The default of 1 would undo multiple assignment. Without a limit, half the nodes would be filled
    # to the brim, and an ask would then wait out their heartbeats.
    f"{CAPACITY}per-node-heartbeat.maximum-offswitch-assignments": 8,
    f"{CAPACITY}maximum-applications": 100000,
}


@dataclass(frozen=True)
class Contender:
    name: str
    settings: stock.Settings
    jvm_flags: tuple[str, ...] = ()

    @property
    def is_stock(self) -> bool:
        return bool(self.jvm_flags)


HEDDLE = Contender("heddle", {"heddle.log.level": "warn"})
STOCK_MODES = (
    Contender("stock, heartbeat-driven", _STOCK_SETTINGS, _JVM_FLAGS),
    Contender(
        "stock, asynchronous",
        {**_STOCK_SETTINGS, f"{CAPACITY}schedule-asynchronously.enable": True},
        _JVM_FLAGS,
    ),
)


def leaf_names(queues: int) -> list[str]:
    return [f"q{number}" for number in range(queues)] or ["default"]


def with_queues(contender: Contender, queues: int) -> Contender:
    """Adds a Capacity file of that many equal leaves, under about as many parents as each has children."""
    if queues == 0:
        return contender
    leaves, parents = leaf_names(queues), math.isqrt(queues)
    tree: dict[str, object] = {
        "root.queues": ",".join(f"p{number}" for number in range(parents)),
        "maximum-applications": 100000,
    }
    for number in range(parents):
        parent, children = f"root.p{number}", leaves[number::parents]
        tree |= {f"{parent}.queues": ",".join(children), f"{parent}.capacity": f"{len(children)}w"}
        for leaf in children:
            # No limit may bind: every application is to run, and a few leaves hold all the containers.
            own = {
                "capacity": "1w",
                "user-limit-factor": -1,
                "maximum-am-resource-percent": 1,
                "maximum-applications": 100000,
            }
            tree |= {f"{parent}.{leaf}.{key}": value for key, value in own.items()}
    settings = {**contender.settings, **{CAPACITY + key: value for key, value in tree.items()}}
    return dataclasses.replace(contender, settings=settings)


def hosts_flag(directory: Path) -> str:
    """With this flag a JVM never waits for a name server."""
    hosts = directory / "hosts"
    hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    return f"-Djdk.net.hosts.file={hosts}"


def start(contender: Contender, directory: Path, cpu: int) -> contextlib.AbstractContextManager[stock.Daemon]:
    """Heddle is on `cpu` from the start. Stock may compile on every core until the caller pins it."""
    directory.mkdir()
    if not contender.is_stock:
        return heddle_rm(directory, contender.settings, cpu)
    flags = (*contender.jvm_flags, hosts_flag(directory))
    return stock.resource_manager(directory, contender.settings, jvm_flags=flags)


def _accepts(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


@contextlib.contextmanager
def heddle_rm(directory: Path, settings: stock.Settings, cpu: int | None = None) -> Iterator[stock.Daemon]:
    """heddle-rm on free loopback ports, entered once it listens. It must stop cleanly afterwards."""
    conf_dir, log = directory / "conf", directory / "daemon.log"
    stock.write_site(conf_dir / "yarn-site.xml", {**stock.free_addresses(*ADDRESS_KEYS), **settings})
    if queues := {key: value for key, value in settings.items() if key.startswith(CAPACITY)}:
        stock.write_site(conf_dir / "capacity-scheduler.xml", queues)
    with log.open("wb") as output:
        pinning = [] if cpu is None else ["taskset", "--cpu-list", str(cpu)]
        command = [*pinning, str(BIN / "heddle-rm"), "--conf", str(conf_dir)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        rm = stock.Daemon(process.pid, conf_dir, log)
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not all(_accepts(rm.address(key)) for key in ADDRESS_KEYS):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"heddle-rm did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield rm
        process.terminate()
        if process.wait(_STOP_TIMEOUT_S) != 0:
            raise RuntimeError(f"heddle-rm ended with {process.returncode}:\n{log.read_text()[-4000:]}")
    finally:
        process.kill()
        process.wait()


def _threads(pid: int) -> list[Path]:
    return list(Path(f"/proc/{pid}/task").iterdir())


def pin(pid: int, cpu: int) -> None:
    """Pins every thread. The second pass takes any that started during the first."""
    for _ in range(2):
        for thread in _threads(pid):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), {cpu})


def threads_named(pid: int, pattern: str) -> list[Path]:
    found = []
    for thread in _threads(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if re.match(pattern, (thread / "comm").read_text()):
                found.append(thread)
    return found


def move_aside(threads: list[Path], cpu: int) -> None:
    """Lets them have whatever time `cpu` would spend idle."""
    for thread in threads:
        os.sched_setaffinity(int(thread.name), {cpu})
        os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))


def cpu_ns(threads: list[Path]) -> int:
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)


def live_heap_bytes(pid: int) -> int:
    """Taking the histogram runs a full collection first."""
    command = [str(stock.java_home() / "bin" / "jcmd"), str(pid), "GC.class_histogram"]
    output = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    if total := re.search(r"^Total +\d+ +(\d+)$", output, re.MULTILINE):
        return int(total[1])
    raise RuntimeError(f"jcmd gave no total:\n{output[-1000:]}")
