# The operation cases again, on the very sources of the AVX-512 kernels, compiled against the
# immintrin.h in this folder. Likewise AVX-VNNI's.
# So they are tested on a processor that could not run them.

ifneq ($(filter x86_64-%,$(CPU_MACHINE)),)
AVX512_SOURCES := lib/cpu/isa.c $(filter lib/cpu/avx512% lib/cpu/avx-vnni/%,$(CPU_SET_SOURCES))
AVX512_OBJECTS := $(AVX512_SOURCES:%.c=$(BUILD)/obj/avx512/%.o)

# The pretended processor has also AVX-VNNI, and every feature whose name begins "avx5".
$(BUILD)/obj/avx512/lib/cpu/isa.o: AVX512_EMULATION := -Itests/avx512 \
	'-D__builtin_cpu_supports(name)=((name)[3] == "avx5"[3] || __builtin_cpu_supports(name))'
$(BUILD)/obj/avx512/lib/cpu/avx512%.o: AVX512_EMULATION := \
	-Itests/avx512 -DCPU_COMPACT -Wno-psabi -O1 -g0
$(BUILD)/obj/avx512/lib/cpu/avx-vnni/%.o: AVX512_EMULATION := \
	-include tests/avx512/avx_vnni.h $(AVX2_FLAGS) -DCPU_COMPACT -O1 -g0

$(BUILD)/obj/avx512/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -ffp-contract=off $(AVX512_EMULATION) -MMD -MP -c -o $@ $<

# The emulated objects come before the archive, so the real ones in it are never taken.
$(BUILD)/tests/avx512-ops: $(call objects_of,$(wildcard tests/ops/*.c tests/reference/*.c)) \
		$(AVX512_OBJECTS) $(BUILD)/obj/lib/cpu/backend.o $(LIB_ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -ldl -lm

test-programs: $(BUILD)/tests/avx512-ops
SUITES += tests/avx512/emulated
endif
