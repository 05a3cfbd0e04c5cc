"""The wall time of whole jobs, on a cluster that is all stock and on one that is all Heddle."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from perf.node_rig import JVM_FLAGS, NO_DEBUG_FILES
from tests.support import hdfs, jobs, stock
from tests.support.mixed import HEDDLE, STOCK, MixedCluster
from tests.support.words import Words

_FILES, _PARTS = 4, 2
_MAPREDUCE = {
    "yarn.app.mapreduce.am.command-opts": f"-Xmx1024m {jobs.QUICK_JVM}",
    "mapreduce.map.java.opts": jobs.QUICK_JVM,
    "mapreduce.reduce.java.opts": jobs.QUICK_JVM,
    "mapreduce.job.reduces": _PARTS,
}


def _mapreduce(conf_dir: Path, words: Words) -> jobs.Job:
    return jobs.example(conf_dir, "wordcount", words.source, words.target)


def _spark(conf_dir: Path, words: Words) -> jobs.Job:
    flags = {f"spark.{role}.extraJavaOptions": jobs.QUICK_JVM for role in ("driver", "executor")}
    settings = {**flags, **jobs.spark_jars_on_nodes()}
    return jobs.spark_text(
        conf_dir, "cluster", settings, "wordcount", words.source, words.target, str(_PARTS)
    )


class Clusters(contextlib.ExitStack):
    """Each has a ResourceManager and two nodes. They share HDFS and the history server."""

    def start(self, directory: Path) -> None:
        self._hdfs = self.enter_context(hdfs.start(directory / "hdfs"))
        history = self.enter_context(stock.history_server(directory / "history", self._hdfs.settings))
        site = jobs.write_site(directory / "site", self._hdfs, history, _MAPREDUCE)
        self._clusters = {}
        for kind in (STOCK, HEDDLE):
            self._clusters[kind] = self.enter_context(MixedCluster(site, NO_DEBUG_FILES, jvm_flags=JVM_FLAGS))
            for name in ("rm", "nm-1", "nm-2"):
                self._clusters[kind].start(name, kind)
        self._time(STOCK, _mapreduce)  # Warms stock's daemons, and HDFS for both.

    def _time(self, kind: str, submit: Callable[[Path, Words], jobs.Job]) -> float:
        words = Words(self._hdfs, _FILES)
        started = time.monotonic()
        with submit(self._clusters[kind].conf_dir, words) as job:
            job.succeed()
            seconds = time.monotonic() - started
        words.check(_PARTS)
        return seconds

    def run(self, kind: str) -> dict[str, float]:
        return {"wordcount_s": self._time(kind, _mapreduce), "spark_s": self._time(kind, _spark)}
