# How much sooner the recipes reach the loss of an earlier build. BENCH_RECIPE takes recipe.py's
# options. It needs Python, but no peer.

.PHONY: bench-recipe
bench-recipe: all ## time to the loss of another build (BASELINE=its build folder, DATA=folder)
	$(if $(BASELINE),,$(error give BASELINE=, the build folder of the version to compare with))
	@$(if $(DATA),,for name in tiny wikitext; do examples/fetch-data $(PEER_DATA) $$name || exit; done)
	@PATH='$(abspath $(BUILD))/bin':"$$PATH" python3 -B tests/bench/recipe.py \
		--data '$(PEER_DATA)' --baseline '$(BASELINE)' $(BENCH_RECIPE)
