"""Resources from HDFS, web servers and the operator's fetch command, with servers that fail on request."""

import io
import os
import pwd
import socket
import subprocess
import zipfile

import pytest

from tests.support.cluster import is_alive, wait_for
from tests.support.node import USER, Node
from tests.support.web import MODIFIED_MS, Server
from tests.support.wire import pb

OWN = "heddle.nodemanager.localizer."
ODD = "a b+c%20&d=e?f#g;'\"$(x)名"
BYTES = os.urandom(1 << 20)
SCHEMES = pytest.mark.parametrize("scheme", ["http", "webhdfs"])

FETCH_COMMAND = """#!/bin/bash
case $2 in
*/fails) echo first; echo "no such bucket" >&2; exit 3;;
*/nothing) ;;
*/flaky) mkdir "$0.tried" && exit 75; echo again >"$3";;
*/hangs) sleep 600 & echo $! >>"$0.pids"; wait;;
*/folder) mkdir -p "$3/sub"; echo inner >"$3/sub/a";;
*.zip) cp "$0.zip" "$3";;
*) printf '%s\\n' "$1" "$2" "$HADOOP_USER_NAME" "$HEDDLE_TIMESTAMP_MS" "${SECRET-unset}" >"$3";;
esac
"""


def zipped(**entries):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.fixture(scope="module")
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture(scope="module")
def namenodes():
    with Server() as first, Server() as second:
        second.files = first.files
        yield first, second


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    (path := tmp_path_factory.mktemp("command") / "fetch").write_text(FETCH_COMMAND)
    path.chmod(0o755)
    path.with_suffix(".zip").write_bytes(zipped(a="packed"))
    return path


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    words = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    made = subprocess.run([*words.split(), "-keyout", "-"], check=True, capture_output=True)
    path.write_bytes(made.stdout)
    return path


@pytest.fixture(scope="module")
def node(namenodes, closed_port, command, certificate):
    addresses = {"dead": f"127.0.0.1:{closed_port}", "a": namenodes[0].address, "b": namenodes[1].address}
    settings = {
        "fs.defaultFS": "hdfs://ha",
        "dfs.nameservices": "ha",
        "dfs.ha.namenodes.ha": ",".join(addresses),
        **{f"dfs.namenode.http-address.ha.{name}": address for name, address in addresses.items()},
        "heddle.remote.ca-file": certificate,
        f"{OWN}attempts": 3,
        f"{OWN}retry-wait-ms": 5,
        f"{OWN}fetch-command": f"{command} --flag",
    }
    with Node(settings, env={"SECRET": "of the node"}) as running:
        yield running


@pytest.fixture
def server():
    with Server() as running:
        yield running


def fetched(node, wanted, script="cat res"):
    status = node.run(script, resources={"res": wanted})
    assert status.exit_status == 0, status.diagnostics
    return (node.logs(status.container_id) / "stdout").read_bytes()


def failure(node, wanted):
    before = set(node.find("local/**/filecache/*"))
    status = node.run("true", resources={"res": wanted})
    assert status.exit_status == -1000
    assert f"{wanted.resource.scheme}://" in status.diagnostics and wanted.resource.file in status.diagnostics
    wait_for(lambda: set(node.find("local/**/filecache/*")) <= before, "the partial copy to go")
    return status.diagnostics


def foreign(path, **fields):
    url = pb.URL(scheme="abfs", userInfo="box", host="account", port=-1, file=path)
    return pb.LocalResource(resource=url, **{"type": "FILE", "visibility": "APPLICATION"} | fields)


@SCHEMES
def test_files_and_archives_come_under_any_name(node, server, scheme):
    server.add(f"/{ODD}", BYTES)
    assert fetched(node, server.resource(f"/{ODD}", scheme)) == BYTES
    jar = server.add(f"/{ODD}.jar", zipped(**{"lib/a": "1", "b": "2"})).content
    assert (
        fetched(node, server.resource(f"/{ODD}.jar", scheme, type="ARCHIVE"), "cat res/lib/a res/b") == b"12"
    )
    wanted = server.resource(f"/{ODD}.jar", scheme, type="PATTERN", pattern="lib/.*")
    assert fetched(node, wanted, "test ! -e res/b && cat res/lib/a res/*.jar") == b"1" + jar


