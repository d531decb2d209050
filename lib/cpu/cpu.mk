# The CPU backend. Only an instruction set's own folder is compiled with that set's flags; the
# rest is built for the baseline, and isa.c chooses among the folders at run time.

CPU_MACHINE := $(shell $(CC) -dumpmachine)
CPU_SETS := portable $(if $(filter x86_64-%,$(CPU_MACHINE)),avx2 avx512 avx512-vnni avx512-bf16) \
	$(if $(filter aarch64-%,$(CPU_MACHINE)),neon)
CPU_SET_SOURCES := $(CPU_SETS:%=lib/cpu/%/kernels.c)
INT8_SETS := portable $(if $(filter x86_64-%,$(CPU_MACHINE)),avx2 avx-vnni avx512-vnni) \
	$(if $(filter aarch64-%,$(CPU_MACHINE)),neon-dotprod)
CPU_SET_SOURCES += $(INT8_SETS:%=lib/cpu/%/int8.c)
LIB_OBJECTS += $(call objects_of,$(CPU_SET_SOURCES))

AVX2_FLAGS := -mavx2 -mfma -mf16c -mtune=haswell
AVX512_FLAGS := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprfchw

# A multiplication and an addition are fused only where the source says so.
$(BUILD)/obj/lib/cpu/%.o: ALL_CFLAGS += -ffp-contract=off $(if $(SANITIZE),-DCPU_COMPACT)
$(BUILD)/obj/lib/cpu/avx2/%.o: ALL_CFLAGS += $(AVX2_FLAGS)
$(BUILD)/obj/lib/cpu/avx-vnni/%.o: ALL_CFLAGS += $(AVX2_FLAGS) -mavxvnni
$(BUILD)/obj/lib/cpu/avx512/%.o: ALL_CFLAGS += $(AVX512_FLAGS)
$(BUILD)/obj/lib/cpu/avx512-vnni/%.o: ALL_CFLAGS += $(AVX512_FLAGS) -mavx512vnni
$(BUILD)/obj/lib/cpu/avx512-bf16/%.o: ALL_CFLAGS += $(AVX512_FLAGS) -mavx512bf16
$(BUILD)/obj/lib/cpu/neon-dotprod/%.o: ALL_CFLAGS += -march=armv8.2-a+dotprod
