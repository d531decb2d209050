# Kills, failed allocations and writes, and sizes that could overflow. They take about a minute.

$(BUILD)/tests/failing.so: $(BUILD)/obj/tests/faults/failing.o
	@mkdir -p $(@D)
	$(CC) -shared $(LDFLAGS) -o $@ $< -ldl

test-programs: $(BUILD)/obj/tests/faults/failing.o

.PHONY: check-faults
check-faults: all $(BUILD)/tests/failing.so ## kill the tools, and fail each allocation and write in turn
	@BUILD='$(abspath $(BUILD))' ONLY='$(ONLY)' tests/run $(wildcard tests/faults/*.bats)
