"""What it means for two runs of a scenario to agree."""

from collections import Counter

from perf.scripts import Scenario
from perf.summary import Json


def _holdings(report: Json, resource: str) -> Counter[str]:
    """Of each queue, parents included, and of each user in a leaf."""
    held: Counter[str] = Counter()
    for app in report["apps"]:
        names = app["queue"].split(".")
        for depth in range(len(names)):
            held[".".join(names[: depth + 1])] += app[resource]
        held[f"{app['user']} in {app['queue']}"] += app[resource]
    return held


def differences(scenario: Scenario, ours: list[Json], theirs: list[Json]) -> list[str]:
    """Each holding that differs by more than one of the scenario's largest container."""
    found = []
    for number, reports in enumerate(zip(ours, theirs, strict=True), 1):
        for resource in ("mb", "vcores"):
            allowed = max(app[resource] for app in scenario.script["apps"])
            a, b = (_holdings(report, resource) for report in reports)
            found += [
                f"report {number}: {holder} has {a[holder]} {resource}, not {b[holder]}"
                for holder in sorted(a)
                if abs(a[holder] - b[holder]) > allowed
            ]
    return found
