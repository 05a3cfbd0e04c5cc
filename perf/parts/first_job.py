"""`heddle run -- true` on Heddle's daemons, beside distributed shell on stock's."""

import contextlib
import io
import time
from collections.abc import Callable

from perf import drive, report, summary
from perf.node_rig import JVM_FLAGS, NO_DEBUG_FILES
from perf.parts.plan import Plan
from perf.summary import Result, Target
from tests.support import jobs, network, stock
from tests.support.cluster import heddle
from tests.support.mixed import HEDDLE, STOCK, MixedCluster

_TARGET = 20
_HEDDLE_RUNS_A_ROUND = 5


def _shell(cluster: MixedCluster) -> None:
    (jar,) = (it for it in stock.jars(stock.RELEASE) if "distributedshell" in it.name)
    command = stock.java_command(
        "org.apache.hadoop.yarn.applications.distributedshell.Client",
        *("-jar", str(jar), "-shell_command", "true", "-master_memory", "512"),
        conf_dir=cluster.conf_dir,
        version=stock.RELEASE,
        # It stages its jar in the home directory.
        jvm_flags=(*stock.QUICK_START_FLAGS, f"-Duser.home={cluster.dir}"),
    )
    with jobs.Job(command) as job:
        if job.wait() != 0:
            raise RuntimeError(f"distributed shell failed:\n{job.output[-2000:]}")


def _run(cluster: MixedCluster) -> None:
    result = heddle("run", "--conf", cluster.conf_dir, "--", "true", check=False)
    if result.returncode != 0:
        raise RuntimeError(f"heddle run failed:\n{result.stderr[-2000:]}")


def _ms(job: Callable[[MixedCluster], None], cluster: MixedCluster) -> float:
    started = time.monotonic()
    job(cluster)
    return (time.monotonic() - started) * 1000


def first_job(plan: Plan) -> Result:
    """This leaves the process without a network, so it must be the last part."""
    network.isolate()
    times: dict[str, list[float]] = {STOCK: [], HEDDLE: []}
    with (
        drive.progress("distributed shell and heddle run, in turn"),
        contextlib.redirect_stdout(io.StringIO()),  # The clusters print their logs as they stop.
        MixedCluster(None, NO_DEBUG_FILES, jvm_flags=JVM_FLAGS) as theirs,
        MixedCluster(None, NO_DEBUG_FILES) as ours,
    ):
        for name in ("rm", "nm-1"):
            theirs.start(name, STOCK)
            ours.start(name, HEDDLE)
        if not plan.quick:  # Warms stock's daemons.
            _shell(theirs)
        for _ in range(plan.given.get("rounds", 1 if plan.quick else 5)):
            times[HEDDLE] += [_ms(_run, ours) for _ in range(_HEDDLE_RUNS_A_ROUND)]
            times[STOCK].append(_ms(_shell, theirs))
            # Its master outlives the client, and would take CPU from the next run.
            time.sleep(1)
    figures = {kind: report.spread(values) for kind, values in times.items()}
    ratio = figures[STOCK]["median"] / figures[HEDDLE]["median"]
    label, got = "One task of `true`, from the command's start to its exit", f"{report.number(ratio)}x"
    table = [
        ["Median [least-most]", f"stock {stock.REFERENCE}", HEDDLE, "ratio", "target"],
        [
            f"{label}, ms",
            *map(report.cell, figures.values()),
            got,
            f"{_TARGET}x {summary.verdict(ratio >= _TARGET)}",
        ],
    ]
    target = Target(label, f"{_TARGET}x stock", got, ratio >= _TARGET, ratio, _TARGET)
    return Result({"ms": figures, "ratio": ratio, "runs": times}, [table], [target])
