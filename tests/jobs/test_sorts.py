"""Sorts of more than 1 GB on two Heddle nodes, from and to HDFS, and Spark's word count."""

import io
import random
import zlib

import pytest

from tests.support import jobs
from tests.support.words import Words

ROWS, ROW_BYTES, FILES, PARTS = 11_000_000, 100, 8, 4
# So that no job fits on one node.
NODES = {"yarn.nodemanager.resource.memory-mb": 3072}


@pytest.fixture(scope="module")
def two_nodes(site):
    with jobs.heddle_up(site, NODES) as running:
        yield running


@pytest.fixture
def folder(hdfs):
    yield "/sort"
    hdfs.delete("/sort")


def check_clean_run(cluster, app):
    """A job can hide a fault of the node's by trying again, so no container may have failed."""
    report = cluster.wait_for_state(app, "FINISHED", "FAILED", "KILLED")
    assert (report["final_status"], report["attempt"]) == ("SUCCEEDED", 1)
    containers = cluster.json("usage", app)["containers"]
    # MapReduce's master stops a task that has finished, if it is still exiting.
    assert {container.get("exit_status") for container in containers} <= {0, -105, None}, containers
    assert len({container["node"] for container in containers}) == 2


def test_terasort(two_nodes, hdfs, folder):
    def run(name, *args, **settings):
        chosen = {f"mapreduce.job.{key}": value for key, value in settings.items()}
        with jobs.example(two_nodes.conf_dir, name, *args, settings=chosen) as job:
            job.succeed()
            check_clean_run(two_nodes, job.app)
            return job.counters

    made = run("teragen", str(ROWS), f"{folder}/in", maps=FILES)
    sort = run("terasort", f"{folder}/in", f"{folder}/out", reduces=PARTS)
    assert sort["Reduce output records"] == ROWS
    assert sort["Reduce shuffle bytes"] > 1 << 30
    assert (sort["Shuffled Maps"], sort["Failed Shuffles"]) == (sort["Launched map tasks"] * PARTS, 0)
    lengths = [hdfs.status(f"{folder}/out/part-r-{number:05}")["length"] for number in range(PARTS)]
    assert sum(lengths) == ROWS * ROW_BYTES and min(lengths) > 0

    run("teravalidate", f"{folder}/out", f"{folder}/verdict")
    # Any row out of order would add a line.
    assert hdfs.get(f"{folder}/verdict/part-r-00000").decode() == f"checksum\t{made['CHECKSUM']:x}\n"


def test_spark_counts_words_with_its_jars_staged_on_hdfs(two_nodes, hdfs):
    words = Words(hdfs, files=4)
    with jobs.spark_text(
        two_nodes.conf_dir, "client", {}, "wordcount", words.source, words.target, "2"
    ) as job:
        assert f"-> {hdfs.url('/tmp/spark')}/" in job.succeed() and "__spark_libs__" in job.output
        check_clean_run(two_nodes, job.app)
    words.check(parts=2)


def put_random_lines(hdfs, path, seed):
    """Returns the sum of their CRCs."""
    digits = random.Random(seed).randbytes(ROWS // FILES * ROW_BYTES // 2).hex().encode()
    text = bytearray(digits)
    text[ROW_BYTES - 1 :: ROW_BYTES] = b"\n" * (ROWS // FILES)
    hdfs.put(path, bytes(text))
    return sum(map(zlib.crc32, io.BytesIO(text)))


def test_spark_sorts(two_nodes, hdfs, folder):
    wanted = sum(put_random_lines(hdfs, f"{folder}/in/{number}", number) for number in range(FILES))
    arguments = ("sort", f"{folder}/in", f"{folder}/out", str(PARTS))
    with jobs.spark_text(two_nodes.conf_dir, "cluster", jobs.spark_jars_on_nodes(), *arguments) as job:
        job.succeed()
        check_clean_run(two_nodes, job.app)

    marker, *names = hdfs.names(f"{folder}/out")
    assert (marker, len(names)) == ("_SUCCESS", PARTS)
    last, rows, checksum = b"", 0, 0
    for name in names:
        lines = hdfs.get(f"{folder}/out/{name}").splitlines(keepends=True)
        assert last <= lines[0]
        is_sorted = lines == sorted(lines)  # Outside the assertion, which would print them all.
        assert is_sorted, name
        last, rows, checksum = lines[-1], rows + len(lines), checksum + sum(map(zlib.crc32, lines))
    assert (rows, checksum) == (ROWS, wanted)
