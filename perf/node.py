"""Measures stock YARN's NodeManager and Heddle's, in turn, and prints the ratios.

`make bench-node` runs this. docs/performance-node.md explains the method.
"""

import argparse
import contextlib
import dataclasses
import io
import json
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perf import report, shuffle
from perf.node_jobs import Clusters
from perf.node_rig import Rig
from tests.support import network, stock
from tests.support.mixed import HEDDLE, STOCK

KINDS = (STOCK, HEDDLE)
# Each kind's values of each figure, one for each round.
Samples = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Workload:
    rounds: int = 3
    stock_warm_up_s: int = 40
    spaced_launches: int = 30
    gap_ms: int = 100
    packed_launches: int = 100
    containers: int = 100
    watch_s: int = 12  # A multiple of stock's 3 s between samples.
    job_rounds: int = 3


QUICK = Workload(
    rounds=1,
    stock_warm_up_s=1,
    spaced_launches=3,
    packed_launches=5,
    containers=5,
    watch_s=1,
    job_rounds=0,
)


@dataclass(frozen=True)
class Measure:
    key: str
    label: str
    target: float | None = None


MEASURES = (
    Measure("spaced_start_ms", "Request to process running, with gaps: median, ms", 5),
    Measure("spaced_start_p90_ms", "  p90, ms"),
    Measure("packed_start_ms", "The same, back to back: median, ms", 5),
    Measure("packed_start_p90_ms", "  p90, ms"),
    Measure("pss_mib", "Summed PSS with the containers, MiB", 10),
    Measure("processes", "  processes counted"),
    Measure("idle_pss_mib", "  with no containers, MiB"),
    Measure("cpu_ms_per_s", "CPU with the containers, ms a second", 10),
    Measure("idle_cpu_ms_per_s", "  with no containers"),
    Measure("wordcount_s", "MapReduce wordcount, s"),
    Measure("spark_s", "Spark wordcount, s"),
)


def _in_turn(what: str, rounds: int, run: Callable[[str], dict[str, float]]) -> Samples:
    samples: Samples = {}
    for number in range(rounds):
        # Each round starts with the other kind, so that drift in the machine favours neither.
        for kind in reversed(KINDS) if number % 2 else KINDS:
            print(f"{what}, round {number + 1} of {rounds}: {kind}", end="", file=sys.stderr, flush=True)
            started = time.monotonic()
            for key, value in run(kind).items():
                samples.setdefault(key, {}).setdefault(kind, []).append(value)
            print(f" ({time.monotonic() - started:.0f} s)", file=sys.stderr)
    return samples


def _delays(name: str, delays_ns: list[int]) -> dict[str, float]:
    p90_ns = statistics.quantiles(delays_ns, n=10, method="inclusive")[-1]
    return {f"{name}_start_ms": statistics.median(delays_ns) / 1e6, f"{name}_start_p90_ms": p90_ns / 1e6}


def _node_round(rig: Rig, workload: Workload) -> dict[str, float]:
    settle_s = workload.watch_s / 4  # Lets the node finish with the containers that just came or went.
    figures = _delays("spaced", rig.launch(workload.spaced_launches, workload.gap_ms / 1000))
    idle = rig.watch(settle_s)
    figures |= _delays("packed", rig.launch(workload.packed_launches, 0))
    with rig.sleepers(workload.containers) as pids:
        time.sleep(settle_s)
        figures |= rig.watch(workload.watch_s, pids)
    return {**figures, **{f"idle_{key}": value for key, value in idle.items()}}


def _warm_up(rig: Rig, workload: Workload) -> None:
    print("Warming stock up", end="", file=sys.stderr, flush=True)
    deadline, launched = time.monotonic() + workload.stock_warm_up_s, 0
    with rig.sleepers(workload.containers):
        rig.watch(workload.watch_s / 2)
    while time.monotonic() < deadline:
        launched += len(rig.launch(workload.packed_launches, 0))
    print(f" ({workload.containers + launched} containers)", file=sys.stderr)


