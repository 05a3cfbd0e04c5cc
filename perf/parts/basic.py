"""Heddle beside stock on a plain cluster, and on the same one with many queues and blocked applications."""

import dataclasses
from dataclasses import dataclass

from perf import drive, summary
from perf.contenders import HEDDLE, Contender
from perf.drive import COLLECT, SETTLE, phase
from perf.parts.plan import Plan, about
from perf.shape import Shape
from perf.summary import Json, Measure, Result, Table, Target


@dataclass(frozen=True)
class Workload:
    rounds: int = 3
    nodes: int = 2000
    containers_per_node: int = 16
    apps: int = 100
    blocked_apps: int = 0
    stock_blocked_apps: int = 0  # As many as Heddle has, unless it is given.
    queues: int = 0
    asks_per_second: int = 50
    stock_warm_up_ms: int = 25000
    steady_ms: int = 10000


_QUICK = Workload(rounds=1, nodes=200, apps=10, asks_per_second=10, stock_warm_up_ms=1000, steady_ms=1000)
_PATIENCE_MS = 10000

MEASURES = (
    summary.rate("heartbeats_per_cpu_second", "Heartbeats per RM CPU-second", "steady", "heartbeats", 5),
    summary.short_form("short_heartbeats_per_cpu_second", "short", "steady"),
    *summary.grants("grant", "Spark's polls", "steady", median=50),
    *summary.grants("fast_poll_grant", "1 ms polls", "fast-poll"),
    Measure("resident_mib", "Resident memory, MiB", "steady", summary.RESIDENT_MIB, 10),
    summary.live_heap("  beside stock's live heap", "steady"),
    Measure(
        "calls_per_cpu_second",
        "Heartbeats and polls per RM CPU-second",
        "steady",
        summary.per_cpu_second("heartbeats", "allocates"),
        more_is_better=True,
    ),
)


