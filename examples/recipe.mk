# What the recipes share. README.md says how they are used.

OUT ?= out
DOWNLOADS ?= ../downloads
BIN ?= ../../build/bin

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:
.PHONY: all changed
.SECONDEXPANSION:

# The tools of this checkout, if they have been built, come before installed ones.
export PATH := $(abspath $(BIN)):$(PATH)

$(if $(word 2,$(OUT))$(word 2,$(DATA)),$(error make cannot take a space in OUT or DATA; use a link))
$(if $(DATA),$(if $(wildcard $(DATA)/.),,$(error DATA is not a folder: $(DATA))))

# A user's text as one word of the shell.
quoted = '$(subst ','\'',$(1))'

# Those files, from DATA if it has them.
data = $(foreach name,$(1),$(or $(and $(DATA),$(wildcard $(DATA)/$(name))),$(DOWNLOADS)/$(name)))

$(DOWNLOADS)/%/model.safetensors:
	ckpt-fetch --cache $(DOWNLOADS) $*

$(DOWNLOADS)/%:
	../fetch-data $(DOWNLOADS) $*

# $(call setting,NAME...) are files that hold those variables' values, and are rewritten only when a
# value changes. So a target can depend on a variable.
setting = $(addprefix $(OUT)/settings/,$(1))
differs = $(if $(and $(findstring <$(1)>,<$(2)>),$(findstring <$(2)>,<$(1)>)),,changed)

$(OUT)/settings/%: $$(call differs,$$($$*),$$(shell cat $$@ 2>/dev/null))
	@mkdir -p $(@D)
	@printf '%s\n' $(call quoted,$($*)) >$@

# RUN.checked depends on a run's data and settings, and its final.safetensors on RUN.begun, which has
# their checksum. While that stays the same, whatever the files' dates, train resumes the run. When
# it changes, the run is moved aside, never deleted.
$(OUT)/%.checked:
	@run=$(OUT)/$*; sum=$$(cat $^ | cksum); \
	if ! cmp -s $$run.begun <(echo $$sum); then \
		[ ! -e $$run ] || flock -n $$run/.lock mv -v -T --backup=numbered $$run $$run.old || \
			{ echo "cannot move $$run aside; is it still training?" >&2; exit 1; }; \
		echo $$sum >$$run.begun; \
	fi
	@touch $@

# Nothing to do but look at its date again, which the + has even `make --question` do.
$(OUT)/%.begun: $(OUT)/%.checked
	+@:
