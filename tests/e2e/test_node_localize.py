"""Bringing files, folders and archives to containers."""

import io
import os
import shutil
import stat
import tarfile
import zipfile

import pytest

from tests.support.cluster import wait_for
from tests.support.node import USER, Node, resource

CACHE = "yarn.nodemanager.localizer.cache."
LIST = "cd res; find . -mindepth 1 -printf '%P %y %m\\n' | LC_ALL=C sort"


@pytest.fixture(scope="module")
def node():
    with Node({"yarn.nodemanager.localizer.client.thread-count": 2}) as running:
        yield running


@pytest.fixture
def folder(node, tmp_path):
    """One that everybody can read."""
    (path := node.dir / tmp_path.name).mkdir()
    return path


def make_tar(path, *entries):
    """An entry is a name with its content, or with a type and a link's target."""
    with tarfile.open(path, "w:gz" if path.name.lower().endswith("gz") else "w") as archive:
        for name, *rest in entries:
            info = tarfile.TarInfo(name)
            if len(rest) == 2:
                info.type, info.linkname = rest
            content = rest[0] if len(rest) == 1 else b""
            info.size, info.mode = len(content), 0o4777
            archive.addfile(info, io.BytesIO(content))
    return path


def make_zip(path, *entries):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries:
            archive.writestr(name, content)
    return path


def failure(node, wanted, name="res"):
    before = set(node.find("local/**/filecache/*"))
    status = node.run("true", resources={name: wanted})
    assert status.exit_status == -1000
    assert f"file://{wanted.resource.file}" in status.diagnostics
    assert set(node.find("local/**/filecache/*")) <= before
    return status.diagnostics


@pytest.mark.parametrize(
    ("visibility", "place", "mode"),
    [
        ("PUBLIC", "filecache", "555"),
        ("PRIVATE", f"usercache/{USER}/filecache", "500"),
        ("APPLICATION", f"usercache/{USER}/appcache/application_1700000000000_0001/filecache", "500"),
    ],
)
def test_a_file_is_cached_in_yarns_layout_under_any_name(node, folder, visibility, place, mode):
    (source := folder / 'ä "b" $c.zip').write_text("content\n")
    links = {"in/side/$(x) 名": resource(source, visibility=visibility)}
    lines = node.check_output("cat in/*/*; stat -Lc %a in/*/*; readlink in/*/*", resources=links).splitlines()
    assert lines[:2] == ["content", mode]
    assert lines[2].rsplit("/", 2)[::2] == [f"{node.local_dir}/{place}", source.name]


def test_many_containers_share_one_copy_until_the_source_changes(node, folder):
    sources = [folder / str(number) for number in range(8)]
    for source in sources:
        source.write_bytes(os.urandom(1 << 20))

    def start(app):
        links = {source.name: resource(source, visibility="PRIVATE") for source in sources}
        script = f"for n in ?; do cmp $n {folder}/$n || exit; done; readlink ?; echo $LOCALIZATION_COUNTERS"
        return node.start(script, resources=links, app=app)

    ended = [node.wait(container) for container in [start(app) for app in range(1, 7)]]
    assert {status.exit_status for status in ended} == {0}
    (copies,) = {tuple(node.lines(status.container_id)[:8]) for status in ended}
    os.utime(sources[0], (1, 1))
    *fresh, counters = node.lines(node.wait(start(1)).container_id)
    assert fresh[0] != copies[0] and tuple(fresh[1:]) == copies[1:]
    assert counters.startswith(f"{1 << 20},{7 << 20},1,7,")


@pytest.mark.parametrize("name", ["a.zip", "a.jar", "a.tar", "a.tar.gz", "A.TGZ"])
def test_archives_are_unpacked_by_their_suffix(node, folder, name):
    make = make_zip if name[-3:] in ("zip", "jar") else make_tar
    source = make(folder / name, ("top", b"1"), ("deep/er/ü ü", b"2"))
    output = node.check_output(f"{LIST}; cat top deep/er/*", resources={"res": resource(source, "ARCHIVE")})
    assert output == "deep d 700\ndeep/er d 700\ndeep/er/ü ü f 500\ntop f 500\n12"


def test_links_inside_an_archive_are_kept(node, folder):
    entries = [("./lib/a", b"x"), ("bin/a", tarfile.SYMTYPE, "../lib/a"), ("b", tarfile.LNKTYPE, "./lib/a")]
    source = resource(make_tar(folder / "a.tar", ("./", tarfile.DIRTYPE, ""), *entries), "ARCHIVE")
    assert node.check_output("cat res/bin/a res/b", resources={"res": source}) == "xx"


