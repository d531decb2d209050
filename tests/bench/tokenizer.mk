# tok beside tiktoken and tokenizers. BENCH_TOK takes the options of tokenizer.py.

.PHONY: bench-tok
bench-tok: all peer-setup ## time tok beside its peers, and tok | shard on 2 GB (DATA=folder)
	@PATH='$(abspath $(BUILD))/bin':"$$PATH" '$(PEER_INTERPRETER)' -B tests/bench/tokenizer.py \
		--data '$(PEER_DATA)' --scratch '$(BUILD)' $(BENCH_TOK)
