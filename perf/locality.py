"""Runs tasks that prefer the nodes with their data on both ResourceManagers, and prints where they ran.

`make bench-locality` runs this. It fails if Heddle's node-local share is below stock's.
"""

import random
import signal
import subprocess
import sys

from perf import scripts
from perf.contenders import CAPACITY
from perf.scripts import Scenario
from perf.summary import Json

_RACKS, _NODES_PER_RACK, _SLOTS = 4, 10, 4
_HEARTBEAT_MS = 200
_TASK_MS = (1000, 3000)
_JOBS = 16
_JOB_SIZES = (5, 10, 20, 40, 80)
_ARRIVALS_MS = 16000
_QUEUES = ("a", "b")


def _replicas(rng: random.Random) -> list[int]:
    """As HDFS places a block: once on one rack, and twice on another."""
    racks = zip(rng.sample(range(_RACKS), 2), (1, 2), strict=True)
    return [
        rack * _NODES_PER_RACK + node
        for rack, copies in racks
        for node in rng.sample(range(_NODES_PER_RACK), copies)
    ]


def _script() -> Json:
    """Stages arrive a little faster than the cluster can run them."""
    rng = random.Random(1)
    nodes = [
        {"mb": _SLOTS * 1024, "vcores": _SLOTS, "rack": f"/rack{i // _NODES_PER_RACK}"}
        for i in range(_RACKS * _NODES_PER_RACK)
    ]
    apps = [
        {"user": f"user{i}", "queue": f"root.{_QUEUES[i % len(_QUEUES)]}", "mb": 1024, "vcores": 1}
        for i in range(_JOBS)
    ]
    tasks: list[Json] = []
    ms_per_task = sum(_TASK_MS) / 2 / (len(nodes) * _SLOTS)
    while (at_ms := int(max(len(tasks) - len(nodes) * _SLOTS, 0) * ms_per_task)) < _ARRIVALS_MS:
        app = rng.randrange(_JOBS)
        tasks += [
            {"app": app, "at_ms": at_ms, "ms": rng.randint(*_TASK_MS), "nodes": _replicas(rng)}
            for _ in range(rng.choice(_JOB_SIZES))
        ]
    steps = [
        {"do": "register", "count": len(nodes)},
        {"do": "submit", "count": len(apps)},
        {"do": "work", "tasks": tasks},
        {"do": "report"},
    ]
    return {"nodes": nodes, "apps": apps, "steps": steps}


def _scenarios() -> dict[str, Scenario]:
    common = {"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": _HEARTBEAT_MS}
    capacity = {
        "root.queues": ",".join(_QUEUES),
        "maximum-am-resource-percent": 1,
        "node-locality-delay": 40,
        **{f"root.{queue}.capacity": 100 / len(_QUEUES) for queue in _QUEUES},
        **{f"root.{queue}.user-limit-factor": len(_QUEUES) for queue in _QUEUES},
    }
    fair = {
        "yarn.scheduler.fair.locality.threshold.node": 0.5,
        "yarn.scheduler.fair.locality.threshold.rack": 0.5,
        "yarn.scheduler.fair.update-interval-ms": _HEARTBEAT_MS // 2,
    }
    queues = "".join(f'<queue name="{queue}"/>' for queue in _QUEUES)
    return {
        "Capacity": Scenario(_script(), {**common, **{CAPACITY + k: v for k, v in capacity.items()}}),
        "Fair": Scenario(_script(), {**common, **fair}, f"<allocations>{queues}</allocations>"),
    }


def main() -> None:
    # Leaves through the `with` blocks, which stop the daemons.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("bench-locality: terminated"))
    behind = []
    print(f"{'':17}{'Tasks':>6}{'Node-local':>12}{'Rack-local':>12}{'All done in':>13}")
    with scripts.stock_player() as play_on_stock:
        for policy, scenario in _scenarios().items():
            (stock,), (heddle,) = play_on_stock(scenario), scripts.play_on_heddle(scenario)
            for name, run in (("stock", stock), ("Heddle", heddle)):
                shares = "".join(f"{run[key] / run['tasks']:12.1%}" for key in ("node_local", "rack_local"))
                print(
                    f"{policy:10}{name:7}{run['tasks']:6}{shares}{run['work_ms'] / 1000:11.1f} s", flush=True
                )
            if heddle["node_local"] < stock["node_local"]:
                behind.append(policy)
    if behind:
        raise RuntimeError(f"Heddle's node-local share is below stock's under {' and '.join(behind)}")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"bench-locality: {error}")
