"""The shape of a cluster: its nodes, queues and applications, as settings and as the generator's flags."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from perf.contenders import CAPACITY, FAIR, SCHEDULERS
from tests.support import stock

RACK_SIZE = 40
LABELS = ("fast", "large")
# The generator puts an application's data on every tenth node, so labels go by the last digit too.
_STRIDE = 10
# Of the leaves, one in so many is of each kind that blocks its applications.
_BLOCKING_ONE_IN = 40
_KINDS = ("capped", "peruser", "amshare", "parallel")
# What a leaf that is blocked by a limit may hold.
_LIMIT_MB = 4096


def node_host(index: int) -> str:
    return f"127.1{index // 10000 % 100:02}.1{index // 100 % 100:02}.1{index % 100:02}"


@dataclass(frozen=True)
class _Parent:
    name: str
    leaves: list[str]
    kind: str = ""
    label: str = ""


@dataclass(frozen=True)
class Shape:
    nodes: int
    containers_per_node: int
    apps: int  # Those that are not blocked.
    blocked_apps: int = 0
    queues: int = 0  # With none, each ResourceManager has its own default queue.
    fair: bool = False
    realistic: bool = False  # Mixed sizes, racks and, under Capacity, labels.
    queues_first: bool = False  # The whole tree is there before the nodes are.
    flags: tuple[str, ...] = ()  # Further ones for the generator.

    @property
    def node_mb(self) -> int:
        """Twenty containers of 4 GiB fill 95% of a realistic node."""
        return (84 if self.realistic else 128) * 1024

    @property
    def has_labels(self) -> bool:
        """Stock's Fair has none."""
        return self.realistic and not self.fair and self.queues >= 10 * _STRIDE

    def _blocking_leaves(self, kind: str) -> list[str]:
        return [f"{kind}{number}" for number in range(self.queues // _BLOCKING_ONE_IN)]

    def _working_leaves(self) -> list[str]:
        count = self.queues - sum(len(self._blocking_leaves(kind)) for kind in _KINDS)
        return [f"q{number}" for number in range(count)] or ["default"]

    def _parents(self) -> Iterator[_Parent]:
        """There are about as many parents as each has children."""
        leaves = self._working_leaves()
        count = math.isqrt(len(leaves))
        if self.has_labels:
            count = max(count - count % _STRIDE, _STRIDE)
        labels = dict(enumerate(LABELS if self.has_labels else ()))
        for number in range(count):
            yield _Parent(f"p{number}", leaves[number::count], label=labels.get(number % _STRIDE, ""))
        for kind in _KINDS:
            if leaves := self._blocking_leaves(kind):
                yield _Parent(kind, leaves, kind=kind)

    def _blocked_flags(self) -> list[str]:
        """80% stay ACCEPTED, 15% are at a limit, and the rest insist on a host that is not there."""
        gates = self.queues // _BLOCKING_ONE_IN
        tenth = self.blocked_apps // 10
        if not gates or tenth // 2 < 2 * gates:
            return [f"--blocked-apps={self.blocked_apps}"]
        groups = [
            ("limit", tenth, "capped"),
            ("limit", tenth // 2, "peruser"),
            # One application that runs is all that these queues admit.
            ("host", gates, "amshare"),
            ("host", gates, "parallel"),
            ("accepted", 4 * tenth, "amshare"),
            ("accepted", 4 * tenth, "parallel"),
        ]
        return [
            *(f"--blocked={how}:{count}:{self._names(kind)}" for how, count, kind in groups),
            f"--blocked-apps={self.blocked_apps - sum(count for _, count, _ in groups)}",
        ]

    def _names(self, kind: str = "") -> str:
        paths = {leaf: f"root.{it.name}.{leaf}" for it in self._parents() for leaf in it.leaves}
        leaves = self._blocking_leaves(kind) if kind else self._working_leaves()
        return ",".join(paths[leaf] for leaf in leaves) if self.queues else "default"

    def generator_flags(self) -> list[str]:
        realistic = ("--mixed-sizes", f"--rack-size={RACK_SIZE}", "--node-vcores=84", "--task-ms=1000")
        return [
            f"--nodes={self.nodes}",
            f"--node-mb={self.node_mb}",
            f"--containers-per-node={self.containers_per_node}",
            f"--apps={self.apps}",
            f"--queues={self._names()}",
            *self._blocked_flags(),
            *(realistic if self.realistic else ()),
            *(["--refresh-queues"] if self.queues else []),
            *self.flags,
        ]

    def _capacity_keys(self, parents: list[_Parent]) -> dict[str, object]:
        limit_share = _LIMIT_MB / (self.nodes * self.node_mb)
        own: dict[str, dict[str, object]] = {
            "capped": {"maximum-capacity": f"{100 * limit_share:.8f}"},
            "peruser": {"user-limit-factor": 1},
            "amshare": {"maximum-am-resource-percent": "0.0000001"},
            "parallel": {"max-parallel-apps": 1},
        }
        # Only the limits above may bind.
        usual = {"capacity": "1w", "user-limit-factor": -1, "maximum-am-resource-percent": 1}
        keys: dict[str, object] = {
            "root.queues": ",".join(parent.name for parent in parents),
            "maximum-applications": 100000,
            "global-queue-max-application": 100000,
        }
        for parent in parents:
            path, label = f"root.{parent.name}", f"accessible-node-labels.{parent.label}"
            weight = len(parent.leaves) * (self.queues * limit_share if parent.kind else 1)
            keys |= {f"{path}.queues": ",".join(parent.leaves), f"{path}.capacity": f"{weight:.6f}w"}
            leaf_keys = usual | own.get(parent.kind, {})
            if self.has_labels:
                keys[f"{path}.accessible-node-labels"] = parent.label or " "
            if parent.label:
                keys |= {f"root.{label}.capacity": "1w", f"{path}.{label}.capacity": "1w"}
                leaf_keys |= {f"{label}.capacity": "1w", "default-node-label-expression": parent.label}
            keys |= {f"{path}.{leaf}.{k}": v for leaf in parent.leaves for k, v in leaf_keys.items()}
        return {CAPACITY + key: value for key, value in keys.items()}

    def _fair_file(self, parents: list[_Parent]) -> str:
        """Fair has no user limit. Its AM share is not used, as stock could not fill a cluster past it."""
        capped = f"<maxResources>{_LIMIT_MB} mb, 4 vcores</maxResources>"
        one_app = "<maxRunningApps>1</maxRunningApps>"
        own = {"": "", "capped": capped, "peruser": capped, "amshare": one_app, "parallel": one_app}
        lines = ["<allocations>", "<queueMaxAMShareDefault>-1</queueMaxAMShareDefault>"]
        for parent in parents:
            lines.append(f'<queue name="{parent.name}">')
            lines += [f'<queue name="{leaf}">{own[parent.kind]}</queue>' for leaf in parent.leaves]
            lines.append("</queue>")
        return "\n".join([*lines, "</allocations>"])

    def first_settings(self, directory: Path) -> stock.Settings:
        """Writes the files that the settings name. There is only one leaf until `write_queues`."""
        settings: dict[str, object] = {}
        first = list(self._parents()) if self.queues_first else [_Parent("p0", ["q0"])]
        if self.fair:
            (directory / "fair.xml").write_text(self._fair_file(first))
            settings["yarn.resourcemanager.scheduler.class"] = f"{SCHEDULERS}fair.FairScheduler"
            settings[f"{FAIR}allocation.file"] = directory / "fair.xml"
        elif self.queues:
            settings |= self._capacity_keys(first)
        if self.has_labels:
            settings["yarn.node-labels.enabled"] = True
            settings["yarn.node-labels.fs-store.root-dir"] = (directory / "labels").as_uri()
        if self.realistic:
            racks = "".join(f"{node_host(i)} /rack{i // RACK_SIZE}\n" for i in range(self.nodes))
            (directory / "racks").write_text(racks)
            settings["net.topology.node.switch.mapping.impl"] = "org.apache.hadoop.net.TableMapping"
            settings["net.topology.table.file.name"] = directory / "racks"
        return settings

    def write_queues(self, directory: Path, node_port: int) -> list[list[str]]:
        """Writes the whole tree, and returns the `heddle admin` actions that must precede the refresh.

        Stock works out every queue again for each node that joins, so the nodes come first.
        """
        parents = list(self._parents())
        if self.fair:
            (directory / "fair.xml").write_text(self._fair_file(parents))
        elif self.queues:
            path = directory / "conf" / "capacity-scheduler.xml"
            stock.write_site(path, {**stock.read_site(path), **self._capacity_keys(parents)})
        actions = [["add-labels", *LABELS]] if self.has_labels else []
        for first, label in enumerate(LABELS if self.has_labels else ()):
            actions.append(
                [
                    "label-nodes",
                    *(f"{node_host(i)}:{node_port}={label}" for i in range(first, self.nodes, _STRIDE)),
                ]
            )
        return actions
