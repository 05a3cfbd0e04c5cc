"""Rewrites seeds.json with the first seeds on which stock agrees with its own rerun. Heddle has no say."""

import dataclasses
import itertools
import json
from pathlib import Path

from perf import scripts
from tests.differential.compare import differences
from tests.differential.scenarios import GENERATORS

SEEDS_FILE = Path(__file__).with_name("seeds.json")
_PER_SCHEDULER = 32


def rerun(scenario: scripts.Scenario) -> scripts.Scenario:
    """The order in which nodes heartbeat is arbitrary, so a share that depends on it is nobody's promise."""
    backwards = list(reversed(range(len(scenario.script["nodes"]))))
    return dataclasses.replace(scenario, script={**scenario.script, "beat_order": backwards})


def main() -> None:
    chosen: dict[str, list[int]] = {name: [] for name in GENERATORS}
    with scripts.stock_player() as play:
        for name, seeds in chosen.items():
            for seed in itertools.count():
                scenario = GENERATORS[name](seed)
                found = differences(scenario, play(rerun(scenario)), play(scenario))
                print(name, seed, f"is left out: {found[0]}" if found else "is kept", flush=True)
                if not found:
                    seeds.append(seed)
                if len(seeds) == _PER_SCHEDULER:
                    break
    SEEDS_FILE.write_text(json.dumps(chosen) + "\n")


if __name__ == "__main__":
    main()
