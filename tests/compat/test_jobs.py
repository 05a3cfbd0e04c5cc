"""Stock MapReduce and distributed shell on Heddle, from and to HDFS. tests/jobs has the longer runs."""

import getpass
import os
import signal

import pytest

from tests.support import jobs
from tests.support.cluster import wait_for
from tests.support.gate import Gate, find_master
from tests.support.mixed import HEDDLE, STOCK, MixedCluster
from tests.support.words import Words


@pytest.fixture(scope="module")
def two_nodes(site):
    with jobs.heddle_up(site, jobs.SMALL_NODES) as running:
        yield running


def tasks_in_history(hdfs, app):
    """How many finished tasks a second master would learn of."""
    job = app.replace("application", "job")
    log = hdfs.get(f"/tmp/hadoop-yarn/staging/{getpass.getuser()}/.staging/{job}/{job}_1.jhist")
    return log.count(b'{"type":"TASK_FINISHED"')


def test_wordcount_outlives_a_killed_map_and_a_killed_master(two_nodes, hdfs, history_server):
    words = Words(hdfs, files=3)
    with Gate() as gate:
        settings = {
            **jobs.REDUCERS_LAST,
            "mapreduce.job.reduces": 2,
            **gate.settings,
            "yarn.app.mapreduce.am.history.max-unflushed-events": 0,
            "mapreduce.jobhistory.jhist.format": "json",
        }
        with jobs.example(
            two_nodes.conf_dir, "wordcount", words.source, words.target, settings=settings
        ) as job:
            maps = gate.wait_for(job, "m", 3)
            assert len({task.node_port for task in maps.values()}) == 2
            os.kill(maps["m_000001_0"].pid, signal.SIGKILL)
            gate.wait_for(job, "r", 2)
            wait_for(lambda: tasks_in_history(hdfs, job.app) == 3, "the maps to be recorded")
            os.kill(find_master(job).pid, signal.SIGKILL)
            gate.wait_for(job, r"r_\d+_1000", 2)
            gate.open_until_end(job)
            assert "exit code 137" in job.succeed()
            app = two_nodes.wait_for_state(job.app, "FINISHED", "FAILED", "KILLED")

    words.check(parts=2)
    assert (app["type"], app["final_status"], app["attempt"]) == ("MAPREDUCE", "SUCCEEDED", 2)
    # No map ran under the second master, so the nodes served what the first had left there.
    ran = sorted(task for task in gate.passed if task.startswith("m"))
    assert ran == ["m_000000_0", "m_000001_0", "m_000001_1", "m_000002_0"]

    known = jobs.history(history_server, app["id"])["job"]
    assert (known["state"], known["mapsCompleted"], known["reducesCompleted"]) == ("SUCCEEDED", 3, 2)
    assert known["failedMapAttempts"] == 1
    assert len(jobs.history(history_server, app["id"], "/jobattempts")["jobAttempts"]["jobAttempt"]) == 2


def test_distributed_shell_runs_a_script_from_hdfs(two_nodes, tmp_path):
    script = tmp_path / "greet.sh"
    script.write_text('echo "$GREETING $1 from $NM_HOST"\n')
    with jobs.distributed_shell(
        two_nodes.conf_dir,
        *("-shell_script", str(script), "-shell_args", "world", "-shell_env", "GREETING=hello"),
        *("-num_containers", "2", "-container_memory", "1280", "-master_memory", "512"),
    ) as job:
        assert "Application completed successfully" in job.succeed()
        logs = two_nodes.heddle("logs", job.app).stdout
    assert logs.count("hello world from 127.0.0.") == 2


def test_distributed_shell_reports_a_command_that_fails(two_nodes):
    with jobs.distributed_shell(
        two_nodes.conf_dir, "-shell_command", "exit 3", "-master_memory", "512"
    ) as job:
        assert job.wait() != 0
        app = two_nodes.wait_for_state(job.app, "FINISHED", "FAILED", "KILLED")
    assert app["final_status"] == "FAILED"
    assert "failed = 1" in app["diagnostics"]


@pytest.mark.parametrize("rm", [HEDDLE, STOCK])
def test_wordcount_shuffles_between_a_stock_node_and_a_heddle_node(site, hdfs, rm):
    words = Words(hdfs, files=3)
    with MixedCluster(site, jobs.SMALL_NODES) as cluster, Gate() as gate:
        for name, kind in (("rm", rm), ("nm-1", STOCK), ("nm-2", HEDDLE)):
            cluster.start(name, kind)
        with jobs.example(
            cluster.conf_dir, "wordcount", words.source, words.target, settings=gate.settings
        ) as job:
            assert len({task.node_port for task in gate.wait_for(job, "m", 3).values()}) == 2
            gate.open_until_end(job)
            job.succeed()
            assert (job.counters["Shuffled Maps"], job.counters["Launched map tasks"]) == (3, 3)
        assert "WARN" not in cluster.log("nm-2").partition("Registered as")[2]
    words.check(parts=1)