def workload_of(plan: Plan, **defaults: int) -> Workload:
    chosen = {**defaults, **plan.given}
    chosen.setdefault("stock_blocked_apps", chosen.get("blocked_apps", 0))
    names = dataclasses.asdict(Workload())
    workload = dataclasses.replace(
        _QUICK if plan.quick else Workload(), **{name: chosen[name] for name in names if name in chosen}
    )
    if workload.asks_per_second * (workload.steady_ms // 2) < 1000:
        raise ValueError("there must be an ask in each measured phase")
    if workload.stock_blocked_apps > workload.blocked_apps:
        raise ValueError("--stock-blocked-apps cannot be more than --blocked-apps")
    return workload


def _shape(contender: Contender, workload: Workload) -> Shape:
    blocked_apps = workload.stock_blocked_apps if contender.is_stock else workload.blocked_apps
    return Shape(workload.nodes, workload.containers_per_node, workload.apps, blocked_apps, workload.queues)


def _run(plan: Plan, contender: Contender, workload: Workload, windows: int) -> Json:
    asks, steady_ms = workload.asks_per_second, workload.steady_ms
    warm_up_ms = workload.stock_warm_up_ms if contender.is_stock else 1000
    shape, clearing = _shape(contender, workload), {}
    if shape.blocked_apps and shape.containers_per_node:
        # Stock falls behind in such a warm-up. Adding the last containers afterwards lets it catch up.
        clearing = {"fill": shape.containers_per_node}
        shape = dataclasses.replace(shape, containers_per_node=shape.containers_per_node - 1)
    flags = [
        f"--patience-ms={_PATIENCE_MS}",
        f"--setup-beat-every={min(workload.nodes // 500 + 1, 10)}",
        # More asks, polled fast, bring the allocation code to the compiler's attention sooner.
        *phase("warm-up-asks", warm_up_ms // 2, asks=4 * asks, poll=1),
        *phase("warm-up", warm_up_ms // 2, asks=asks),
        *phase(SETTLE, plan.ms(3000), 1, asks=asks, **clearing),
        *phase("steady", steady_ms, windows, asks=asks),
        # Lets the last asks of the steady phase be met, so that no fast ask queues behind one.
        *phase("pause", 500, asks=0),
        *phase("fast-poll", steady_ms // 2, windows, asks=asks, poll=1),
        # The collection stops the JVM, so no measured ask should be waiting by then.
        *phase("rest", 500, asks=0),
    ]
    if contender.is_stock:
        flags += phase(COLLECT, 100, asks=0)
    else:
        flags += phase("short", steady_ms, windows, asks=asks, heartbeat="short")
    return drive.run_once(contender, shape, flags, plan.cpus)


def _compare(plan: Plan, workload: Workload, windows: int) -> Json:
    everyone = (*plan.stock_modes, HEDDLE)
    runs, failures = drive.in_turn(everyone, workload.rounds, lambda it: _run(plan, it, workload, windows))
    return {
        "workload": dataclasses.asdict(workload),
        "contenders": [dataclasses.asdict(contender) for contender in everyone],
        **summary.summarize(runs, MEASURES, "steady"),
        "failures": failures,
        "runs": runs,
    }


def _notes(workload: Workload, data: Json) -> list[str]:
    notes = [about(_shape(HEDDLE, workload), data["runs"][HEDDLE.name][0])]
    if workload.stock_blocked_apps < workload.blocked_apps:
        notes.append(f"Stock had only {workload.stock_blocked_apps:,} blocked, which favours it.")
    return [" ".join([*notes, *drive.caveats(data["runs"], data["failures"])])]


def basic(plan: Plan) -> Result:
    workload = workload_of(plan)
    data = _compare(plan, workload, 1)
    tables = [
        summary.measures_table(data, MEASURES),
        summary.conditions_table(data["conditions"], "During the steady phase"),
    ]
    targets = list(summary.targets(data, MEASURES, "plain cluster"))
    return Result(data, [*_notes(workload, data), *tables], targets)


def holds(without: Json, burdened: Json) -> bool:
    """Whether a ratio is no lower with the burden."""
    return None not in (without["ratio"], burdened["ratio"]) and burdened["ratio"] >= without["ratio"]


def _side_by_side(without: Json, burdened: Json) -> tuple[Table, Target]:
    table = [
        ["Median [least-most]", "without: stock", "heddle", "ratio", "with: stock", "heddle", "ratio", ""]
    ]
    held = 0
    for measure in MEASURES:
        row, pair = [measure.label], [data["measures"][measure.key] for data in (without, burdened)]
        for it in pair:
            row += [summary.cell(it["figures"][name]) for name in (it["best_stock"], HEDDLE.name)]
            row.append(summary.ratio_cell(it))
        held += holds(*pair)
        table.append([*row, "holds" if holds(*pair) else "FALLS"])
    label = "Ratios that do not fall with many queues and blocked applications"
    return table, Target(label, f"all {len(MEASURES)}", str(held), held == len(MEASURES))


def blocked(plan: Plan) -> Result:
    sizes = {"queues": 40, "blocked_apps": 200} if plan.quick else {"queues": 1000, "blocked_apps": 10000}
    times = {} if plan.quick else {"stock_warm_up_ms": 20000, "steady_ms": 4000}
    heavy = workload_of(plan, rounds=1, **sizes, **times)
    light = dataclasses.replace(heavy, queues=1, blocked_apps=0, stock_blocked_apps=0)
    without, burdened = (_compare(plan, workload, 3) for workload in (light, heavy))
    table, target = _side_by_side(without, burdened)
    blocks: list[str | Table] = [
        f"Without: {_notes(light, without)[0]} With: {_notes(heavy, burdened)[0]}",
        table,
        summary.conditions_table(without["conditions"], "Without"),
        summary.conditions_table(burdened["conditions"], "With"),
    ]
    return Result({"without": without, "with": burdened}, blocks, [target])
