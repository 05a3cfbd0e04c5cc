"""The benchmark's arithmetic, on made-up runs."""

from perf import summary


def run(*, cpu_s, grant_ms, resident_mib, compiler_s=0):
    times = {"p50": grant_ms * 10**6, "p99": 2 * grant_ms * 10**6}
    phase = {
        **dict.fromkeys(("heartbeat_ns", "ask_to_grant_ns", "lateness_ns"), times),
        **dict.fromkeys(("skipped_heartbeats", "heartbeat_bytes", "generator_cpu_ns"), 0),
        "heartbeats": 12000,
        "elapsed_ns": 10**10,
        "rm_cpu_ns": cpu_s * 10**9,
        "rm_compiler_cpu_ns": compiler_s * 10**9,
        "rm_collector_cpu_ns": 0,
        "rm_resident_bytes": resident_mib * 2**20,
        "rm_live_heap_bytes": 100 * 2**20,
    }
    return dict.fromkeys(("steady", "fast-poll", "short", "collect"), phase)


def test_ratios_are_to_the_better_stock_mode_of_each_measure():
    runs = {
        "thrifty": [run(cpu_s=6, compiler_s=2, grant_ms=600, resident_mib=900)],
        "prompt": [run(cpu_s=10, grant_ms=200, resident_mib=500)],
        "heddle": [run(cpu_s=cpu_s, grant_ms=2, resident_mib=50) for cpu_s in (1, 6, 0.5)],
    }
    figures = summary.summarize(runs)
    verdicts = {key: (it["best_stock"], it["ratio"], it["met"]) for key, it in figures["measures"].items()}
    assert verdicts["heartbeats_per_cpu_second"] == ("thrifty", 4, False)
    assert verdicts["grant_median_ms"] == ("prompt", 100, True)
    assert verdicts["resident_mib"] == ("prompt", 10, True)
    assert verdicts["live_heap_mib"][1:] == (2, None)

    heartbeats = summary.table(figures, list(runs)).splitlines()[1]
    assert heartbeats.split()[-5:] == ["12,000", "[2,000-24,000]", "4x", "5x", "MISSED"]
