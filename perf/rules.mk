# The load generator and the benchmark.

LOAD := $(BUILD)/bin/heddle-load
BENCH = HEDDLE_BIN=$(abspath $(BUILD)/bin) $(VENV)/bin/python -B -m perf.bench

uses_perf := perf io proto common
$(call libraries,perf): $(call objects,perf)
$(LOAD): $(BUILD)/obj/perf/load/main.o $(call libraries,$(uses_perf))
	$(call say,LINK,$@)
	$(Q)$(LINK)

test-e2e: $(LOAD)

.PHONY: bench bench-quick bench-tools

bench-tools: $(LOAD) $(BUILD)/bin/heddle-rm test-tools
	@tests/compat/fetch.sh hadoop

bench: bench-tools ## Measure the ResourceManager beside stock YARN's (8 minutes, on a quiet machine)
	@$(BENCH) --json $(BUILD)/bench.json $(BENCH_FLAGS)

bench-quick: bench-tools ## Only prove that the benchmark runs (a minute)
	@$(BENCH) --quick --json $(BUILD)/bench-quick.json $(BENCH_FLAGS)
