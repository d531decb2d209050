# The NCCL plug-in, built when nccl.h and its library are found. `make NCCL_HOME=` leaves it out.

NCCL_PLACES = $(CUDA_HOME) $(CUDA_LIBDIR)/../../nccl /usr/local /usr
NCCL_HOME ?= $(patsubst %/include/nccl.h,%,$(firstword $(wildcard $(NCCL_PLACES:=/include/nccl.h))))
# The copy that comes with PyTorch has only its versioned name.
NCCL_LIBRARY := $(abspath $(firstword $(wildcard \
	$(foreach folder,lib64 lib lib/*-linux-gnu,$(NCCL_HOME:=/$(folder)/libnccl.so.2)))))

ifneq ($(NCCL_LIBRARY),)
NCCL_PLUGIN := $(BUILD)/lib/lmpipe/nccl.so
NCCL_INCLUDE := $(NCCL_HOME)/include
NCCL_OBJECT := $(CUDA_BUILD)/obj/cuda/nccl/link.o
-include $(NCCL_OBJECT:.o=.d)

$(NCCL_OBJECT): cuda/nccl/link.cu
	@mkdir -p $(@D)
	$(call step,NVCC,$<) \
	$(NVCC) -Ilib/include -Ilib -Xcompiler -idirafter,$(NCCL_INCLUDE) $(ALL_NVCCFLAGS) \
		-MMD -MP -c -o $@ $<

$(NCCL_PLUGIN): $(NCCL_OBJECT) cuda/nccl/plugin.map
	@mkdir -p $(@D)
	$(call step,LD) \
	$(NVCC) -shared $(ALL_NVCCFLAGS) -Xlinker --version-script=cuda/nccl/plugin.map,--no-undefined \
		-Xlinker -rpath,$(dir $(NCCL_LIBRARY)) -L$(dir $(NCCL_LIBRARY)) -L$(CUDA_LIBDIR) \
		-o $@ $(NCCL_OBJECT) -l:libnccl.so.2

all: $(NCCL_PLUGIN)
endif
