# Several processes, under a real mpirun. `make check` runs only the quickest of these.

SUITES += tests/ranks/quick.bats

LONE_LAUNCHER := $(BUILD)/tests/lone-launcher.so
$(LONE_LAUNCHER): $(call objects_of,tests/ranks/lone_launcher.c)
	@mkdir -p $(@D)
	$(CC) -shared $(ALL_LDFLAGS) -o $@ $^

test-programs: $(LONE_LAUNCHER)

.PHONY: check-ranks gpu-links
# What the nccl stage of check-gpu loads, as far as it can be built.
gpu-links: $(or $(MPI_PLUGIN),$(LONE_LAUNCHER)) $(if $(EMULATED),$(EMULATED_NCCL),$(NCCL_PLUGIN))

check-ranks: all $(EMULATED_NCCL) ## train with several processes: curves, saves, signals, failures
	$(if $(MPI_PLUGIN),,$(error this needs Open MPI; try: make deps check-ranks))
	@BUILD='$(abspath $(BUILD))' ONLY='$(ONLY)' tests/run $(wildcard tests/ranks/*.bats)
