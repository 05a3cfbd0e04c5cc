"""Stock `yarn rmadmin`, `yarn queue` and `yarn application` against an operator's Capacity queues."""

import re

from tests.support import stock
from tests.support.actors import Stage, ask

SETTINGS = {
    "heddle.resourcemanager.node-silence-ms": 600000,
    "yarn.node-labels.enabled": True,
    "yarn.cluster.max-application-priority": 5,
    "yarn.resourcemanager.nodes.exclude-path": "out",
    "hadoop.user.group.static.mapping.overrides": "ann=etl,web",
}


def write_queues(folder, a, b):
    keys = {"queues": "a,b", "a.capacity": a, "b.capacity": b, "a.maximum-capacity": 75}
    stock.write_site(
        folder / "capacity-scheduler.xml", {f"yarn.scheduler.capacity.root.{k}": v for k, v in keys.items()}
    )


def test_stock_commands_administer_the_cluster(start_cluster, tmp_path):
    write_queues(tmp_path, 25, 75)
    cluster = start_cluster(0, SETTINGS, conf=tmp_path)

    def yarn(*args, succeeds=True):
        result = stock.yarn(cluster.conf_dir, *args)
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        assert not re.search("Retrying|RetryInvocationHandler: |NullPointerException", result.stderr)
        return result.stdout if succeeds else result.stdout + result.stderr

    with Stage(cluster.address) as stage:
        node, master = f"127.0.0.1:{stage.node().id.port}", stage.master(queue="a")
        master.allocate(ask=[ask(1)])
        app = cluster.json("apps")["apps"][0]["id"]

        write_queues(cluster.conf_dir, 50, 75)
        assert "capacity-scheduler.xml:" in yarn("rmadmin", "-refreshQueues", succeeds=False)
        write_queues(cluster.conf_dir, 50, 50)
        yarn("rmadmin", "-refreshQueues")
        status = yarn("queue", "-status", "a")
        for line in ("\tCapacity : 50.00%", "Current Capacity : 25.00%", "Maximum Capacity : 75.00%"):
            assert line in status
        assert "ann : etl web" in yarn("rmadmin", "-getGroups", "ann")

        yarn("application", "-appId", app, "-changeQueue", "b")
        yarn("application", "-appId", app, "-updatePriority", "3")
        yarn("application", "-appId", app, "-updateLifetime", "5000")
        report = stage.report(master.app)
        assert (report.queue, report.priority.priority) == ("root.b", 3)
        assert 0 < report.appTimeouts[0].application_timeout.remaining_time <= 5000

        yarn("rmadmin", "-addToClusterNodeLabels", "gpu(exclusive=false)")
        yarn("rmadmin", "-replaceLabelsOnNode", f"{node}=gpu")
        assert cluster.json("admin", "labels")["labels"] == [
            {"name": "gpu", "exclusive": False, "nodes": [node]}
        ]
        yarn("rmadmin", "-updateNodeResource", node, "4096", "2")
        (cluster.conf_dir / "out").write_text("127.0.0.1\n")
        yarn("rmadmin", "-refreshNodes", "-g", "600", "-server")
        (entry,) = cluster.json("nodes")["nodes"]
        assert (entry["state"], entry["capacity"]) == ("DECOMMISSIONING", {"memory_mb": 4096, "vcores": 2})
