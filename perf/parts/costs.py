"""What Heddle's work costs: beside a bare echo, and as the cluster grows."""

import math

from perf import drive, report, summary
from perf.contenders import HEDDLE, Contender
from perf.drive import SETTLE, phase
from perf.parts.plan import LOCAL, Plan, about
from perf.shape import Shape
from perf.summary import Json, Result, Table, Target

_WINDOWS = 3
# Under load Heddle takes heartbeats in batches this far apart, so the floor may too.
_BATCH_MS = 5
# By default Heddle reads the usage in only some of the heartbeats of a large cluster.
_THOROUGH = Contender(
    "heddle, reading all usage",
    {**HEDDLE.settings, "heddle.resourcemanager.max-usage-reports-per-second": 2**31 - 1},
)
_FORMS = {"stock": "Stock's form", "short": "Heddle's short form"}


def _heartbeat_us(phase_report: Json) -> float:
    return float(phase_report["rm_cpu_ns"] / 1e3 / phase_report["heartbeats"])


def floor(plan: Plan) -> Result:
    shape = Shape(plan.nodes(10000), 20, plan.count(100))
    flags = []
    for form in _FORMS:
        flags += phase(f"{form}-{SETTLE}", plan.ms(1000) + 1000, asks=0, heartbeat=form)
        flags += phase(form, plan.ms(2000), _WINDOWS, asks=0, heartbeat=form)
    heddles = (HEDDLE,) if plan.quick else (HEDDLE, _THOROUGH)
    runs: Json = {name: [] for name in ("echo", *(it.name for it in heddles))}
    for _ in range(plan.rounds):
        runs["echo"].append(drive.run_echo(shape, flags, plan.cpus, _BATCH_MS))
        for it in heddles:
            runs[it.name].append(drive.run_once(it, shape, flags, plan.cpus))

    table, costs = [["CPU for a heartbeat, µs", *runs, "heddle in floors"]], {}
    for form, label in _FORMS.items():
        cost = costs[form] = {name: summary.spread(runs[name], form, _heartbeat_us) for name in runs}
        times = cost[HEDDLE.name]["median"] / cost["echo"]["median"]
        table.append([label, *map(report.cell, cost.values()), report.number(times)])
    target = Target("Cost of a short heartbeat, in floors", "at most 2", report.number(times), times <= 2)
    blocks: list[str | Table] = [about(shape, runs[HEDDLE.name][0]), table]
    blocks.append(summary.conditions_table(summary.conditions(runs, "short"), "With the short form"))
    return Result({"heartbeat_us": costs, "runs": runs}, blocks, [target])


def decision_us(run: Json) -> list[float]:
    """The core's time for a container, less what it takes with no asks, in each window."""
    idle = run["idle"]["rm_core_ns"] / run["idle"]["elapsed_ns"]
    return [
        (it["rm_core_ns"] - idle * it["elapsed_ns"]) / 1e3 / max(it["granted"], 1)
        for it in summary.windows([run], "churn")
    ]


def scaling(plan: Plan) -> Result:
    churn = {"asks": plan.count(200), "size": 10, "local": LOCAL}
    flags = [
        "--setup-beat-every=5",
        *phase(SETTLE, plan.ms(1500), asks=0),
        *phase("idle", plan.ms(3000), asks=0),
        *phase("ramp", plan.ms(4000), 1, **churn),
        *phase("churn", plan.ms(2000), _WINDOWS, **churn),
    ]
    table, cases = [["Nodes", "Applications", "Time in the core for a container, µs", "Connections"]], []
    for nodes, apps in ((1000, 1000), (10000, 1000), (50000, 1000), (10000, 10), (10000, 10000)):
        shape = plan.realistic(max(plan.count(nodes), 100), 10, apps=apps, blocked=False)
        runs = [drive.run_once(HEDDLE, shape, flags, plan.cpus, times_core=True) for _ in range(plan.rounds)]
        cost = report.spread(us for run in runs for us in decision_us(run))
        connections = runs[0]["setup"]["node_connections"]
        cases.append({"nodes": shape.nodes, "apps": shape.apps, "container_us": cost, "runs": runs})
        table.append([f"{shape.nodes:,}", f"{shape.apps:,}", report.cell(cost), f"{connections:,}"])

    def growth(unit: str, label: str, small: Json, large: Json) -> Target:
        least, most = (case["container_us"]["median"] for case in (small, large))
        times = most / least if least > 0 else math.inf
        label = f"Growth in the cost of a decision, from {small[unit]:,} to {large[unit]:,} {label}"
        return Target(label, "at most 2x", f"{report.number(times)}x", 0 < times <= 2)

    targets = [growth("nodes", "nodes", cases[0], cases[2]), growth("apps", "applications", *cases[3:])]
    return Result({"cases": cases}, [table], targets)
