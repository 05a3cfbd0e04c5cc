"""Either ResourceManager does the same with a Heddle node that turns unhealthy and comes back."""

import pytest

from tests.support.actors import Stage, ask, call
from tests.support.cluster import is_alive, wait_for
from tests.support.mixed import HEDDLE, STOCK, MixedCluster
from tests.support.node import context
from tests.support.wire import CONTAINERS, Connection, pb

ABORTED = -100


@pytest.mark.parametrize("manager", [STOCK, HEDDLE])
def test_an_unhealthy_node_loses_its_containers_and_returns(private_network, tmp_path, manager):
    verdict, script, pid_file = tmp_path / "verdict", tmp_path / "check", tmp_path / "pid"
    verdict.write_text("")
    script.write_text(f"cat {verdict}")
    script.chmod(0o755)
    settings = {
        "yarn.nodemanager.health-checker.script.path": script,
        "yarn.nodemanager.health-checker.interval-ms": 100,
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
        "heddle.resourcemanager.node-silence-ms": 60_000,
    }
    with MixedCluster(None, settings) as cluster:
        cluster.start("rm", manager)
        cluster.start("nm-1", HEDDLE)
        stage = cluster.enter_context(Stage(cluster.address))
        master, heard = stage.master(), pb.AllocateResponse()

        def hear(field, count, **request):
            heard.MergeFrom(master.allocate(**request))
            wait_for(lambda: len(getattr(heard, field)) >= count or heard.MergeFrom(master.allocate()), field)
            return getattr(heard, field)[count - 1]

        container = hear("allocated_containers", 1, ask=[ask(1)])
        launch = context(rf"echo \$\$ >{pid_file}; exec sleep 600")
        request = {"container_launch_context": launch, "container_token": container.container_token}
        with Connection(*cluster.node_address("nm-1"), CONTAINERS, token=heard.nm_tokens[0].token) as node:
            assert not call(node, "startContainers", start_container_request=[request]).failed_requests
        pid = int(wait_for(lambda: pid_file.exists() and pid_file.read_text(), "the container"))

        verdict.write_text("ERROR fan")
        assert hear("completed_container_statuses", 1).exit_status == ABORTED
        wait_for(lambda: not is_alive(pid), "the container to be killed")
        (report,) = call(stage.client, "getClusterNodes", nodeStates=[pb.NS_UNHEALTHY]).nodeReports
        assert (report.health_report, report.numContainers) == ("ERROR fan", 0)
        metrics = call(stage.client, "getClusterMetrics").cluster_metrics
        assert (metrics.num_unhealthy_nms, metrics.num_active_nms) == (1, 0)
        assert hear("updated_nodes", 1, ask=[ask(1)]).node_state == pb.NS_UNHEALTHY
        assert len(heard.allocated_containers) == 1

        verdict.write_text("")
        hear("allocated_containers", 2)
        assert hear("updated_nodes", 2).node_state == pb.NS_RUNNING
