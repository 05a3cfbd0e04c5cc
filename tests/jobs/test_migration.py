"""The steps of docs/migration.md, with the same files throughout and a job after each."""

from tests.support import jobs
from tests.support.gate import Gate, find_master
from tests.support.mixed import HEDDLE, STOCK, MixedCluster
from tests.support.words import Words

NODES = ("nm-1", "nm-2")


def count_words(cluster, hdfs, meanwhile=lambda job: None):
    """`meanwhile` is called when the maps have finished, on both nodes, and nothing has been shuffled."""
    words = Words(hdfs, files=3)
    with Gate() as gate:
        settings = {**gate.settings, **jobs.REDUCERS_LAST}
        with jobs.example(
            cluster.conf_dir, "wordcount", words.source, words.target, settings=settings
        ) as job:
            assert len({task.node_port for task in gate.wait_for(job, "m", 3).values()}) == 2
            gate.wait_for(job, "r", 1)
            meanwhile(job)
            gate.open_until_end(job)
            job.succeed()
    words.check(parts=1)


def exchange_nodes(cluster, hdfs, kind):
    """The first is exchanged under a running job, and the second when the cluster is idle."""
    left = list(NODES)

    def exchange_the_one_without_the_master(job):
        master = find_master(job).node_port
        (name,) = (name for name in NODES if cluster.node_address(name)[1] != master)
        cluster.exchange(name, kind)
        left.remove(name)

    count_words(cluster, hdfs, exchange_the_one_without_the_master)
    cluster.exchange(*left, kind)


def exchange_manager(cluster, kind):
    cluster.exchange("rm", kind)
    for name in NODES:  # They register again by themselves.
        cluster.wait_for_node(name)


def test_to_heddle_and_back(site, hdfs):
    """Going back with the nodes first passes through the states of going there with the manager first."""
    with MixedCluster(site, jobs.SMALL_NODES) as cluster:
        for name in ("rm", *NODES):
            cluster.start(name, STOCK)
        for kind in (HEDDLE, STOCK):
            exchange_nodes(cluster, hdfs, kind)
            count_words(cluster, hdfs)
            exchange_manager(cluster, kind)
        count_words(cluster, hdfs)