def test_a_pattern_gives_the_matching_entries_and_the_jar(node, folder):
    source = make_zip(folder / "job.jar", ("lib/a", b""), ("classes/b", b""), ("my/lib/c", b""))
    wanted = resource(source, "PATTERN", pattern="(?:classes/|lib/).*")
    listed = node.check_output(f"{LIST}; cmp job.jar {source}", resources={"res": wanted})
    assert [line.split()[0] for line in listed.splitlines()] == [
        "classes",
        "classes/b",
        "job.jar",
        "lib",
        "lib/a",
    ]
    assert "pattern" in failure(node, resource(source, "PATTERN", pattern="(open"))


def test_a_folder_is_copied_whole_and_a_star_links_what_is_in_it(node, folder):
    (folder / "sub").mkdir()
    (folder / "sub" / "a").write_text("a")
    (folder / "b").symlink_to("sub/a")
    links = {"res": resource(folder, "ARCHIVE"), "libjars/*": resource(folder)}
    assert node.check_output(f"cat b sub/a; {LIST}", resources=links) == "aab f 500\nsub d 700\nsub/a f 500\n"
    (folder / "loop").symlink_to(".")
    os.utime(folder, (1, 1))
    assert "contains itself" in failure(node, resource(folder))


def test_a_link_name_cannot_pass_through_another_link(node, folder):
    status = node.run("true", resources={"a": resource(folder), "a/b": resource(folder)})
    assert status.exit_status == -1
    assert 'the link "a/b"' in status.diagnostics


def test_a_bad_source_fails_its_container_with_the_cause(node, folder):
    assert "No such file" in failure(node, resource(folder / "missing", timestamp=1))
    (source := folder / "file").touch(0o600)
    os.utime(source, ns=(0, 1234_999_999))
    assert "timestamp is 1234, but 1235 was declared" in failure(node, resource(source, timestamp=1235))
    assert "not everybody can read it" in failure(node, resource(source, visibility="PUBLIC"))
    os.mkfifo(folder / "pipe")
    assert "neither a file nor a folder" in failure(node, resource(folder / "pipe"))
    assert "neither a file nor a folder" in failure(node, resource(folder))


@pytest.mark.parametrize("damage", ["truncated.tgz", "truncated.zip", "flipped.zip", "text.jar"])
def test_a_damaged_archive_leaves_nothing(node, folder, damage):
    make = make_tar if damage.endswith("tgz") else make_zip
    whole = make(source := folder / damage, ("a", b"a"), ("b", os.urandom(200_000))).read_bytes()
    flipped = whole[:1000] + bytes([whole[1000] ^ 1]) + whole[1001:]
    source.write_bytes(
        {"truncated": whole[:100_000], "flipped": flipped, "text": b"hello" * 200}[source.stem]
    )
    assert "unpack" in failure(node, resource(source, "ARCHIVE"))


@pytest.mark.parametrize(
    "entries",
    [
        [("../../escaped", b"x")],
        [("OUTSIDE/escaped", b"x")],
        [("link", tarfile.SYMTYPE, "OUTSIDE")],
        [("link", tarfile.SYMTYPE, "OUTSIDE"), ("link/escaped", b"x")],
        [("a/link", tarfile.SYMTYPE, "../../nowhere")],
        [("here", tarfile.SYMTYPE, "."), ("link", tarfile.SYMTYPE, "here/..")],
        [("a/b/up", tarfile.SYMTYPE, "../.."), ("moved", tarfile.LNKTYPE, "a/b/up")],
        [("hard", tarfile.LNKTYPE, "OUTSIDE/a.tar")],
        [("link", tarfile.SYMTYPE, "OUTSIDE"), ("hard", tarfile.LNKTYPE, "link/a.tar")],
        [("pipe", tarfile.FIFOTYPE, "")],
    ],
    ids=str,
)
def test_nothing_in_an_archive_leads_outside_it(node, folder, entries):
    placed = [
        [part.replace("OUTSIDE", str(folder)) if isinstance(part, str) else part for part in entry]
        for entry in entries
    ]
    source = make_tar(folder / "a.tar", *placed)
    before = source.stat()
    failure(node, resource(source, "ARCHIVE"))
    assert not node.find("**/escaped")
    assert (source.stat().st_nlink, stat.S_IMODE(source.stat().st_mode)) == (1, stat.S_IMODE(before.st_mode))


def test_a_stop_during_a_download_spares_the_others_that_want_it(node, folder):
    source = make_zip(folder / "many.zip", *((str(number), b"") for number in range(3000)))
    links = {"res": resource(source, "ARCHIVE")}
    stopped, other = node.start("sleep 600", resources=links), node.start("ls res | wc -l", resources=links)
    node.stop(stopped)
    assert (node.wait(stopped).exit_status, node.wait(other).exit_status) == (-105, 0)
    assert node.output(other) == "3000\n"

    abandoned = node.start("sleep 600", resources=links, app=8)
    node.rm.order(applications_to_cleanup=[abandoned.app_attempt_id.application_id])
    assert node.wait(abandoned).exit_status == -107
    wait_for(lambda: node.statuses(abandoned, app=8).failed_requests, "the application to be forgotten")
    wait_for(lambda: not node.app_dir(abandoned).exists(), "its folder to go")


