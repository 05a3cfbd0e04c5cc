"""Seeded scenarios on both ResourceManagers: each queue and user must settle within a container of stock."""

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


@pytest.mark.parametrize(("scheduler", "seed"), [(name, seed) for name in SEEDS for seed in SEEDS[name]])
def test_shares_agree(play_on_stock, scheduler, seed):
    scenario = GENERATORS[scheduler](seed)
    ours, theirs = scripts.play_on_heddle(scenario), play_on_stock(scenario)
    assert all(any(app["containers"] for app in report["apps"]) for report in theirs)
    assert differences(scenario, ours, theirs) == []