@SCHEMES
def test_a_vanished_or_changed_source_is_not_tried_again(node, server, scheme):
    cause = "status 404" if scheme == "http" else "FileNotFoundException: File does not exist"
    assert cause in failure(node, server.resource("/gone", scheme))
    server.add("/a")
    text = failure(node, server.resource("/a", scheme, timestamp=7))
    assert f"timestamp is {MODIFIED_MS}, but 7 was declared" in text
    assert len(server.targets) == 2


@SCHEMES
def test_a_failure_that_may_pass_is_tried_again_a_few_times(node, server, scheme):
    server.add("/a", b"a", faults=[503, 500])
    assert fetched(node, server.resource("/a", scheme)) == b"a"
    hopeless = server.add("/b", faults=[503] * 9)
    assert "status 503 (attempt 3 of 3)" in failure(node, server.resource("/b", scheme))
    assert len(hopeless.offsets) == 3


@SCHEMES
def test_a_broken_transfer_goes_on_from_where_it_was_unless_the_source_changed(node, server, scheme):
    file = server.add("/a", BYTES, faults=[("reset", 1000)] * 4)
    assert fetched(node, server.resource("/a", scheme)) == BYTES
    assert file.offsets == [0, 1000, 2000, 3000, 4000]
    file = server.add("/b", BYTES, faults=[("reset", 1000), lambda: setattr(file, "modified_ms", 9000)])
    assert "changed while it was being read" in failure(node, server.resource("/b", scheme))


def test_a_web_server_need_not_serve_ranges_or_be_given_a_timestamp(node, server):
    server.serves_ranges = False
    server.add("/a", BYTES, faults=[("reset", 1000)])
    assert fetched(node, server.resource("/a", timestamp=0, size=-1, visibility="PUBLIC")) == BYTES


