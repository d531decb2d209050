# The CUDA backend built a second time, by the C++ compiler, to run on the emulator in emulator/.
# It is for tests only: it is not installed, and lies where no tool looks for plug-ins.

ifneq ($(NVCC),)
EMULATED_PLUGIN := $(BUILD)/tests/cuda-emulated.so
EMULATOR_OBJECTS := $(patsubst %.cpp,$(BUILD)/obj/%.o,$(wildcard tests/cuda/emulator/*.cpp))
EMULATED_OBJECTS := $(CUDA_SOURCES:%.cu=$(BUILD)/obj/emulated/%.o)

# One process can hold only one compiler's sanitizers.
ifeq ($(origin CXX),default)
CXX := $(if $(findstring clang,$(CC)),$(subst clang,clang++,$(CC)),$(CXX))
endif

EMULATOR_FLAGS = -std=c++17 -fPIC -fopenmp-simd -fno-strict-aliasing -fno-math-errno \
	-fno-semantic-interposition -fvisibility-inlines-hidden \
	-Wall -Wextra -Wno-missing-field-initializers -Wno-unknown-pragmas $(WERROR) \
	-Itests/cuda/emulator -Icuda -isystem $(CUDA_HOME)/include $(ALL_CPPFLAGS) $(CFLAGS)
# A misaligned access is an error on a GPU, so kernels are checked for it in every build.
KERNEL_SANITIZERS = $(or $(SANITIZERS),-fsanitize=alignment -fsanitize-undefined-trap-on-error)

# Most of the time goes in these, and the addresses that they use have been checked already.
UNSANITIZED := $(addprefix tests/cuda/emulator/,fiber.cpp warp.cpp gemm.cpp)

$(BUILD)/obj/tests/cuda/%.o: tests/cuda/%.cpp
	@mkdir -p $(@D)
	$(CXX) $(EMULATOR_FLAGS) $(if $(filter $<,$(UNSANITIZED)),,$(SANITIZERS)) -MMD -MP -c -o $@ $<

$(BUILD)/obj/emulated/%.o: %.cu
	@mkdir -p $(@D)
	$(CXX) $(EMULATOR_FLAGS) $(KERNEL_SANITIZERS) -O1 -g1 -MMD -MP -x c++ -c -o $@ $<

# It is never unloaded, since it handles signals.
$(EMULATED_PLUGIN): $(EMULATED_OBJECTS) $(EMULATOR_OBJECTS) cuda/plugin.map
	@mkdir -p $(@D)
	$(CXX) -shared $(SANITIZERS) $(LDFLAGS) -Wl,--version-script=cuda/plugin.map,-z,nodelete \
		$(if $(SANITIZERS),,-z defs) -o $@ $(filter %.o,$^)

# The same with the NCCL plug-in and a stand-in for NCCL, in one file since they share the emulator.
ifneq ($(NCCL_PLUGIN),)
EMULATED_NCCL := $(BUILD)/tests/nccl-emulated.so
EMULATOR_FLAGS += -idirafter $(NCCL_INCLUDE)
$(EMULATED_NCCL): $(EMULATED_OBJECTS) $(EMULATOR_OBJECTS) $(BUILD)/obj/emulated/cuda/nccl/link.o \
		$(BUILD)/obj/tests/cuda/nccl/nccl.o tests/cuda/nccl/plugin.map
	@mkdir -p $(@D)
	$(CXX) -shared $(SANITIZERS) $(LDFLAGS) -Wl,--version-script=tests/cuda/nccl/plugin.map,-z,nodelete \
		$(if $(SANITIZERS),,-z defs) -o $@ $(filter %.o,$^)
endif

EMULATOR_RULES := $(BUILD)/tests/cuda-emulator-rules
$(EMULATOR_RULES): $(patsubst %.cpp,$(BUILD)/obj/%.o,$(wildcard tests/cuda/rules/*.cpp)) \
		$(BUILD)/obj/emulated/tests/cuda/rules/kernels.o $(EMULATOR_OBJECTS)
	@mkdir -p $(@D)
	$(CXX) $(SANITIZERS) $(LDFLAGS) -o $@ $^

test-programs: $(EMULATED_PLUGIN) $(EMULATOR_RULES)
SUITES += $(EMULATOR_RULES)
endif

SUITES += $(addprefix tests/cuda/,decoding.bats operations.bats step.bats tools.bats)

.PHONY: check-emulated
check-emulated: ## run every operation case on the emulated GPU, in all three thread orders
	@EXHAUSTIVE=1 $(MAKE) -s check ONLY=cuda
