# The cases that hold every backend to the references. The program needs no library but the C
# library and OpenMP, so that it can be cross-built, or carried to a machine with a GPU.

BARE_OBJECTS := $(filter $(BUILD)/obj/lib/cpu/%,$(LIB_OBJECTS)) \
	$(call objects_of,$(addprefix lib/base/,dtype.c error.c host.c memory.c random.c))
REFERENCE_OBJECTS := $(call objects_of,$(filter-out %_test.c,$(wildcard tests/reference/*.c)))

$(BUILD)/tests/ops: $(call objects_of,$(wildcard tests/ops/*.c)) $(REFERENCE_OBJECTS) $(BARE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -ldl -lm

test-programs: $(BUILD)/tests/ops
SUITES += $(if $(wildcard lib/cpu/*.c),$(BUILD)/tests/ops)
