"""Puts the same load on stock YARN's ResourceManager and on Heddle's, in turn, and prints the ratios.

`make bench` runs this. docs/performance.md explains the method.
"""

import argparse
import dataclasses
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from perf import contenders, summary
from perf.contenders import Contender
from perf.summary import Json
from tests.support import stock
from tests.support.cluster import BIN


@dataclass(frozen=True)
class Workload:
    rounds: int = 3
    nodes: int = 2000
    containers_per_node: int = 16
    apps: int = 100
    blocked_apps: int = 0
    # Stock visits every blocked application at every heartbeat, and with thousands it cannot serve the load.
    stock_blocked_apps: int = 0
    queues: int = 0
    asks_per_second: int = 50
    stock_warm_up_ms: int = 25000
    steady_ms: int = 10000


QUICK = Workload(rounds=1, nodes=200, apps=10, asks_per_second=10, stock_warm_up_ms=1000, steady_ms=2000)


@dataclass(frozen=True)
class Cpus:
    rm: int
    generator: int


def _phases(contender: Contender, workload: Workload) -> list[str]:
    def phase(name: str, ms: int, *more: str, asks: int = workload.asks_per_second) -> str:
        return ",".join((f"--phase=name={name}", f"ms={ms}", f"asks={asks}", *more))

    warm_up_ms = workload.stock_warm_up_ms if contender.is_stock else 1000
    return [
        # More asks, polled fast, bring the allocation code to the compiler's attention sooner.
        phase("warm-up-asks", warm_up_ms // 2, "poll=1", asks=4 * workload.asks_per_second),
        phase("warm-up", warm_up_ms // 2),
        phase("settle", 1500),
        phase("steady", workload.steady_ms),
        # Lets the last asks of the steady phase be met, so that no fast ask queues behind one.
        phase("pause", 500, asks=0),
        phase("fast-poll", workload.steady_ms // 2, "poll=1"),
        # The collection stops the JVM, so no measured ask may be waiting by then.
        phase("rest", 500, asks=0),
        phase("collect", 500, asks=0)
        if contender.is_stock
        else phase("short", workload.steady_ms, "heartbeat=short"),
    ]


def _generator_command(contender: Contender, workload: Workload, rm: stock.Daemon, cpus: Cpus) -> list[str]:
    blocked_apps = workload.stock_blocked_apps if contender.is_stock else workload.blocked_apps
    # Stock works out every queue again for each node that joins.
    timeout_ms = 120000 + workload.nodes * workload.queues // 4 + 200 * workload.stock_blocked_apps
    return [
        *("taskset", "--cpu-list", str(cpus.generator)),
        str(BIN / "heddle-load"),
        f"--conf={rm.conf_dir}",
        f"--rm-pid={rm.pid}",
        f"--nodes={workload.nodes}",
        f"--containers-per-node={workload.containers_per_node}",
        f"--apps={workload.apps}",
        f"--blocked-apps={blocked_apps}",
        f"--queues={','.join(contenders.leaf_names(workload.queues))}",
        f"--timeout-ms={timeout_ms}",
        "--skip-teardown",
        *_phases(contender, workload),
    ]


def _follow(generator: subprocess.Popen[bytes], rm: stock.Daemon, cpus: Cpus) -> Json:
    """Acts on the generator's stages as they start, and returns its phases with what was seen meanwhile."""
    assert generator.stdout
    compilers = contenders.threads_named(rm.pid, contenders.COMPILERS)
    watched = {
        "rm_compiler_cpu_ns": compilers,
        "rm_collector_cpu_ns": contenders.threads_named(rm.pid, contenders.COLLECTOR),
    }
    seen: Json = {}
    current: str | None = None
    used: dict[str, int] = {}
    for line in generator.stdout:
        stage = json.loads(line)
        if stage["stage"] == "done":
            return {phase["name"]: phase | seen[phase["name"]] for phase in stage["phases"]}
        before, used = used, {field: contenders.cpu_ns(threads) for field, threads in watched.items()}
        if current:
            seen[current] |= {field: used[field] - before[field] for field in watched}
        if current := stage.get("name"):
            seen[current] = {}
        if current == "settle":
            contenders.pin(rm.pid, cpus.rm)
            contenders.move_aside(compilers, cpus.generator)
        elif current == "collect":
            # The cluster stays as it is for however long this takes.
            generator.send_signal(signal.SIGSTOP)
            seen[current]["rm_live_heap_bytes"] = contenders.live_heap_bytes(rm.pid)
            generator.send_signal(signal.SIGCONT)
    raise RuntimeError(f"the load failed; the ResourceManager's log ends:\n{rm.log.read_text()[-4000:]}")


def run_once(contender: Contender, workload: Workload, cpus: Cpus) -> Json:
    with (
        tempfile.TemporaryDirectory(prefix="heddle-bench-") as directory,
        contenders.start(contender, Path(directory) / "rm", cpus.rm) as rm,
        subprocess.Popen(
            _generator_command(contender, workload, rm, cpus), stdout=subprocess.PIPE
        ) as generator,
    ):
        try:
            return _follow(generator, rm, cpus)
        finally:
            generator.kill()


def _machine(cpus: Cpus) -> Json:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    java = subprocess.run(
        [stock.java_home() / "bin" / "java", "--version"], capture_output=True, text=True, check=True
    )
    return {
        "cpu": model[1] if model else platform.machine(),
        "cpu_count": os.cpu_count(),
        "pinned_to": dataclasses.asdict(cpus),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "kernel": platform.release(),
        "java": java.stdout.splitlines()[0],
        "hadoop": stock.REFERENCE,
        "load_average_at_start": os.getloadavg()[0],
    }


def _parse_arguments() -> tuple[Workload, Path, bool]:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--json", type=Path, required=True, help="where to write every figure and setting")
    parser.add_argument("--quick", action="store_true", help="a small run that only proves that this works")
    fields = dataclasses.asdict(Workload())
    for name, default in fields.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, metavar="N", help=f"default {default}")
    arguments = parser.parse_args()
    given = {name: value for name in fields if (value := getattr(arguments, name)) is not None}
    workload = dataclasses.replace(QUICK if arguments.quick else Workload(), **given)
    if workload.rounds < 1 or workload.asks_per_second * (workload.steady_ms // 2) < 1000:
        parser.error("there must be a round, and an ask in each measured phase")
    if workload.queues < 0:
        parser.error("--queues cannot be negative")
    if workload.stock_blocked_apps > workload.blocked_apps:
        parser.error("--stock-blocked-apps cannot be more than --blocked-apps")
    return workload, arguments.json, arguments.quick


def main() -> None:
    workload, json_path, quick = _parse_arguments()
    # Leaves through the `with` blocks, which stop the daemons.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("bench: terminated"))
    allowed = sorted(os.sched_getaffinity(0))
    cpus = Cpus(rm=allowed[-1], generator=allowed[0])
    if cpus.rm == cpus.generator:
        print("bench: the generator shares the only core, which lengthens every latency", file=sys.stderr)
    machine = _machine(cpus)

    everyone = [
        contenders.with_queues(contender, workload.queues)
        for contender in (*contenders.STOCK_MODES, contenders.HEDDLE)
    ]
    runs: dict[str, list[Json]] = {contender.name: [] for contender in everyone}
    for number in range(workload.rounds):
        # Each round starts with another contender, so that drift in the machine favours none.
        first = number % len(everyone)
        for contender in everyone[first:] + everyone[:first]:
            print(
                f"Round {number + 1} of {workload.rounds}: {contender.name}",
                end="",
                file=sys.stderr,
                flush=True,
            )
            started = time.monotonic()
            runs[contender.name].append(run_once(contender, workload, cpus))
            print(f" ({time.monotonic() - started:.0f} s)", file=sys.stderr)

    figures = summary.summarize(runs)
    report = {
        "machine": machine,
        "workload": dataclasses.asdict(workload),
        "contenders": [dataclasses.asdict(contender) for contender in everyone],
        **figures,
        "runs": runs,
    }
    json_path.write_text(json.dumps(report, indent=2) + "\n")
    print(f"\n{workload.nodes:,} nodes, {workload.nodes * workload.containers_per_node:,} containers")
    print(summary.table(figures, list(runs)))
    print(f"\nA ratio is to the better stock mode. Every figure and setting is in {json_path}.")
    if workload.stock_blocked_apps < workload.blocked_apps:
        print(
            f"Heddle had {workload.blocked_apps:,} blocked applications and stock "
            f"{workload.stock_blocked_apps:,}, which favours stock: see --stock-blocked-apps."
        )
    if quick:
        print("This was a quick run on a cold JVM: its figures mean nothing.")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"\nbench: {error}")
