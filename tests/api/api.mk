# The public interface, tested as a user's program meets it: through the shared library.

$(BUILD)/tests/api: $(call objects_of,$(wildcard tests/api/*.c)) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -Wl,-rpath,'$$ORIGIN/../lib' -lcmocka -lm

test-programs: $(BUILD)/tests/api
SUITES += $(BUILD)/tests/api tests/api/installed.bats
