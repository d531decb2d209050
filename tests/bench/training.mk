# The training step beside PyTorch, and LoRA's beside PEFT. BENCH_TRAIN takes training.py's options
# and BENCH_LORA lora.py's. lmpipe-performance(7) has the shapes and the method. BENCH_CACHE keeps
# models, bytecode and what torch.compile has compiled. PEER names a program to time in place of our
# peer: given a shape's letter, or for LoRA a model's folder, it prints tokens a second.

SHAPES ?= A B C D
LORA_MODELS ?= 135M 360M 0.6B
ROUNDS ?= 5
BENCH_CACHE ?= $(BUILD)/bench/cache
BENCH_PYTHON = PATH='$(abspath $(BUILD))/bin:$(abspath $(BUILD))/bench':"$$PATH" PYTHONPATH=tests/gpu \
	TORCHINDUCTOR_CACHE_DIR='$(abspath $(BENCH_CACHE))/inductor' HF_HUB_DISABLE_PROGRESS_BARS=1 \
	PYTHONPYCACHEPREFIX='$(abspath $(BENCH_CACHE))/bytecode' PYTHON='$(PEER_INTERPRETER)' \
	'$(PEER_INTERPRETER)'

$(BUILD)/bench/peak: tests/bench/peak.c
	@mkdir -p $(@D)
	$(BENCH_CC) -march=native -ffp-contract=fast -o $@ $<

.PHONY: bench bench-train bench-lora
bench: ## bench-train, and then bench-lora
	@$(MAKE) -s bench-train
	@$(MAKE) -s bench-lora

bench-lora: all peer-setup ## time LoRA beside PEFT (DATA=folder, LORA_MODELS='135M 360M')
	@$(BENCH_PYTHON) tests/bench/lora.py --data '$(abspath $(PEER_DATA))' --cache '$(BENCH_CACHE)' \
		--rounds $(ROUNDS) $(if $(PEER),--peer '$(PEER)') $(BENCH_LORA) $(LORA_MODELS)

bench-train: all peer-setup $(BUILD)/bench/peak ## time training beside PyTorch (DATA=folder, SHAPES='A B')
	@$(BENCH_PYTHON) tests/bench/training.py --data '$(PEER_DATA)' --rounds $(ROUNDS) \
		$(if $(PEER),--peer '$(PEER)') $(BENCH_TRAIN) $(SHAPES)
