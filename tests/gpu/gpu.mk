# The checks of the CUDA backend on a real GPU, and those of its build, which need none.

SUITES += tests/gpu/plugin.bats

.PHONY: check-gpu carry-packages
check-gpu: ## check and time the CUDA backend on a GPU (EMULATED=1 rehearses that without one)
	+@BUILD='$(BUILD)' EMULATED='$(EMULATED)' CUDA_HOME='$(CUDA_HOME)' tests/gpu/check

carry-packages: ## unpack into .carried/ what check-gpu needs on a machine with no network
	@tests/gpu/carry-packages .carried
