# Several processes, under a real mpirun. `make check` runs only the quickest of these.

SUITES += tests/ranks/quick.bats

.PHONY: check-ranks
check-ranks: all $(EMULATED_NCCL) ## train with several processes: curves, saves, signals, failures
	$(if $(MPI_PLUGIN),,$(error this needs Open MPI; try: make deps check-ranks))
	@BUILD='$(abspath $(BUILD))' ONLY='$(ONLY)' tests/run $(wildcard tests/ranks/*.bats)