def _measure_nodes(workload: Workload) -> Samples:
    with Rig(STOCK) as theirs, Rig(HEDDLE) as ours:
        _warm_up(theirs, workload)
        ours.launch(workload.spaced_launches, 0)
        rigs = {STOCK: theirs, HEDDLE: ours}
        return _in_turn("Containers", workload.rounds, lambda kind: _node_round(rigs[kind], workload))


def _measure_jobs(workload: Workload) -> Samples:
    if workload.job_rounds == 0:
        return {}
    with tempfile.TemporaryDirectory(prefix="heddle-bench-") as directory, Clusters() as clusters:
        clusters.start(Path(directory))
        return _in_turn("Jobs", workload.job_rounds, clusters.run)


def _compare(measure: Measure, samples: Samples) -> dict[str, Any]:
    figures = {kind: report.spread(samples[measure.key][kind]) for kind in KINDS}
    theirs, ours = (figures[kind]["median"] for kind in KINDS)
    ratio = theirs / ours if ours else None  # An idle node may not run at all in a short time.
    met = None if measure.target is None else theirs >= ours * measure.target
    return {"label": measure.label, "figures": figures, "ratio": ratio, "target": measure.target, "met": met}


def _table(results: dict[str, Any]) -> str:
    rows = [["Median [least-most]", *KINDS, "ratio", "target"]]
    for result in results.values():
        verdict = f"{result['target']}x {'met' if result['met'] else 'MISSED'}" if result["target"] else ""
        cells = (report.cell(result["figures"][kind]) for kind in KINDS)
        ratio = "" if result["ratio"] is None else f"{report.number(result['ratio'])}x"
        rows.append([result["label"], *cells, ratio, verdict])
    return report.align(rows)


def _parse_arguments() -> tuple[Workload, Path, bool]:
    parser = argparse.ArgumentParser(prog="bench-node", description=__doc__)
    parser.add_argument("--json", type=Path, required=True, help="where to write every figure and setting")
    parser.add_argument("--quick", action="store_true", help="a small run that only proves that this works")
    defaults = dataclasses.asdict(Workload())
    for name, default in defaults.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, metavar="N", help=f"default {default}")
    arguments = vars(parser.parse_args())
    given = {name: arguments[name] for name in defaults if arguments[name] is not None}
    least = {"job_rounds": 0, "gap_ms": 0, "spaced_launches": 2, "packed_launches": 2}
    for name, value in given.items():
        if value < least.get(name, 1):
            parser.error(f"--{name.replace('_', '-')} must be at least {least.get(name, 1)}")
    workload = dataclasses.replace(QUICK if arguments["quick"] else Workload(), **given)
    return workload, arguments["json"], arguments["quick"]


def main() -> None:
    workload, json_path, quick = _parse_arguments()
    # Leaves through the `with` blocks, which stop the daemons.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("bench-node: terminated"))
    network.isolate()
    machine = {**report.machine(), "hadoop": stock.REFERENCE}

    logs = io.StringIO()  # Clusters and jobs print theirs as they end.
    try:
        with contextlib.redirect_stdout(logs):
            samples = {**_measure_nodes(workload), **_measure_jobs(workload)}
    except Exception:
        print(logs.getvalue()[-20000:], file=sys.stderr)
        raise

    served = shuffle.measure(quick)

    results = {measure.key: _compare(measure, samples) for measure in MEASURES if measure.key in samples}
    whole = {
        "machine": machine,
        "workload": dataclasses.asdict(workload),
        "measures": results,
        "shuffle": served,
        "runs": samples,
    }
    json_path.write_text(json.dumps(whole, indent=2) + "\n")
    print(f"\nOne node, and {workload.containers} containers to watch\n{_table(results)}")
    print(f"\n{shuffle.report(served)}")
    print(f"\nEvery figure and setting is in {json_path}.")
    if quick:
        print("This was a quick run on a cold JVM: its figures mean nothing.")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, AssertionError) as error:
        sys.exit(f"\nbench-node: {error}")
