"""Stock AMRMClient and NMClient grow and shrink a container.

RESIZE_ON=all runs the same against the stock daemons and against both mixtures.
"""

import itertools
import os
from pathlib import Path

import pytest

from tests.support import stock
from tests.support.mixed import HEDDLE, STOCK, MixedCluster

KINDS = (HEDDLE, STOCK) if os.environ.get("RESIZE_ON") == "all" else (HEDDLE,)
SETTINGS = {
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
    "yarn.resourcemanager.rm.container-allocation.expiry-interval-ms": 6000,
    "yarn.nodemanager.aux-services": "",
}


@pytest.mark.parametrize(("rm", "nm"), list(itertools.product(KINDS, KINDS)))
def test_a_java_master_resizes_its_container(rm, nm):
    with MixedCluster(settings=SETTINGS) as cluster:
        cluster.start("rm", rm)
        cluster.start("nm-1", nm)
        result = stock.run_class(Path(__file__).with_name("ResizingMaster.java"), conf_dir=cluster.conf_dir)
        assert result.returncode == 0, result.stderr
        assert result.stdout.splitlines() == [
            "INCREASE_RESOURCE 3072 MB, version 1",
            "INCORRECT_CONTAINER_VERSION_ERROR for 4096 MB, version 1",
            "RESOURCE_OUTSIDE_ALLOWED_RANGE for 1048576 MB, version 1",
            "INCREASE_RESOURCE 4096 MB, version 2",
            "DECREASE_RESOURCE 3072 MB, version 3",
            "DECREASE_RESOURCE 2048 MB, version 4",
        ]
