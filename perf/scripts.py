"""Plays a script of the load generator on either ResourceManager. docs/load-generator.md lists the steps."""

import contextlib
import json
import select
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from perf import contenders
from perf.contenders import CAPACITY, SCHEDULERS
from perf.shape import node_host
from perf.summary import Json
from tests.support import stock
from tests.support.cluster import BIN

_TIMEOUT_S = 300


@dataclass(frozen=True)
class Scenario:
    """Both ResourceManagers get the same settings. The scheduler is Fair if there is a file for it."""

    script: Json
    settings: stock.Settings
    fair_file: str | None = None


Player = Callable[[Scenario], list[Json]]


def _prepare(scenario: Scenario, directory: Path) -> stock.Settings:
    """Writes the files that the returned settings name."""
    racks = directory / "racks"
    nodes = enumerate(scenario.script["nodes"])
    racks.write_text("".join(f"{node_host(i)} {node.get('rack', '/default-rack')}\n" for i, node in nodes))
    users = sorted({app["user"] for app in scenario.script["apps"]} | {"nobody"})
    settings: dict[str, object] = {
        "yarn.resourcemanager.scheduler.class": f"{SCHEDULERS}capacity.CapacityScheduler",
        "net.topology.node.switch.mapping.impl": "org.apache.hadoop.net.TableMapping",
        "net.topology.table.file.name": racks,
        "hadoop.user.group.static.mapping.overrides": "".join(f"{user}=staff;" for user in users),
    }
    if scenario.fair_file:
        (directory / "fair.xml").write_text(scenario.fair_file)
        settings["yarn.resourcemanager.scheduler.class"] = f"{SCHEDULERS}fair.FairScheduler"
        settings["yarn.scheduler.fair.allocation.file"] = directory / "fair.xml"
    return {**settings, **scenario.settings}


def _play(scenario: Scenario, directory: Path, rm: stock.Daemon) -> list[Json]:
    script = directory / "script.json"
    script.write_text(json.dumps(scenario.script))
    command = [str(BIN / "heddle-load"), f"--conf={rm.conf_dir}", f"--script={script}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=_TIMEOUT_S, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{result.stderr}The ResourceManager's log ends:\n{rm.log.read_text()[-3000:]}")
    return [json.loads(line) for line in result.stdout.splitlines()]


def play_on_heddle(scenario: Scenario) -> list[Json]:
    """Returns the script's reports."""
    with tempfile.TemporaryDirectory(prefix="heddle-script-") as name:
        directory = Path(name)
        with contenders.heddle_rm(directory, _prepare(scenario, directory)) as rm:
            return _play(scenario, directory, rm)


@contextlib.contextmanager
def stock_player() -> Iterator[Player]:
    """Each scenario gets a new ResourceManager. They share a JVM, whose start is the slow part."""
    with tempfile.TemporaryDirectory(prefix="heddle-script-") as name:
        directory = Path(name)
        conf_dir, log = directory / "conf", directory / "daemon.log"
        conf_dir.mkdir()
        flags = (
            *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dstock.log.level=ERROR"),
            *(f"-Djava.io.tmpdir={directory}", contenders.hosts_flag(directory)),
        )
        main = Path(__file__).with_name("ResourceManagers.java")
        command = stock.java_command(main, conf_dir=conf_dir, jvm_flags=flags)
        with (
            log.open("wb") as errors,
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=directory,
                bufsize=0,
            ) as jvm,
        ):

            def play(scenario: Scenario) -> list[Json]:
                assert jvm.stdin and jvm.stdout
                addresses = stock.free_addresses(*contenders.ADDRESS_KEYS)
                site = {
                    "yarn.resourcemanager.hostname": "127.0.0.1",
                    "yarn.node-attribute.fs-store.root-dir": (directory / "attributes").as_uri(),
                    **addresses,
                    **_prepare(scenario, directory),
                }
                stock.write_site(conf_dir / "yarn-site.xml", site)
                stock.write_site(
                    conf_dir / "core-site.xml", {k: site[k] for k in site if k.startswith("hadoop.")}
                )
                stock.write_site(
                    conf_dir / "capacity-scheduler.xml", {k: site[k] for k in site if k.startswith(CAPACITY)}
                )
                jvm.stdin.write(b"\n")
                if (
                    not select.select([jvm.stdout], [], [], _TIMEOUT_S)[0]
                    or jvm.stdout.readline() != b"ready\n"
                ):
                    raise RuntimeError(f"stock did not start:\n{log.read_text()[-3000:]}")
                return _play(scenario, directory, stock.Daemon(jvm.pid, conf_dir, log))

            try:
                yield play
            finally:
                jvm.kill()
