# The CUDA backend: a plug-in, built when nvcc is found. `make NVCC=` leaves it out.

CUDA_SOURCES := $(wildcard cuda/*.cu)

ifeq ($(origin NVCC),undefined)
NVCC := $(shell command -v $(if $(CUDA_HOME),$(CUDA_HOME)/bin/nvcc,nvcc || \
	command -v /usr/local/cuda/bin/nvcc))
endif

ifneq ($(NVCC),)
CUDA_PLUGIN := $(BUILD)/lib/lmpipe/cuda.so
# The host's sanitizers do not reach these objects, so SANITIZE=1 shares them.
CUDA_BUILD := $(BUILD:%/sanitize=%)
CUDA_OBJECTS := $(CUDA_SOURCES:%.cu=$(CUDA_BUILD)/obj/%.o)
-include $(CUDA_OBJECTS:.o=.d)

CUDA_HOME ?= $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)
# Where cuBLASLt is when linking, and where the plug-in looks for it when it runs.
CUDA_LIBDIR ?= $(firstword $(wildcard $(CUDA_HOME)/lib64) $(CUDA_HOME)/lib)
CUDA_RPATH ?= $(CUDA_LIBDIR)
# The copy that comes with PyTorch has only its versioned name, and its headers beside it.
CUBLASLT := $(notdir $(firstword $(sort $(wildcard $(CUDA_LIBDIR)/libcublasLt.so*)) libcublasLt.so))
CUBLASLT_HEADERS := -Xcompiler -idirafter,$(CUDA_LIBDIR)/../include
# Machine code for each of these, and for later GPUs the PTX of the last.
CUDA_ARCHS ?= 80 90
NVCCFLAGS ?= -O3 -lineinfo

ALL_NVCCFLAGS = -std=c++17 -Xcompiler -fPIC,-Wall,-Wextra,-Wno-missing-field-initializers \
	$(if $(WERROR),-Werror all-warnings) \
	$(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
	-gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS)) \
	$(NVCCFLAGS)

# Beside each object lies ptxas's report of its kernels' registers and spills, which a test reads.
$(CUDA_OBJECTS): $(CUDA_BUILD)/obj/%.o: %.cu
	@mkdir -p $(@D)
	$(call step,NVCC,$<) \
	$(NVCC) -Ilib/include -Ilib $(CUBLASLT_HEADERS) $(ALL_NVCCFLAGS) -Xptxas -v \
		-MMD -MP -c -o $@ $< 2>$(@:.o=.ptxas); status=$$?; \
		grep -vE '^ptxas info|bytes stack frame' $(@:.o=.ptxas) >&2; exit $$status

$(CUDA_PLUGIN): $(CUDA_OBJECTS) cuda/plugin.map
	@mkdir -p $(@D)
	$(call step,LD) \
	$(NVCC) -shared $(ALL_NVCCFLAGS) -Xlinker --version-script=cuda/plugin.map,--no-undefined \
		-Xlinker -rpath,$(CUDA_RPATH) -L$(CUDA_LIBDIR) -o $@ $(CUDA_OBJECTS) -l:$(CUBLASLT)

all: $(CUDA_PLUGIN)

include cuda/nccl/nccl.mk
endif
