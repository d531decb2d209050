# The checks of the CUDA backend on a real GPU, and those of its build, which need none.

SUITES += tests/gpu/plugin.bats tests/gpu/check.bats

$(BUILD)/tests/gpu-device: $(call objects_of,tests/gpu/device.c tests/ops/devices.c \
		tests/reference/tap.c) $(LIB_ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -ldl -lm

test-programs: $(BUILD)/tests/gpu-device

.PHONY: check-gpu carry-packages
check-gpu: ## check and time the CUDA backend on a GPU (EMULATED=1 rehearses that without one)
	+@BUILD='$(BUILD)' EMULATED='$(EMULATED)' CUDA_HOME='$(CUDA_HOME)' tests/gpu/check

carry-packages: ## unpack into .carried/ what check-gpu needs on a machine with no network
	@tests/gpu/carry-packages .carried
