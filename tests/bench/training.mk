# The training step beside PyTorch, and LoRA's beside PEFT. BENCH_TRAIN takes training.py's options
# and BENCH_LORA lora.py's. lmpipe-performance(7) has the shapes and the method.

SHAPES ?= A B C D
LORA_MODELS ?= 135M 360M 0.6B
ROUNDS ?= 5

$(BUILD)/bench/peak: tests/bench/peak.c
	@mkdir -p $(@D)
	$(BENCH_CC) -march=native -ffp-contract=fast -o $@ $<

.PHONY: bench bench-train bench-lora
bench: ## bench-train, and then bench-lora
	@$(MAKE) -s bench-train
	@$(MAKE) -s bench-lora

bench-lora: all peer-setup ## time LoRA beside PEFT (DATA=folder, LORA_MODELS='135M 360M')
	@PATH='$(abspath $(BUILD))/bin':"$$PATH" '$(PEER_INTERPRETER)' -B tests/bench/lora.py \
		--data '$(abspath $(PEER_DATA))' --rounds $(ROUNDS) $(BENCH_LORA) $(LORA_MODELS)

bench-train: all peer-setup $(BUILD)/bench/peak ## time training beside PyTorch (DATA=folder, SHAPES='A B')
	@PATH='$(abspath $(BUILD))/bin:$(abspath $(BUILD))/bench':"$$PATH" PYTHONPATH=tests/gpu \
		PYTHON='$(PEER_INTERPRETER)' '$(PEER_INTERPRETER)' -B tests/bench/training.py \
		--data '$(PEER_DATA)' --rounds $(ROUNDS) $(if $(PEER),--peer '$(PEER)') $(BENCH_TRAIN) $(SHAPES)