def test_it_recovers_when_its_cache_is_deleted(tmp_path):
    (source := tmp_path / "a").write_text("a")
    with Node() as node:
        links = {"a": resource(source, visibility="PRIVATE")}
        assert node.check_output("cat a", resources=links) == "a"
        shutil.rmtree(node.local_dir, ignore_errors=True)
        assert node.check_output("cat a", resources=links) == "a"


def test_the_least_recently_used_copy_is_evicted_but_never_one_in_use(tmp_path):
    def link(name):
        if not (tmp_path / name).exists():
            (tmp_path / name).write_bytes(bytes(1 << 20))
        return {name: resource(tmp_path / name, visibility="PRIVATE")}

    with Node({f"{CACHE}target-size-mb": 3, f"{CACHE}cleanup.interval-ms": 20}) as node:

        def cached():
            return sorted(path.name for path in node.find("local/usercache/*/filecache/*/*"))

        with node.sleeper(resources=link("held")):
            for name in ("a", "b", "a", "c"):
                node.check_output("true", resources=link(name))
            wait_for(lambda: cached() == ["a", "c", "held"], "b to be evicted")


def test_a_public_folder_holds_nothing_that_others_could_not_read(node, folder):
    (source := folder / "source").mkdir()
    (source / "a").touch(0o640)
    assert f"{source}/a has the mode 640" in failure(node, resource(source, visibility="PUBLIC"))
    (closed := folder / "closed").mkdir(0o750)
    (source / "a").rename(closed / "a").chmod(0o644)
    (source / "a").symlink_to(closed / "a")
    assert f"{closed} has the mode 750" in failure(node, resource(source, visibility="PUBLIC"))


@pytest.fixture(scope="module")
def tuned():
    settings = {
        "heddle.nodemanager.localizer.max-unpacked-mb": 1,
        "heddle.nodemanager.localizer.allow-absolute-links": "true",
        "yarn.nodemanager.local-cache.max-files-per-directory": 38,
    }
    with Node(settings) as running:
        yield running


@pytest.mark.parametrize(("count", "size"), [(1, (1 << 20) + 1), (3, 400_000), (257, 0)])
def test_an_archive_may_not_expand_past_the_limit(tuned, tmp_path, count, size):
    source = make_tar(tmp_path / "a.tgz", *((str(number), bytes(size)) for number in range(count)))
    assert "past the limit of 1 MB" in failure(tuned, resource(source, "ARCHIVE"))


def test_the_operator_may_allow_absolute_links_but_nothing_is_written_through_them(tuned, tmp_path):
    links = [("bin/python", tarfile.SYMTYPE, "/bin/echo"), ("bin/python3", tarfile.SYMTYPE, "python")]
    wanted = resource(make_tar(tmp_path / "a.tar", *links), "ARCHIVE")
    assert tuned.check_output("env/bin/python3 hello", resources={"env": wanted}) == "hello\n"
    through = make_tar(tmp_path / "b.tar", ("out", tarfile.SYMTYPE, str(tmp_path)), ("out/escaped", b"x"))
    failure(tuned, resource(through, "ARCHIVE"))
    assert not (tmp_path / "escaped").exists()


def test_a_full_folder_of_the_cache_branches(tuned, tmp_path):
    for name in "abcde":
        (tmp_path / name).touch()
    links = {name: resource(tmp_path / name, visibility="PRIVATE") for name in "abcde"}
    paths = tuned.check_output("readlink ?", resources=links).split()
    shelves = [path.partition("/filecache")[2].rsplit("/", 2)[0] for path in paths]
    assert sorted(shelves) == ["", "", "/0", "/0", "/1"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a small disk")
def test_a_full_disk_sends_a_download_to_another_or_fails_it_cleanly(tmp_path):
    disks = [tmp_path / "small", tmp_path / "larger"]
    for disk in disks:
        disk.mkdir()
    mounts = (
        'mount -t tmpfs -o size=1m none "$1" && mount -t tmpfs -o size=8m none "$2" && shift 2 && exec "$@"'
    )
    prefix = ["unshare", "--mount", "sh", "-c", mounts, "sh", *map(str, disks)]
    with Node({"yarn.nodemanager.local-dirs": ",".join(map(str, disks))}, prefix=prefix) as node:
        for name in "ab":
            (source := tmp_path / name).write_bytes(bytes(2 << 20))
            assert node.check_output("readlink a", resources={"a": resource(source)}).startswith(
                str(disks[1])
            )
        bomb = make_tar(tmp_path / "a.tgz", ("a", bytes(9 << 20)))
        assert "No space left on device" in failure(node, resource(bomb, "ARCHIVE", "PRIVATE"))
        assert not node.find(f"/proc/{node.launcher}/root{tmp_path}/*/usercache/*/filecache/*")
