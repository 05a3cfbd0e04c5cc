"""What the command line says to every part of the benchmark."""

from collections.abc import Mapping
from dataclasses import dataclass

from perf.contenders import Contender
from perf.drive import Cpus
from perf.shape import Shape
from perf.summary import Json

# Of the asks in the realistic workload, the percentage that prefers some hosts.
LOCAL = 30


@dataclass(frozen=True)
class Plan:
    cpus: Cpus
    quick: bool
    stock_modes: tuple[Contender, ...]
    policies: tuple[str, ...]
    given: Mapping[str, int]  # The numbers that were set by a flag.

    @property
    def rounds(self) -> int:
        return self.given.get("rounds", 1)

    def ms(self, ms: int) -> int:
        return max(ms // 10, 100) if self.quick else ms

    def count(self, count: int) -> int:
        return max(count // 50, 10) if self.quick else count

    def nodes(self, default: int) -> int:
        return self.given.get("nodes", max(self.count(default), 100))

    def realistic(
        self,
        nodes: int,
        containers_per_node: int,
        *,
        apps: int = 5000,
        blocked: bool = True,
        fair: bool = False,
    ) -> Shape:
        """A fifth of the applications are blocked."""
        apps = self.count(apps)
        blocked_apps = apps // 5 if blocked else 0
        queues = 100 if self.quick else 1000
        return Shape(
            nodes, containers_per_node, apps - blocked_apps, blocked_apps, queues, fair, realistic=True
        )


def about(shape: Shape, run: Json) -> str:
    """The cluster in a sentence."""
    shared = run["setup"]["node_connections"]
    blocked = f", {shape.blocked_apps:,} of them blocked" if shape.blocked_apps else ""
    counts = (
        (shape.nodes, "node"),
        (max(shape.queues, 1), "queue"),
        (shape.apps + shape.blocked_apps, "application"),
    )
    sentence = ", ".join(f"{count:,} {noun}{'s' * (count > 1)}" for count, noun in counts) + f"{blocked}."
    if shared < shape.nodes:
        sentence += f" The descriptor limit makes the nodes share {shared:,} connections."
    return sentence
