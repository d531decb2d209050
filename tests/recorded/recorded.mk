# What the PyTorch reference computed for one tiny model of each architecture, and transformers for
# each family, kept so that `make check` can compare with it without Python.

$(BUILD)/tests/compare: $(BUILD)/obj/tests/recorded/compare.o $(LIB_ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIB_LDLIBS)

test-programs check-peers: $(BUILD)/tests/compare
SUITES += tests/recorded/recorded.bats tests/recorded/families.bats

.PHONY: record
record: all peer-setup
	@$(WITH_PEERS) PATH='$(abspath $(BUILD))/bin':"$$PATH" PYTHONPATH=tests/peers \
		'$(PEER_INTERPRETER)' -B -m models.record
