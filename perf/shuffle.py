"""Measures the bytes that a shuffle server sends per second of its CPU, Heddle's beside stock's.

A pass fetches every segment of a set of maps once. Each pass has new map ids, so finding the files and
reading their indexes is part of it. The files are in the page cache.
"""

import argparse
import contextlib
import dataclasses
import io
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perf import contenders, node_rig
from perf import report as reports
from tests.support import network, shuffle, stock
from tests.support.cluster import BIN
from tests.support.mixed import HEDDLE, STOCK
from tests.support.node import NOBODY, Node

KIB, MIB = 2**10, 2**20
KINDS = (STOCK, HEDDLE)
CONNECTIONS = 5  # A reducer's mapreduce.reduce.shuffle.parallelcopies.
# Passes share their files, so nobody may drop them from the page cache.
SETTINGS = {"mapreduce.shuffle.manage.os.cache": False}


@dataclass(frozen=True)
class Workload:
    label: str
    segment_bytes: int
    maps: int
    reducers: int
    files: int  # That many outputs are written, and the maps are hard links to them.
    target: float | None = None
    keep_alive: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.segment_bytes, self.maps, self.reducers, self.files


WORKLOADS = {
    "small": Workload("4 KiB segments", 4 * KIB, 400, 100, 400, target=2),
    "small_close": Workload("  without keep-alive", 4 * KIB, 400, 100, 400, keep_alive=False),
    "medium": Workload("64 KiB segments", 64 * KIB, 100, 100, 20),
    "large": Workload("8 MiB segments", 8 * MIB, 20, 8, 2, target=1),
}


class Servers(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        with contextlib.ExitStack() as started:
            # As on a cluster, the node does not ask which local user each fetcher is.
            settings = {**shuffle.SETTINGS, **SETTINGS, "heddle.rpc.local-user": ""}
            node = started.enter_context(Node(settings, account=None if os.getuid() else NOBODY))
            node.rm.interval_ms = 3_600_000
            assert node.process
            ours = shuffle.start_job(node, 1)
            flags = (*node_rig.JVM_FLAGS, contenders.hosts_flag(node.dir))
            twin = started.enter_context(shuffle.stock_twin(ours, node.dir / "stock", SETTINGS, flags))
            self._servers = {HEDDLE: (ours, node.process.pid), STOCK: twin}
            self._app_dir = ours.app_dir
            self.push(started.pop_all())
        self._passes = itertools.count()
        self._prefixes: dict[tuple[int, ...], str] = {}
        self._client_cpu, self._server_cpu = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

    def pin(self) -> None:
        for _, pid in self._servers.values():
            contenders.pin(pid, {self._server_cpu})

    def _write(self, workload: Workload) -> str:
        """Returns what the names of its maps start with."""
        prefix, output = f"unused_{next(self._passes)}_", self._app_dir / "output"
        for number in range(workload.maps):
            folder = output / f"{prefix}{number:06}"
            if number < workload.files:
                segments = [os.urandom(workload.segment_bytes) for _ in range(workload.reducers)]
                for path in shuffle.write_output(self._app_dir, folder.name, segments).iterdir():
                    os.chown(path, self._app_dir.stat().st_uid, -1)
            else:
                shutil.copytree(
                    output / f"{prefix}{number % workload.files:06}", folder, copy_function=os.link
                )
        return prefix

    def _rename_maps(self, workload: Workload, prefix: str) -> None:
        old, output = self._prefixes.get(workload.shape) or self._write(workload), self._app_dir / "output"
        for number in range(workload.maps):
            (output / f"{old}{number:06}").rename(output / f"{prefix}{number:06}")
        self._prefixes[workload.shape] = prefix

    def run(self, kind: str, workload: Workload) -> dict[str, float]:
        """One pass. A JVM's compiling is not counted."""
        job, pid = self._servers[kind]
        prefix = f"{job.id.replace('job', 'attempt')}_m_{next(self._passes):03}"
        self._rename_maps(workload, prefix)
        command = [
            *("taskset", "--cpu-list", self._client_cpu, BIN / "heddle-fetch"),
            *(job.address[1], job.key.decode(), job.id, prefix, workload.maps, workload.reducers),
            *(CONNECTIONS, "keep-alive" if workload.keep_alive else "close"),
        ]
        compilers = contenders.threads_named(pid, contenders.COMPILERS)
        before_ns, started = node_rig.cpu_ns(pid) - contenders.cpu_ns(compilers), time.monotonic()
        fetch = subprocess.run(
            list(map(str, command)), cwd=self._app_dir / "output", capture_output=True, text=True, check=False
        )
        wall_s = time.monotonic() - started
        cpu_s = (node_rig.cpu_ns(pid) - contenders.cpu_ns(compilers) - before_ns) / 1e9
        total = workload.segment_bytes * workload.maps * workload.reducers
        if fetch.returncode != 0 or int(fetch.stdout) != total:
            raise RuntimeError(f"fetching from {kind} failed: {fetch.stderr or fetch.stdout}")
        return {"mib_per_cpu_second": total / MIB / cpu_s, "mib_per_second": total / MIB / wall_s}


def _summarise(workload: Workload, passes: dict[str, list[dict[str, float]]]) -> dict[str, Any]:
    figures = {kind: reports.spread(one["mib_per_cpu_second"] for one in passes[kind]) for kind in KINDS}
    ratio = figures[HEDDLE]["median"] / figures[STOCK]["median"]
    met = None if workload.target is None else ratio >= workload.target
    return {**dataclasses.asdict(workload), "figures": figures, "ratio": ratio, "met": met, "passes": passes}


def measure(quick: bool = False) -> dict[str, Any]:
    """Each workload's figures. It moves the caller to a private network, so call it before any thread."""
    network.isolate()
    workloads, warm_ups, rounds = WORKLOADS, 2, 5
    if quick:
        workloads = {k: dataclasses.replace(w, maps=3, reducers=2, files=2) for k, w in WORKLOADS.items()}
        warm_ups, rounds = 0, 1
    results = {}
    with contextlib.redirect_stdout(io.StringIO()), Servers() as servers:  # A node prints its log at the end.
        for _, workload, kind in itertools.product(range(warm_ups), workloads.values(), KINDS):
            servers.run(kind, workload)
        servers.pin()
        for key, workload in workloads.items():
            passes: dict[str, list[dict[str, float]]] = {kind: [] for kind in KINDS}
            for _, kind in itertools.product(range(rounds), KINDS):
                passes[kind].append(servers.run(kind, workload))
            results[key] = _summarise(workload, passes)
    return results


def report(results: dict[str, Any]) -> str:
    rows = [["Shuffle MiB per server CPU-second", *KINDS, "ratio", "target"]]
    for result in results.values():
        verdict = f"{result['target']}x {'met' if result['met'] else 'MISSED'}" if result["target"] else ""
        cells = (reports.cell(result["figures"][kind]) for kind in KINDS)
        rows.append([result["label"], *cells, f"{reports.number(result['ratio'])}x", verdict])
    return reports.align(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench-shuffle", description=__doc__)
    parser.add_argument("--json", type=Path, help="where to write every figure and setting")
    parser.add_argument("--quick", action="store_true", help="a small run that only proves that this works")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    machine = {**reports.machine(), "hadoop": stock.REFERENCE}
    results = measure(arguments.quick)
    if arguments.json:
        arguments.json.write_text(json.dumps({"machine": machine, "measures": results}, indent=2) + "\n")
    print(report(results))
    if arguments.quick:
        print("This was a quick run on a cold JVM: its figures mean nothing.")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, AssertionError) as error:
        sys.exit(f"\nbench-shuffle: {error}")
