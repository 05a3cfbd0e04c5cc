"""Files from a real HDFS."""

import io
import os
import subprocess
import tarfile

from tests.support.cluster import BIN
from tests.support.node import Node
from tests.support.wire import pb

ODD = "a b+c%20&d=e?f#g;'\"$(x)名"


def resource(hdfs, path, **fields):
    host, port = hdfs.rpc_address.split(":")
    url = pb.URL(scheme="hdfs", host=host, port=int(port), file=path)
    usual = {"type": "FILE", "visibility": "PUBLIC", "timestamp": hdfs.status(path)["modificationTime"]}
    return pb.LocalResource(resource=url, **usual | fields)


def test_files_folders_and_archives_are_localised_with_their_readers_rights(hdfs):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("inside"))
    hdfs.put(f"/localize/{ODD}/{ODD}", content := os.urandom(3 << 20))
    hdfs.put(f"/localize/{ODD}/empty", b"")
    hdfs.put("/localize/a.tgz", packed.getvalue(), 0o600)
    hdfs.chown("/localize/a.tgz", "alice")
    with Node(hdfs.settings) as node:
        own = {"a": resource(hdfs, "/localize/a.tgz", type="ARCHIVE", visibility="PRIVATE")}
        status = node.run("cat a/inside b/*", resources=own | {"b": resource(hdfs, f"/localize/{ODD}")})
        assert status.exit_status == 0, status
        assert (node.logs(status.container_id) / "stdout").read_bytes() == content
        assert "Permission denied: user=bob" in node.run("true", resources=own, user="bob", app=2).diagnostics
        public = {"a": resource(hdfs, "/localize/a.tgz")}
        assert "not everybody can read it" in node.run("true", resources=public).diagnostics


def test_every_operation_on_remote_files_works(hdfs):
    program = BIN.parent / "tests/unit/io_remote_test"
    subprocess.run([program, f"webhdfs://{hdfs.http_address}/remote"], check=True)
