"""A node that gives itself a label."""

import pytest

from tests.support.cluster import wait_for
from tests.support.node import Node

LABELS = "yarn.nodemanager.node-labels."
GPU = {LABELS + "provider": "config", LABELS + "provider.configured-node-partition": "gpu"}


def test_a_label_is_taken_once_the_cluster_has_it(start_cluster):
    distributed = {
        "yarn.node-labels.enabled": True,
        "yarn.node-labels.configuration-type": "distributed",
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 50,
        LABELS + "resync-interval-ms": 100,
    }
    cluster = start_cluster(1, GPU | distributed)
    wait_for(lambda: 'does not take the label "gpu"' in cluster.log("nm-1"), "the refusal")
    cluster.heddle("admin", "add-labels", "gpu")
    wait_for(lambda: "has now taken the label" in cluster.log("nm-1"), "the label to be taken")
    (label,) = cluster.json("admin", "labels")["labels"]
    assert label["nodes"] == ["{}:{}".format(*cluster.node_address())]
    assert cluster.log("nm-1").count("does not take the label") == 1


@pytest.mark.parametrize(
    ("settings", "reported", "warning"),
    [
        (GPU, ["gpu"], "configuration-type=distributed"),
        ({LABELS + "provider": "Config"}, [], "configuration-type=distributed"),
        (GPU | {LABELS + "provider": "script"}, None, "reports no label"),
    ],
)
def test_the_registration_has_the_label_and_heartbeats_stay_quiet(settings, reported, warning):
    with Node(settings) as node:
        node.rm.settle()
        (registration,) = node.rm.registrations
        names = [label.name for label in registration.nodeLabels.nodeLabels]
        assert (names if registration.HasField("nodeLabels") else None) == reported
        assert not any(beat.HasField("nodeLabels") for beat in node.rm.heartbeats)
        assert warning in node.log()
