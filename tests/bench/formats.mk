# Models run straight from GGUF files and folders. BENCH_FORMATS takes formats.py's options.

FORMATS_BENCH = $(WITH_PEERS) PATH='$(abspath $(BUILD))/bin':"$$PATH" PYTHONPATH=tests/peers \
	'$(PEER_INTERPRETER)' tests/bench/formats.py $(BENCH_FORMATS)

.PHONY: bench-q4 bench-q8 bench-start
bench-q4: all peer-setup ## the perplexity of 4-bit GGUF files, beside llama.cpp's (DATA=folder)
	@$(FORMATS_BENCH) q4

bench-q8: all peer-setup ## what q8_0 adds to GPT-2's perplexity on WikiText-2 (DATA=folder)
	@$(FORMATS_BENCH) q8

bench-start: all peer-setup ## time and memory to the first token, from a folder and from GGUF
	@$(FORMATS_BENCH) start
