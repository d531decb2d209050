# Two programs that hold any backend to the references: `ops`, one operation at a time, and `model`.
# So that they can be carried to a machine with a GPU, they need only the C library, and `model`
# also zlib.

REFERENCE_OBJECTS := $(call objects_of,$(wildcard tests/reference/*.c))
BARE_OBJECTS := $(filter $(BUILD)/obj/lib/cpu/%,$(LIB_OBJECTS)) \
	$(call objects_of,$(addprefix lib/base/,dtype.c error.c host.c memory.c pool.c q4_0.c q8_0.c \
		random.c strided.c waiting.c))

$(BUILD)/tests/ops: $(call objects_of,$(wildcard tests/ops/*.c)) $(REFERENCE_OBJECTS) $(BARE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -ldl -lm

$(BUILD)/tests/model: $(call objects_of,$(wildcard tests/model/*.c) tests/ops/devices.c) \
		$(call objects_of,$(wildcard lib/graph/*.c lib/model/*.c)) \
		$(call objects_of,$(addprefix lib/base/,arena.c bytes.c field.c file.c plugin.c)) \
		$(REFERENCE_OBJECTS) $(BARE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -lz -ldl -lm

$(BUILD)/tests/reference_test: $(REFERENCE_OBJECTS)

test-programs: $(BUILD)/tests/ops $(BUILD)/tests/model
SUITES += $(BUILD)/tests/ops $(BUILD)/tests/model

# On an x86-64 machine, qemu-user supplies NEON and a processor without AVX. tests/run takes no
# arguments for a suite, so each command is put in a script.
CROSS_CC ?= aarch64-linux-gnu-gcc
CROSS_ROOT ?= /usr/aarch64-linux-gnu
ON_AARCH64 := qemu-aarch64 -L $(CROSS_ROOT) $(BUILD)/aarch64/tests
ON_NEHALEM := qemu-x86_64 -cpu Nehalem $(BUILD)/tests

QEMU_SUITES := neon-fp32 neon-bf16 neon-int8 aarch64 nehalem-ops nehalem-model
QEMU_neon-fp32 := LMPIPE_ISA=neon $(ON_AARCH64)/ops --once --precision fp32
QEMU_neon-bf16 := LMPIPE_ISA=neon $(ON_AARCH64)/ops --once --precision bf16
QEMU_neon-int8 := $(ON_AARCH64)/ops --once --precision int8
QEMU_aarch64 := $(ON_AARCH64)/ops --quick
QEMU_nehalem-ops := $(ON_NEHALEM)/ops --quick
QEMU_nehalem-model := $(ON_NEHALEM)/model --quick --precision fp32

$(BUILD)/qemu/%: tests/ops/ops.mk
	@mkdir -p $(@D)
	printf '#!/bin/sh\n%s\n' '$(QEMU_$*)' >$@
	chmod +x $@

.PHONY: check-qemu
check-qemu: $(BUILD)/tests/ops $(BUILD)/tests/model $(QEMU_SUITES:%=$(BUILD)/qemu/%)
check-qemu: ## run the operations' tests on emulated aarch64, and on x86-64 without AVX
	$(MAKE) CC='$(CROSS_CC)' BUILD='$(BUILD)/aarch64' '$(BUILD)/aarch64/tests/ops'
	@BUILD='$(abspath $(BUILD))' ONLY='$(ONLY)' tests/run $(QEMU_SUITES:%=$(abspath $(BUILD))/qemu/%)
