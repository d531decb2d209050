# Several processes, under a real mpirun. `make check` runs only the quickest of these.

SUITES += tests/ranks/quick.bats tests/ranks/library.bats

LONE_LAUNCHER := $(BUILD)/tests/lone-launcher.so
$(LONE_LAUNCHER): $(call objects_of,tests/ranks/lone_launcher.c)
	@mkdir -p $(@D)
	$(CC) -shared $(ALL_LDFLAGS) -o $@ $^

POLL_CLOCK := $(BUILD)/tests/poll-clock.so
$(POLL_CLOCK): tests/ranks/poll_clock.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE $(WARNINGS) -shared -fPIC -o $@ $< -ldl

LIBRARY_USER := $(BUILD)/tests/library-user
$(LIBRARY_USER): $(call objects_of,tests/ranks/library_user.c) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -Wl,-rpath,'$$ORIGIN/../lib'

test-programs: $(LONE_LAUNCHER) $(LIBRARY_USER)

.PHONY: check-ranks gpu-links
# What the nccl stage of check-gpu loads, as far as it can be built.
gpu-links: $(or $(MPI_PLUGIN),$(LONE_LAUNCHER)) $(if $(EMULATED),$(EMULATED_NCCL),$(NCCL_PLUGIN))

check-ranks: all $(LIBRARY_USER) $(POLL_CLOCK) $(EMULATED_NCCL) ## train with several processes: curves, saves, signals, failures
	$(if $(MPI_PLUGIN),,$(error this needs Open MPI; try: make deps check-ranks))
	@BUILD='$(abspath $(BUILD))' ONLY='$(ONLY)' tests/run $(wildcard tests/ranks/*.bats)
