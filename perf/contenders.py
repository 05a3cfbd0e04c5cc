"""The ResourceManagers that the benchmark compares: their settings, and how to start and inspect them."""

import contextlib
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
_CAPACITY = "yarn.scheduler.capacity."
_ADDRESS_KEYS = tuple(
    f"yarn.resourcemanager.{key}" for key in ("address", "scheduler.address", "resource-tracker.address")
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
    f"{_CAPACITY}per-node-heartbeat.multiple-assignments-enabled": True,
    # The default of 1 would undo multiple assignment. Without a limit, half the nodes would be filled
    # to the brim, and an ask would then wait out their heartbeats.
    f"{_CAPACITY}per-node-heartbeat.maximum-offswitch-assignments": 8,
    f"{_CAPACITY}maximum-applications": 100000,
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
        {**_STOCK_SETTINGS, f"{_CAPACITY}schedule-asynchronously.enable": True},
        _JVM_FLAGS,
    ),
)


def start(contender: Contender, directory: Path, cpu: int) -> contextlib.AbstractContextManager[stock.Daemon]:
    """Heddle is on `cpu` from the start. Stock may compile on every core until the caller pins it."""
    directory.mkdir()
    if not contender.is_stock:
        return _heddle_rm(directory, contender.settings, cpu)
    # With this file the JVM never waits for a name server.
    hosts = directory / "hosts"
    hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    flags = (*contender.jvm_flags, f"-Djdk.net.hosts.file={hosts}")
    return stock.resource_manager(directory, contender.settings, jvm_flags=flags)


def _accepts(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


@contextlib.contextmanager
def _heddle_rm(directory: Path, settings: stock.Settings, cpu: int) -> Iterator[stock.Daemon]:
    """heddle-rm on free loopback ports, entered once it listens. It must stop cleanly afterwards."""
    conf_dir, log = directory / "conf", directory / "daemon.log"
    stock.write_site(conf_dir / "yarn-site.xml", {**stock.free_addresses(*_ADDRESS_KEYS), **settings})
    with log.open("wb") as output:
        command = ["taskset", "--cpu-list", str(cpu), str(BIN / "heddle-rm"), "--conf", str(conf_dir)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        rm = stock.Daemon(process.pid, conf_dir, log)
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not all(_accepts(rm.address(key)) for key in _ADDRESS_KEYS):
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