def test_redirects_lead_only_to_http(node, server, tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    server.add("/real", b"real")
    server.add("/a", faults=["/real"])
    assert fetched(node, server.resource("/a")) == b"real"
    server.add("/b", faults=[secret.as_uri()])
    assert "not supported" in failure(node, server.resource("/b"))
    server.datanodes = [f"file://{tmp_path}"]
    assert "not HTTP" in failure(node, server.resource("/real", "webhdfs"))


def test_tls_is_verified_and_never_left(node, server, certificate):
    with Server(certificate) as secure:
        secure.add("/a", b"a")
        assert fetched(node, secure.resource("/a", "https")) == b"a"
        assert fetched(node, secure.resource("/a", "swebhdfs")) == b"a"
        misnamed = secure.resource("/a", "https")
        misnamed.resource.host = "localhost"
        assert "certificate" in failure(node, misnamed)
        secure.add("/b", faults=[f"{server.url}/b"])
        secure.datanodes = [server.url]
        failure(node, secure.resource("/b", "https"))
        failure(node, secure.resource("/b", "swebhdfs"))
    assert not server.targets


def test_hdfs_is_read_from_the_active_namenode_as_the_applications_user(node, namenodes):
    first, second = namenodes
    for name in "abc":
        first.add(f"/{name}", name.encode())
    first.is_standby = True
    assert fetched(node, first.resource("/a", "hdfs", "ha")) == b"a"
    assert second.users == {USER}
    second.is_standby = True
    text = failure(node, first.resource("/b", "hdfs", "ha"))
    assert "no NameNode is active" in text and "StandbyException" in text
    first.is_standby = False
    first.users.clear()
    unqualified = first.resource("/c", visibility="PUBLIC")
    unqualified.resource.CopyFrom(pb.URL(file="/c"))
    assert fetched(node, unqualified) == b"c"
    assert first.users == {pwd.getpwuid(os.getuid()).pw_name}
    assert "heddle.hdfs.http-address.other" in failure(node, first.resource("/a", "hdfs", "other"))


def test_a_dead_datanode_is_passed_over(node, server, closed_port):
    server.datanodes.insert(0, f"http://localhost:{closed_port}")
    server.add("/a", b"a")
    assert fetched(node, server.resource("/a", "webhdfs")) == b"a"


def test_a_folder_is_public_only_if_all_in_it_and_above_it_is(node, server):
    paths = {"/top": None, "/top/in": None, "/top/in/empty": None, "/top/in/sub": None, "/top/in/sub/a": b"a"}
    for path, content in paths.items():
        server.add(path, content)
    wanted = server.resource("/top/in", "webhdfs", visibility="PUBLIC")
    for path, mode in [("/", 0o754), ("/top", 0o754), ("/top/in/sub", 0o751), ("/top/in/sub/a", 0o751)]:
        server.files[path].mode = mode
        assert f"not everybody can read it: {path} has the mode {mode:o}" in failure(node, wanted)
        server.files[path].mode = 0o755
    listed = fetched(node, wanted, "cd res; find * -printf '%p %m\\n' | sort; cat sub/a")
    assert listed == b"empty 755\nsub 755\nsub/a 555\na"
    server.add("/top/in/..%2Fescaped", b"x")
    assert "leads outside" in failure(node, server.resource("/top/in", "webhdfs"))


def test_one_download_serves_all_and_outlives_the_first_to_ask(node, server):
    file = server.add("/a", BYTES, faults=[("wait", 10)])
    links = {"res": server.resource("/a", visibility="PRIVATE")}
    first, *others = [node.start("wc -c <res", resources=links, app=app) for app in (21, 22, 23)]
    wait_for(lambda: file.offsets, "the download to begin")
    node.rm.order(applications_to_cleanup=[first.app_attempt_id.application_id])
    node.wait(first)
    file.gate.set()
    assert [node.wait(other).exit_status for other in others] == [0, 0]
    assert {node.output(other) for other in others} == {f"{len(BYTES)}\n"}
    assert server.targets == ["/a"]


def test_the_fetch_command_gets_the_url_as_one_argument_and_nothing_of_the_node(node):
    wanted = foreign(f"/{ODD}", timestamp=5, visibility="PUBLIC")
    lines = fetched(node, wanted, "cat res; stat -Lc %a res; readlink res").decode().splitlines()
    assert lines[:-1] == ["--flag", f"abfs://box@account/{ODD}", USER, "5", "unset", "500"]
    assert f"/usercache/{USER}/filecache/" in lines[-1]
    assert fetched(node, foreign("/a.zip", type="ARCHIVE"), "cat res/a") == b"packed"
    assert fetched(node, foreign("/folder"), "cat res/sub/a; ls -A $(readlink res)/..") == b"inner\nfolder\n"
    assert fetched(node, foreign("/flaky")) == b"again\n"
    assert "status 3: first\nno such bucket" in failure(node, foreign("/fails"))
    assert "did not make" in failure(node, foreign("/nothing"))


def test_a_stop_ends_all_that_the_fetch_command_started(node, command):
    (pids := command.with_suffix(".pids")).write_text("")
    container = node.start("true", resources={"res": foreign("/hangs")})
    pid = int(wait_for(pids.read_text, "the command to start"))
    node.stop(container)
    wait_for(lambda: not is_alive(pid), "its child to die")


def test_a_stalled_transfer_is_given_up(server, command):
    settings = {"heddle.remote.stall-timeout-ms": 200, f"{OWN}attempts": 1}
    server.add("/a", BYTES, faults=[("wait", 10), ("wait", 0)])
    with Node(settings | {f"{OWN}fetch-command": f"{command} --flag"}) as node:
        assert "stalled for 200 ms" in failure(node, server.resource("/a"))
        assert "stalled for 200 ms" in failure(node, foreign("/hangs"))


def test_an_unknown_scheme_names_the_key_that_would_serve_it():
    with Node() as node:
        assert f"{OWN}fetch-command is not set" in failure(node, foreign("/a"))
