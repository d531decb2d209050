# Several processes, under a real mpirun. `make check` runs only the quickest of these.

SUITES += tests/ranks/quick.bats

.PHONY: check-ranks
check-ranks: all $(EMULATED_NCCL) ## train with several processes: curves, saves, signals, failures
	@BUILD='$(abspath $(BUILD))' ONLY='$(ONLY)' tests/run \
		$(filter-out %/quick.bats,$(wildcard tests/ranks/*.bats))
