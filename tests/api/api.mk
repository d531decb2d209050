# The public interface, tested as a user's program meets it: through the shared library.

$(BUILD)/tests/api: $(call objects_of,$(wildcard tests/api/*.c)) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -Wl,-rpath,'$$ORIGIN/../lib' -lcmocka -lm

# installed.bats builds the examples itself; these objects put them under the warnings and the linter.
test-programs: $(BUILD)/tests/api $(call objects_of,$(wildcard examples/*.c))
SUITES += $(BUILD)/tests/api tests/api/installed.bats
