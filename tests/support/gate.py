"""Holds a MapReduce job's tasks as their JVMs start, so that a fault strikes at a known point.

HotSpot's PauseAtStartup makes a file, and waits until it is removed. The job itself is stock.
"""

import contextlib
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tests.support.cluster import wait_for
from tests.support.jobs import QUICK_JVM, Job


@dataclass(frozen=True)
class Process:
    pid: int
    env: dict[str, str]

    @property
    def node_port(self) -> int:
        return int(self.env["NM_PORT"])


def find_jvms(app: str, word: str) -> list[Process]:
    """The JVMs in containers of `app` that have `word` in their command line."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            command = Path(f"/proc/{name}/cmdline").read_text(errors="replace")
            if command.partition("\0")[0].endswith("/java") and word in command:
                pairs = Path(f"/proc/{name}/environ").read_text(errors="replace").split("\0")
                env = dict(pair.partition("=")[::2] for pair in pairs)
                if f"/{app}/" in env.get("LOG_DIRS", ""):
                    found.append(Process(int(name), env))
    return found


def find_master(job: Job) -> Process:
    return wait_for(lambda: find_jvms(job.app, "MRAppMaster"), "the ApplicationMaster")[0]


class Gate:
    """Tasks are named as the ends of their attempts' ids are, such as m_000001_0 or r_000000_1000."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="heddle-gate-")
        self._path = Path(self._folder.name)
        self._path.chmod(0o777)
        pause = (
            f"-XX:+UnlockDiagnosticVMOptions -XX:+PauseAtStartup -XX:PauseAtStartupFile={self._path}/@taskid@"
        )
        self.settings = {f"mapreduce.{kind}.java.opts": f"{QUICK_JVM} {pause}" for kind in ("map", "reduce")}
        self.passed: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def _held(self, pattern: str) -> dict[str, Path]:
        files = {path.name.split("_", 3)[3]: path for path in self._path.iterdir()}
        return {task: path for task, path in sorted(files.items()) if re.match(pattern, task)}

    def release(self, pattern: str = "") -> None:
        for task, path in self._held(pattern).items():
            self.passed.append(task)
            path.unlink()

    def wait_for(self, job: Job, pattern: str, count: int) -> dict[str, Process]:
        """Waits until that many tasks that match are held. All others pass."""

        def arrived() -> bool:
            self.release(f"(?!{pattern})")
            assert job.is_running, job.output[-8000:]
            return len(self._held(pattern)) >= count

        wait_for(arrived, f"{count} tasks like {pattern}", 300)
        return {task: find_jvms(job.app, str(path))[0] for task, path in self._held(pattern).items()}

    def open_until_end(self, job: Job) -> None:
        def ended() -> bool:
            self.release()
            return not job.is_running

        wait_for(ended, "the job's end", 600)
