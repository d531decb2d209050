# Building and installing the last commit as a stranger would.

.PHONY: check-install check-bare
check-install: ## build the last commit with gcc and clang, install it and run it
	@BUILD='$(abspath $(BUILD))' ONLY='$(ONLY)' tests/run $(wildcard tests/install/*.bats)

check-bare: dist ## run the README's two commands on a bare Debian (needs root)
	tests/install/bare-debian $(BUILD)/lmpipe-$(VERSION).tar.gz
