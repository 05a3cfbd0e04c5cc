"""`heddle logs` and `heddle run` on a cluster that aggregates logs, and retention."""

import itertools
import json
import os
import re
import signal
import time

import pytest

from tests.support.actors import Stage
from tests.support.cluster import app_id, wait_for
from tests.support.wire import pb

NM = "yarn.nodemanager."


@pytest.fixture
def aggregating(start_cluster, tmp_path):
    usual = {
        "yarn.log-aggregation-enable": True,
        f"{NM}remote-app-log-dir": tmp_path / "remote",
        f"{NM}log-aggregation.roll-monitoring-interval-seconds": 1,
        f"{NM}log-aggregation.debug-enabled": True,
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 50,
    }
    return lambda nodes=1, settings=None: start_cluster(nodes, usual | (settings or {}))


def name(app):
    return f"application_{app.cluster_timestamp}_{app.id:04}"


def numbers(last):
    return "".join(f"{number}\n" for number in range(1, last + 1))


def await_upload(cluster, app):
    wait_for(lambda: not list(cluster.dir.glob(f"nm-*/logs/{app}")), "the local logs to go")


def test_logs_outlast_the_node_and_the_resource_managers_memory(aggregating):
    cluster = aggregating(2, {"yarn.resourcemanager.max-completed-applications": 1})
    app = app_id(cluster.heddle("run", "-n", "2", "seq", "3").stderr)
    before = cluster.json("logs", app)["logs"]
    assert [log["text"] for log in before if not log["am"]] == [numbers(3)] * 2
    _, started, number = app.split("_")
    with Stage(cluster.address) as stage:
        wire_id = pb.ApplicationId(cluster_timestamp=int(started), id=int(number))
        wait_for(lambda: stage.report(wire_id).log_aggregation_status == pb.LOG_SUCCEEDED, "the uploads")
    await_upload(cluster, app)
    cluster.kill("nm-1", signal.SIGTERM)
    assert cluster.json("logs", app)["logs"] == before
    assert cluster.heddle("logs", "-f", app).stdout.count(f"/stdout <==\n{numbers(3)}") == 2

    cluster.heddle("run", "true")
    assert cluster.heddle("usage", app, check=False).returncode == 1
    forgotten = cluster.heddle("logs", app, "--json", env={"HADOOP_USER_NAME": "another"})
    assert json.loads(forgotten.stdout)["logs"] == [log | {"am": None} for log in before]
    unknown = cluster.heddle("logs", "application_1_0001", check=False)
    assert (unknown.returncode, "no aggregated logs" in unknown.stderr) == (1, True)


def test_a_follower_misses_and_repeats_nothing_while_logs_rotate_roll_and_leave(aggregating, tmp_path):
    # A part is more than one reply holds, so a stopped follower cannot have it all from the node. Its lines
    # have 16 bytes, so that no reply ends inside one.
    parts = [[f"{part}{line:014}\n" for line in range(70_000)] for part in range(6)]
    for number, lines in enumerate(parts):
        (tmp_path / str(number)).write_text("".join(lines))
    os.mkfifo(gate := tmp_path / "gate")
    script = f"""cd <LOG_DIR>; exec 3<>{gate}
        cat {tmp_path}/0 >app; read <&3
        cat {tmp_path}/1 >>app; mv app app.1; cat {tmp_path}/2 >app; read <&3
        cat {tmp_path}/3 >>app; mv app app.2; cat {tmp_path}/4 >app; read <&3
        cat {tmp_path}/5 >>app"""
    cluster = aggregating()
    with Stage(cluster.address) as stage:
        rules = {"rolled_logs_include_pattern": r"app\.\d"}
        spec = {"command": [script]}
        app = name(stage.submit(am_container_spec=spec, maxAppAttempts=1, log_aggregation_context=rules))
    follower = cluster.spawn("logs", "--follow", app)
    output = (line for line in follower.stdout if not line.startswith("==> "))

    def come_next(lines):
        return sorted(itertools.islice(output, len(lines))) == lines

    def are_all_so_far(count):
        shown = re.sub(r"==> .* <==\n", "", cluster.heddle("logs", app).stdout)
        return sorted(shown.splitlines(keepends=True)) == list(itertools.chain(*parts[:count]))

    def step_unseen(condition):
        follower.send_signal(signal.SIGSTOP)
        gate.write_text("\n")
        wait_for(condition, "the upload")
        follower.send_signal(signal.SIGCONT)

    def has_rolled():
        folder = cluster.log_dir() / app
        return (folder / ".uploaded").exists() and not list(folder.glob("*/app.1"))

    assert come_next(parts[0])
    step_unseen(has_rolled)
    assert come_next(parts[1] + parts[2])
    assert are_all_so_far(3)
    gate.write_text("\n")
    assert come_next(parts[3] + parts[4])
    step_unseen(lambda: not (cluster.log_dir() / app).exists())
    assert come_next(parts[5])
    assert (list(output), follower.wait()) == ([], 0)
    assert are_all_so_far(6)


def test_a_slow_reader_of_a_job_gets_the_rest_from_the_aggregated_logs(aggregating):
    cluster = aggregating()
    job, app = cluster.start_job("seq", "1500000")
    cluster.wait_for_state(app, "FINISHED")
    await_upload(cluster, app)
    output, errors = job.communicate()
    assert (job.returncode, output == numbers(1500000)) == (0, True), errors


def test_following_needs_no_aggregation(cluster):
    job, app = cluster.start_job("-n", "2", "sh", "-c", "echo up; sleep 600")
    follower = cluster.spawn("logs", "-f", app)
    ups = (line for line in follower.stdout if line == "up\n")
    assert [next(ups), next(ups)]
    cluster.heddle("kill", app)
    assert (list(ups), follower.wait(), job.wait()) == ([], 0, 1)
    assert cluster.heddle("logs", "-f", "--json", app, check=False).returncode == 2


def test_retention_deletes_only_old_logs_of_ended_applications(aggregating, tmp_path):
    retention = {
        "yarn.log-aggregation.retain-seconds": 3600,
        "yarn.log-aggregation.retain-check-interval-seconds": 1,
    }
    cluster = aggregating(2, retention)
    root, long_ago = tmp_path / "remote", (time.time() - 7200,) * 2

    def plant(folder, file_times=long_ago):
        """Whole, as a sweep may come at any time."""
        (tmp_path / "draft").mkdir()
        (tmp_path / "draft" / "node_1").touch()
        os.utime(tmp_path / "draft" / "node_1", file_times)
        folder.parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "draft").rename(folder)
        os.utime(folder, long_ago)
        return folder

    with Stage(cluster.address) as stage:
        bucket = root / "ann" / "bucket-logs-tfile" / "0001"
        kept = [
            plant(bucket / name(stage.master().app)),
            plant(bucket / "application_1_0001", file_times=None),
            plant(bucket / "notes"),
            plant(tmp_path / "elsewhere" / "application_1_0002"),
        ]
        (bucket.parent / "0002").symlink_to(tmp_path / "elsewhere")
        for old in (
            "application_1_0003",
            "application_1_0004",
        ):  # The second shows that a whole sweep has run.
            folder = plant(root / "zoe" / "bucket-logs" / old[-4:] / old)
            wait_for(lambda folder=folder: not folder.exists(), "old logs to go")
    assert all((folder / "node_1").exists() for folder in kept)

    cluster.kill("rm", signal.SIGTERM)
    orphan = plant(bucket / "application_0_0005")
    wait_for(
        lambda: f"does not say whether {orphan.name}" in cluster.log("nm-1") + cluster.log("nm-2"), "a sweep"
    )
    assert orphan.exists()
