# Tools that share the cores, and their speed alone beside another build's. It needs Python, but no
# peer and no corpus. BENCH_SHARING takes the options of sharing.py.

.PHONY: bench-sharing
bench-sharing: all ## processor time of jobs that share the cores (BASELINE=another build folder)
	@python3 -B tests/bench/sharing.py --text man --build '$(BUILD)' --rounds '$(ROUNDS)' \
		$(if $(BASELINE),--baseline $(call quoted,$(BASELINE))) $(BENCH_SHARING)
