# The tests that need no network, Python or GPU. Every suite prints TAP, which tests/run adds up.
#
# A .mk file in a folder below adds what it builds to the prerequisites of `test-programs`, and its
# suites to SUITES: programs or .bats files.

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*_test.c))
UNIT_SUPPORT := $(call objects_of,$(filter-out %_test.c,$(wildcard tests/unit/*.c)))
SUITES += $(UNIT_TESTS) $(wildcard tests/tools/*.bats)

$(BUILD)/obj/tests/%.o: ALL_CPPFLAGS += -Itests

$(BUILD)/tests/%_test: $(BUILD)/obj/tests/unit/%_test.o $(UNIT_SUPPORT) $(LIB_ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) $(LIB_ARCHIVE) $(LIB_LDLIBS) -lcmocka

.PHONY: test-programs check
test-programs: all $(UNIT_TESTS)

check: test-programs ## run all tests that need no network, Python or GPU (ONLY=word picks suites)
	@BUILD='$(abspath $(BUILD))' SANITIZE='$(SANITIZE)' ONLY='$(ONLY)' tests/run $(SUITES)
