# `make deps GOAL...` installs the system packages that those goals need, then makes them in a
# second make, which finds the compilers that were not there for this one.

PACKAGES := gcc libc6-dev libopenblas0-pthread zlib1g-dev libpcre2-dev libutf8proc-dev libjson-c-dev \
	libedit-dev libmd-dev libzstd-dev liblzma-dev libbz2-dev curl ca-certificates
OPEN_MPI := openmpi-bin libopenmpi-dev
PACKAGES_all := $(OPEN_MPI)
PACKAGES_install := $(OPEN_MPI)
COMPRESSORS := zstd xz-utils bzip2 ncompress zip
PACKAGES_check := $(COMPRESSORS) g++ bats libcmocka-dev libsimde-dev pkg-config gnuplot-nox
PACKAGES_check-emulated := $(PACKAGES_check)
PACKAGES_check-ranks := $(PACKAGES_check) $(OPEN_MPI) iproute2 procps
PACKAGES_check-faults := bats gnuplot-nox
PACKAGES_recipes := bzip2 gnuplot-nox
PACKAGES_check-examples := bats jq python3-numpy $(OPEN_MPI) $(PACKAGES_recipes)
PACKAGES_check-install := bats git clang $(OPEN_MPI)
PACKAGES_check-bare := git debootstrap
PACKAGES_check-qemu := qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
PACKAGES_check-peers := python3-venv $(PACKAGES_check-examples)
PACKAGES_bench := $(PACKAGES_check-peers) time g++ python3-dev
PACKAGES_bench-train := $(PACKAGES_bench)
PACKAGES_bench-lora := $(PACKAGES_bench)
PACKAGES_bench-tok := $(PACKAGES_bench)
PACKAGES_bench-ranks := $(OPEN_MPI) python3
PACKAGES_bench-sharing := python3
PACKAGES_bench-eval := $(PACKAGES_bench)
PACKAGES_bench-sample := $(PACKAGES_bench) cmake
PACKAGES_bench-q8 := $(PACKAGES_bench)
PACKAGES_fuzz := $(COMPRESSORS) clang libclang-rt-dev
PACKAGES_lint := $(PACKAGES_check) git clang-format clang-tidy shellcheck mandoc \
	python3-venv $(OPEN_MPI)

GOALS := $(filter-out deps,$(MAKECMDGOALS))

.PHONY: deps goals $(GOALS)
deps: ## install missing system packages; `make deps check` and the like install what that needs
	@.ci/install-packages $(sort $(PACKAGES) $(foreach goal,$(or $(GOALS),all check),$(PACKAGES_$(goal))))

goals: deps
	@$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) $(GOALS)

$(GOALS): goals
	@:
