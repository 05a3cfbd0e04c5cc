# The shuffle's benchmark.

FETCH := $(BUILD)/bin/heddle-fetch
$(FETCH): $(BUILD)/obj/perf/shuffle_fetch/main.o $(call libraries,io proto common)
	$(call say,LINK,$@)
	$(Q)$(LINK)

test-compat: $(FETCH)

.PHONY: bench-shuffle
bench-shuffle: all $(FETCH) test-tools ## Measure the shuffle beside stock's (a minute)
	@tests/compat/fetch.sh release
	@$(RUN_MODULE) perf.shuffle --json $(BUILD)/bench-shuffle.json $(BENCH_FLAGS)
