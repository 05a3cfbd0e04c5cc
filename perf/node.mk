# The NodeManager's benchmark, which runs the shuffle's too.

NODE_BENCH = $(RUN_MODULE) perf.node --json $(BUILD)/$@.json $(NODE_BENCH_FLAGS)

.PHONY: bench-node bench-node-quick

bench-node: all $(FETCH) test-tools ## Measure the NodeManager, its shuffle and whole jobs beside stock's (11 minutes)
	@tests/compat/fetch.sh release spark
	@$(NODE_BENCH)

bench-node-quick: all $(FETCH) test-tools
	@tests/compat/fetch.sh release
	@$(NODE_BENCH) --quick
