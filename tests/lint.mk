# Formatting and static checks of everything, tests included.

ALL_FILES = $(shell git ls-files --cached --others --exclude-standard)
SCRIPTS = $(filter %.bats %.bash %.sh,$(ALL_FILES)) \
	$(shell grep -lE '^.!(/bin/sh|/usr/bin/env bash)' $(foreach file,$(ALL_FILES),$(if $(suffix $(file)),,$(file))))
PYTHON_FILES = $(filter %.py,$(ALL_FILES))
LINT_TOOLS := $(BUILD)/lint-tools

.PHONY: lint lint-format lint-c lint-shell lint-manual lint-python
lint: lint-format lint-shell lint-manual lint-python lint-c ## check formatting, and run the linters

lint-format:
	@clang-format --dry-run -Werror $(filter %.c %.h %.cu %.cuh %.cpp,$(ALL_FILES))

# A build whose compiler only checks, so that each file is seen with the flags it is built with.
lint-c:
	@REAL_CC='$(CC)' $(MAKE) -s BUILD=$(BUILD)/lint CC=tests/lint-cc NVCC= WERROR=-Werror test-programs

lint-shell:
	@shellcheck -x -P SCRIPTDIR $(SCRIPTS)

lint-manual:
	@mandoc -T lint -W warning $(PAGES)

# Tests need no annotations; benchmarks and examples do.
lint-python: $(LINT_TOOLS)/installed
	@$(LINT_TOOLS)/bin/ruff check -q $(PYTHON_FILES)
	@$(LINT_TOOLS)/bin/ruff format -q --check $(PYTHON_FILES)
	@$(LINT_TOOLS)/bin/mypy --cache-dir $(BUILD)/mypy $(filter-out tests/peers/%,$(PYTHON_FILES))

$(LINT_TOOLS)/installed: tests/lint-requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@
