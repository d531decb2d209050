# ckpt-eval beside transformers. BENCH_EVAL takes the options of evaluation.py.

.PHONY: bench-eval
bench-eval: all peer-setup ## GPT-2's published scores, and eval's speed (DATA=folder, LIMIT=examples)
	@PATH='$(abspath $(BUILD))/bin':"$$PATH" TRANSFORMERS_VERBOSITY=error HF_HUB_DISABLE_PROGRESS_BARS=1 \
		'$(PEER_INTERPRETER)' -B tests/bench/evaluation.py --data '$(PEER_DATA)' \
		--scratch '$(BUILD)' $(if $(LIMIT),--limit '$(LIMIT)') $(BENCH_EVAL)
