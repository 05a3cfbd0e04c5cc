"""Containers get the variables that Hadoop's start scripts would have given the NodeManager."""

import os

import pytest

from tests.support.node import Node

HOMES = ("HADOOP_HOME", "HADOOP_COMMON_HOME", "HADOOP_HDFS_HOME", "HADOOP_YARN_HOME", "HADOOP_MAPRED_HOME")


@pytest.fixture(autouse=True)
def no_hadoop_of_the_developers(monkeypatch):
    for name in (*HOMES, "JAVA_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("found_by", ["HADOOP_HOME", "PATH"])
def test_hadoops_homes_are_worked_out(tmp_path, found_by):
    home = tmp_path / "hadoop 3"
    for folder in ("bin", "share/hadoop/common", "share/hadoop/yarn", "share/hadoop/mapreduce"):
        (home / folder).mkdir(parents=True)
    (home / "bin" / "hadoop").touch(0o755)
    (tmp_path / "hadoop").symlink_to(home / "bin" / "hadoop")
    hint = str(home) if found_by == "HADOOP_HOME" else f"{tmp_path}:{os.environ['PATH']}"
    with Node(env={found_by: hint, "HADOOP_YARN_HOME": "/given"}) as node:
        seen = node.check_output("".join(f'echo "${name}"\n' for name in HOMES)).splitlines()
    # HDFS is not installed there, and the default whitelist lacks MapReduce's variable.
    assert seen == [str(home), str(home), "", "/given", ""]


def test_a_variable_that_only_the_env_scripts_set_is_a_warning(tmp_path):
    (tmp_path / "yarn-site.xml").write_text("<configuration/>")
    (tmp_path / "hadoop-env.sh").write_text("# export HADOOP_HOME=/a\n export  JAVA_HOME=/b\nexport TZ=UTC\n")
    (tmp_path / "yarn-env.sh").write_text("HADOOP_HOME_2=/c\nHADOOP_YARN_HOME=/d\n")
    with Node(env={"HADOOP_CONF_DIR": str(tmp_path), "TZ": "UTC"}) as node:
        first, second = (line for line in node.log().splitlines() if "does not run this file" in line)
    assert "hadoop-env.sh:2: " in first and " as JAVA_HOME." in first
    assert "yarn-env.sh:2: " in second and " as HADOOP_YARN_HOME." in second
