"""Turns the benchmark's runs into medians, ratios and a table."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from perf.contenders import HEDDLE

Json = dict[str, Any]
# Reads one figure from a run, which maps each phase's name to its part of the generator's report.
Figure = Callable[[Json], float]

_MIB = 2**20


def _heartbeat_rate(phase: str) -> Figure:
    # A JVM that had run for days would have nothing left to compile, so that time is not held against it.
    return lambda run: float(
        run[phase]["heartbeats"] * 1e9 / (run[phase]["rm_cpu_ns"] - run[phase]["rm_compiler_cpu_ns"])
    )


def _ms(phase: str, histogram: str, quantile: str) -> Figure:
    return lambda run: float(run[phase][histogram][quantile] / 1e6)


def _quotient(phase: str, dividend: str, divisor: str, scale: int = 1) -> Figure:
    return lambda run: float(scale * run[phase][dividend] / run[phase][divisor])


def _mib(phase: str, field: str) -> Figure:
    return lambda run: float(run[phase][field] / _MIB)


@dataclass(frozen=True)
class Measure:
    key: str
    label: str
    figure: Figure
    stock_figure: Figure | None = None  # Where stock's is read differently.
    more_is_better: bool = False
    target: float | None = None


MEASURES = (
    Measure(
        "heartbeats_per_cpu_second",
        "Heartbeats per RM CPU-second",
        _heartbeat_rate("steady"),
        more_is_better=True,
        target=5,
    ),
    Measure(
        "short_heartbeats_per_cpu_second",
        "  with Heddle's short form",
        _heartbeat_rate("short"),
        _heartbeat_rate("steady"),
        more_is_better=True,
    ),
    Measure(
        "grant_median_ms",
        "Ask to grant, Spark's polls: median, ms",
        _ms("steady", "ask_to_grant_ns", "p50"),
        target=50,
    ),
    Measure("grant_p99_ms", "  p99, ms", _ms("steady", "ask_to_grant_ns", "p99")),
    Measure(
        "fast_poll_grant_median_ms",
        "Ask to grant, 1 ms polls: median, ms",
        _ms("fast-poll", "ask_to_grant_ns", "p50"),
    ),
    Measure("fast_poll_grant_p99_ms", "  p99, ms", _ms("fast-poll", "ask_to_grant_ns", "p99")),
    Measure("resident_mib", "Resident memory, MiB", _mib("steady", "rm_resident_bytes"), target=10),
    Measure(
        "live_heap_mib",
        "  beside stock's live heap",
        _mib("steady", "rm_resident_bytes"),
        _mib("collect", "rm_live_heap_bytes"),
    ),
)

# What shows that the comparison is sound: the same load arrived, and the generator was not the limit.
CONDITIONS: Mapping[str, tuple[str, Figure]] = {
    "heartbeats_per_second": ("Heartbeats a second", _quotient("steady", "heartbeats", "elapsed_ns", 10**9)),
    "skipped_heartbeats": ("Heartbeats skipped", lambda run: float(run["steady"]["skipped_heartbeats"])),
    "heartbeat_bytes": ("Bytes in a heartbeat", _quotient("steady", "heartbeat_bytes", "heartbeats")),
    "heartbeat_p99_ms": ("Heartbeat p99, ms", _ms("steady", "heartbeat_ns", "p99")),
    "rm_cpu_percent": ("RM CPU, % of a core", _quotient("steady", "rm_cpu_ns", "elapsed_ns", 100)),
    "rm_compiler_cpu_percent": (
        "  of which compiling, not counted",
        _quotient("steady", "rm_compiler_cpu_ns", "elapsed_ns", 100),
    ),
    "rm_collector_cpu_percent": (
        "  of which collecting garbage",
        _quotient("steady", "rm_collector_cpu_ns", "elapsed_ns", 100),
    ),
    "generator_cpu_percent": (
        "Generator CPU, % of a core",
        _quotient("steady", "generator_cpu_ns", "elapsed_ns", 100),
    ),
    "lateness_median_ms": ("Generator lateness: median, ms", _ms("steady", "lateness_ns", "p50")),
    "lateness_p99_ms": ("  p99, ms", _ms("steady", "lateness_ns", "p99")),
}

Runs = Mapping[str, Sequence[Json]]


def _spread(figure: Figure, runs: Sequence[Json]) -> dict[str, float]:
    values = [figure(run) for run in runs]
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def _compare(measure: Measure, runs: Runs) -> Json:
    heddle = _spread(measure.figure, runs[HEDDLE.name])
    modes = {
        name: _spread(measure.stock_figure or measure.figure, runs[name])
        for name in runs
        if name != HEDDLE.name
    }
    best = (max if measure.more_is_better else min)(modes, key=lambda name: modes[name]["median"])
    ours, theirs = heddle["median"], modes[best]["median"]
    ratio = ours / theirs if measure.more_is_better else theirs / ours
    return {
        "figures": {**modes, HEDDLE.name: heddle},
        "best_stock": best,
        "ratio": ratio,
        "target": measure.target,
        "met": None if measure.target is None else ratio >= measure.target,
    }


def summarize(runs: Runs) -> Json:
    """`runs` has each contender's rounds. A ratio is how many times better Heddle is than stock's best."""
    return {
        "measures": {measure.key: _compare(measure, runs) for measure in MEASURES},
        "conditions": {
            key: {name: _spread(figure, runs[name]) for name in runs}
            for key, (_, figure) in CONDITIONS.items()
        },
    }


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _cell(spread: Mapping[str, float]) -> str:
    return f"{_number(spread['median'])} [{_number(spread['min'])}-{_number(spread['max'])}]"


def table(summary: Json, names: Sequence[str]) -> str:
    rows = [["Median [least-most]", *names, "ratio", "target"]]
    for measure in MEASURES:
        result = summary["measures"][measure.key]
        verdict = f"{measure.target}x {'met' if result['met'] else 'MISSED'}" if measure.target else ""
        cells = [_cell(result["figures"][name]) for name in names]
        rows.append([measure.label, *cells, f"{_number(result['ratio'])}x", verdict])
    rows += [[""], ["During the steady phase"]]
    for key, (label, _) in CONDITIONS.items():
        rows.append([label, *(_cell(summary["conditions"][key][name]) for name in names)])
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
