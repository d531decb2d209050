# The recipes in examples/, and the examples in the README and the manual.

.PHONY: check-examples
check-examples: all ## run the recipes and the manual's examples at a tiny size
	@BUILD='$(abspath $(BUILD))' ONLY='$(ONLY)' tests/run $(wildcard tests/examples/*.bats)
