# ckpt-fetch, against a mock of the Hugging Face hub on the loopback interface.

$(BUILD)/tests/mock-hub: $(BUILD)/obj/tests/hub/mock.o
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^

test-programs: $(BUILD)/tests/mock-hub
SUITES += tests/hub/fetch.bats
