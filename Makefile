# lmpipe. `make help` lists the targets; each folder's rules are in a .mk file beside its code.

VERSION := 0.2.0
PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

# SANITIZE=1 builds everything with ASan and UBSan, in a folder of its own.
ifdef SANITIZE
override BUILD := $(BUILD)/sanitize
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wno-missing-field-initializers $(WERROR)
ALL_CPPFLAGS = -D_GNU_SOURCE -DTN_VERSION='"$(VERSION)"' -Ilib/include -Ilib $(CPPFLAGS)
# -fopenmp-simd only lets `omp simd` vectorize a loop; no OpenMP runtime is linked.
ALL_CFLAGS = -std=c11 -fPIC -pthread -fopenmp-simd -fno-math-errno -fno-semantic-interposition \
	$(WARNINGS) $(SANITIZERS) $(CFLAGS)
ALL_LDFLAGS = -pthread $(SANITIZERS) $(LDFLAGS)

# A user's text as one word of the shell, but for a leading ~/, which not every shell has expanded.
quoted = $(subst '~/,~/','$(subst ','\'',$(1))')
# Goes before a command of the build, which then shows as one short line; V=1 shows it in full.
IS_SILENT := $(findstring s,$(firstword -$(MAKEFLAGS)))
step = $(if $(filter-out 0,$(V))$(IS_SILENT),,@printf '  %-5s%s\n' $(1) $(or $(2),$@);)
objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

.PHONY: all clean help
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:

all: ## build the library and the tools into build/ (V=1 shows the commands)

ifneq ($(filter deps,$(MAKECMDGOALS)),)
include .ci/deps.mk
else
include lib/lib.mk lib/ranks/mpi/mpi.mk tools/tools.mk cuda/cuda.mk
include tools/install.mk examples/demo.mk
include $(wildcard tests/*.mk tests/*/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(call step,CC,$<) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# The files that hold VERSION.
$(call objects_of,lib/base/version.c tools/ckpt-fetch/curl.c): Makefile

clean: ## remove build/
	rm -rf $(BUILD)

help: ## list these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1#/p' .ci/deps.mk $(filter-out %.d,$(MAKEFILE_LIST)) | \
		awk -F'#' '{ printf "  make %-15s %s\n", $$1, $$2 }'
endif
