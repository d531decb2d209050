# The training step beside PyTorch. BENCH_TRAIN takes training.py's options, and
# lmpipe-performance(7) has the shapes and the method.

SHAPES ?= A B C D
ROUNDS ?= 5

$(BUILD)/bench/peak: tests/bench/peak.c
	@mkdir -p $(@D)
	$(BENCH_CC) -march=native -ffp-contract=fast -o $@ $<

.PHONY: bench
bench: all peer-setup $(BUILD)/bench/peak ## time training beside PyTorch (DATA=folder, SHAPES='A B')
	@PATH='$(abspath $(BUILD))/bin:$(abspath $(BUILD))/bench':"$$PATH" PYTHONPATH=tests/gpu \
		PYTHON='$(PEER_INTERPRETER)' '$(PEER_INTERPRETER)' -B tests/bench/training.py \
		--data '$(PEER_DATA)' --rounds $(ROUNDS) $(if $(PEER),--peer '$(PEER)') $(BENCH_TRAIN) $(SHAPES)
