"""heddle-nm under a stock ResourceManager, and beside a stock NodeManager."""

import os
import signal
import zipfile

from tests.support import stock
from tests.support.cluster import heddle, wait_for
from tests.support.node import Node, context, resource

TRACKER = "yarn.resourcemanager.resource-tracker.address"


def test_a_job_runs_under_a_stock_resource_manager(tmp_path):
    with stock.resource_manager(tmp_path / "rm") as rm:
        node = Node({TRACKER: "{}:{}".format(*rm.address(TRACKER))})
        try:
            node.spawn()
            wait_for(lambda: "Registered as" in node.log(), "the node to register")
            result = heddle(
                "run", "--conf", rm.conf_dir, "-n", "2", "--", "sh", "-c", "echo hi; exit 3", check=False
            )
            assert (result.stdout, result.returncode) == ("hi\nhi\n", 3), result.stderr
            wait_for(lambda: not list(node.local_dir.glob("usercache/*/appcache/*")), "the order to clean up")
            assert node.exit_code(signal.SIGTERM) == 0
            assert "WARN" not in node.log().partition("Registered as")[2]
            wait_for(lambda: "to SHUTDOWN" in rm.log.read_text(), "the node to be seen leaving")
        finally:
            node.close()


def observe(node, local_dir, log_dir, files):
    """What a container sees, with this node's own folders and port made alike."""
    report = files / f"report-{node.address[1]}"
    launch = context(
        "(printf '%s\\n' 'a\\$b \\\"c\\\"' {{B}} <ADD_OPENS>; env | sort;",
        "find -L . -mindepth 1 -not -name '.*' -not -name 'default_container_executor*'",
        f"-printf '%P %y %m\\n' | sort) >{report}",
        env={"A": "$B<CPS>{{PWD}}<CPS><LOG_DIR>", "B": "b", "USER": "other", "JSON": "{'a':{'b':1}}"},
        resources={
            "in/file": resource(files / "a.jar", visibility="PUBLIC"),
            "archive": resource(files / "a.jar", "ARCHIVE", "PRIVATE"),
            "pattern": resource(files / "a.jar", "PATTERN", pattern="lib/.*"),
        },
    )
    container = node.new_id()
    assert node.request_start(launch, node.container_token(container)).succeeded_requests
    assert node.wait(container).exit_status == 0
    text = report.read_text().replace(str(local_dir), "LOCAL").replace(str(log_dir), "LOGS")
    text = text.replace(f"\nPATH={os.environ['PATH']}:", "\nPATH=")  # Stock gives only bash's default.
    text = text.replace("container_tokens f 644", "container_tokens f 600")
    own = ("NM_HOST=", "NM_PORT=", "NM_HTTP_PORT=", "JVM_PID=", "SHLVL=", "LOCALIZATION_COUNTERS=")
    return [line.partition("=")[0] if line.startswith(own) else line for line in text.splitlines()]


def test_a_container_sees_what_it_would_on_a_stock_node(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(stock.java_home()))
    monkeypatch.delenv("HADOOP_CONF_DIR", raising=False)
    with Node() as ours:
        with zipfile.ZipFile(ours.dir / "a.jar", "w") as jar:
            jar.writestr("lib/a", "a")
            jar.writestr("other/b", "b")
        seen = observe(ours, ours.local_dir, ours.log_dir, ours.dir)

        theirs = Node()  # Only its scripted ResourceManager and its tokens are used.
        theirs.rm.listen()
        stock.write_site(tmp_path / "yarn-site.xml", {TRACKER: theirs.settings[TRACKER]})
        folders = {key: value for key, value in theirs.settings.items() if key.endswith("-dirs")}
        try:
            with stock.node_manager(tmp_path / "nm", tmp_path, folders):
                node_id = theirs.rm.registrations[0].node_id
                theirs.address = (node_id.host, node_id.port)
                assert seen == observe(theirs, theirs.local_dir, theirs.log_dir, ours.dir)
        finally:
            (theirs.dir / "nm.log").touch()
            theirs.close()
