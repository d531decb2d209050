# Two programs that hold any backend to the references: `ops`, one operation at a time, and `model`.
# So that they can be carried to a machine with a GPU, they need only the C library and OpenMP, and
# `model` also zlib.

REFERENCE_OBJECTS := $(call objects_of,$(wildcard tests/reference/*.c))
BARE_OBJECTS := $(filter $(BUILD)/obj/lib/cpu/%,$(LIB_OBJECTS)) \
	$(call objects_of,$(addprefix lib/base/,dtype.c error.c host.c memory.c random.c))

$(BUILD)/tests/ops: $(call objects_of,$(wildcard tests/ops/*.c)) $(REFERENCE_OBJECTS) $(BARE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -ldl -lm

$(BUILD)/tests/model: $(call objects_of,$(wildcard tests/model/*.c) tests/ops/devices.c) \
		$(call objects_of,$(wildcard lib/graph/*.c lib/model/*.c)) \
		$(call objects_of,$(addprefix lib/base/,arena.c bytes.c field.c)) \
		$(REFERENCE_OBJECTS) $(BARE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -lz -ldl -lm

$(BUILD)/tests/reference_test: $(REFERENCE_OBJECTS)

test-programs: $(BUILD)/tests/ops $(BUILD)/tests/model
SUITES += $(BUILD)/tests/ops $(BUILD)/tests/model
