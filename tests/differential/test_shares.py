"""Seeded scenarios on both ResourceManagers: each queue and user must settle within a container of stock."""

import dataclasses
import json

import pytest

from perf import scripts
from tests.differential.choose_seeds import SEEDS_FILE
from tests.differential.compare import differences
from tests.differential.scenarios import GENERATORS

SEEDS = json.loads(SEEDS_FILE.read_text())


@pytest.fixture(scope="module")
def play_on_stock():
    with scripts.stock_player() as play:
        yield play


def on_one_node(script):
    """With containers of several shapes, what is left over on each node depends on where they went. Stock
    fills the node that heartbeats and reserves on any number; Heddle spreads, and holds few."""
    whole = {resource: sum(node[resource] for node in script["nodes"]) for resource in ("mb", "vcores")}
    later_joins = [i for i, step in enumerate(script["steps"]) if step["do"] == "register"][1:]
    steps = [step for i, step in enumerate(script["steps"]) if i not in later_joins]
    return {**script, "nodes": [whole], "steps": steps}


def without_asks_of(app):
    """Stock splits a queue with a user whose only ask is in an application that max-parallel-apps holds back,
    and so leaves that part unused. Heddle counts only users who can be granted something."""
    return lambda script: {
        **script,
        "steps": [step for step in script["steps"] if (step["do"], step.get("app")) != ("ask", app)],
    }


# Deliberate differences, each with the change that takes its cause away. With it, the usual bound holds.
CAUSES = {
    ("capacity", 1): on_one_node,
    ("capacity", 9): on_one_node,
    ("capacity", 20): on_one_node,
    ("capacity", 31): without_asks_of(3),
    ("fair", 10): on_one_node,
    ("fair", 21): on_one_node,
}


@pytest.mark.parametrize(("scheduler", "seed"), [(name, seed) for name in SEEDS for seed in SEEDS[name]])
def test_shares_agree(play_on_stock, scheduler, seed):
    def compare(scenario):
        ours, theirs = scripts.play_on_heddle(scenario), play_on_stock(scenario)
        assert all(any(app["containers"] for app in report["apps"]) for report in theirs)
        return differences(scenario, ours, theirs)

    scenario = GENERATORS[scheduler](seed)
    found = compare(scenario)
    if remove_cause := CAUSES.get((scheduler, seed)):
        if remove_cause is on_one_node:
            # Until the first report nodes join one by one, so there is no choice of node.
            assert [line for line in found if line.startswith("report 1:")] == []
        found = compare(dataclasses.replace(scenario, script=remove_cause(scenario.script)))
    assert found == []
