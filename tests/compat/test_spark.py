"""Unmodified spark-submit against `heddle up --nodes 2`."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import jobs
from tests.support.cluster import app_id

JOB = Path(__file__).with_name("spark_job.py")
ANSWER = {
    "sums": [sum(range(digit, 200_000, 10)) for digit in range(10)],
    "hosts": ["127.0.0.1", "127.0.0.2"],
}

# Two such executors do not fit on one node, and no task starts before both are there.
ONE_EXECUTOR_ON_EACH_NODE = {
    "spark.executor.memory": "4g",
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
}


@pytest.fixture
def spark_submit(shared_cluster, tmp_path):
    def submit(mode, settings, *args):
        chosen = {"spark.yarn.stagingDir": tmp_path.as_uri(), **settings}
        with jobs.spark_submit(shared_cluster.conf_dir, mode, chosen, JOB, tmp_path / "result", *args) as job:
            return subprocess.CompletedProcess(args, job.wait(), job.output)

    return submit


def check_success(cluster, submitted, folder):
    assert submitted.returncode == 0, submitted.stdout[-8000:]
    assert json.loads((folder / "result").read_text()) == ANSWER
    app = cluster.wait_for_state(app_id(submitted.stdout), "FINISHED", "FAILED", "KILLED")
    assert (app["type"], app["final_status"]) == ("SPARK", "SUCCEEDED")
    return app, cluster.json("usage", app["id"])["containers"]


def test_client_mode_with_sparks_own_upload_of_its_jars(shared_cluster, spark_submit, tmp_path):
    submitted = spark_submit("client", ONE_EXECUTOR_ON_EACH_NODE)
    app, containers = check_success(shared_cluster, submitted, tmp_path)
    assert "__spark_libs__" in submitted.stdout
    assert app["attempt"] == 1
    assert [container["am"] for container in containers] == [True, False, False]
    assert all(container["cpu_seconds"] > 0.5 for container in containers)
    assert all(container["peak_memory_bytes"] > 50 << 20 for container in containers)


def test_cluster_mode_succeeds_in_its_second_attempt(shared_cluster, spark_submit, tmp_path):
    submitted = spark_submit(
        "cluster", {**ONE_EXECUTOR_ON_EACH_NODE, **jobs.spark_jars_on_nodes()}, "fail-once"
    )
    app, containers = check_success(shared_cluster, submitted, tmp_path)
    assert app["attempt"] == 2
    assert [container["am"] for container in containers] == [True, True, False, False]
    assert containers[0]["exit_status"] > 0
    assert "the first attempt fails on purpose" in shared_cluster.heddle("logs", app["id"]).stdout


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"spark.driver.memory": "9g"}, "above the max threshold (8192 MB)"),
        ({"spark.driver.cores": 9}, "InvalidResourceRequestException"),
        ({"spark.yarn.queue": "nowhere"}, "unknown queue: nowhere"),
    ],
)
def test_an_impossible_submission_is_refused_without_retries(spark_submit, settings, complaint):
    submitted = spark_submit("cluster", {**jobs.spark_jars_on_nodes(), **settings})
    assert submitted.returncode != 0
    assert complaint in submitted.stdout
    assert "Retrying" not in submitted.stdout
    assert "RetryInvocationHandler: " not in submitted.stdout
