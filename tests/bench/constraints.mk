# What a constraint adds to decoding at q8_0. MODEL names a checkpoint or a model's folder; without
# it SmolLM2-360M-Instruct is downloaded. BENCH_CONSTRAINTS is the threads, and the tokens per stream.

BENCH_CONSTRAINTS ?= 2 200

test-programs: $(BUILD)/bench/constraints
$(BUILD)/bench/constraints: $(BUILD)/obj/tests/bench/constraints.o $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -Wl,-rpath,'$$ORIGIN/../lib'

.PHONY: bench-constraints
bench-constraints: all $(BUILD)/bench/constraints ## time decoding with and without a constraint
	@work=$$(mktemp -d -p $(BUILD)) && trap 'rm -rf "$$work"' EXIT && \
		model=$(if $(MODEL),$(call quoted,$(MODEL)),$$($(BUILD)/bin/ckpt-fetch HuggingFaceTB/SmolLM2-360M-Instruct)) && \
		$(BUILD)/bin/ckpt-convert -q --dtype q8_0 "$$model" "$$work/q8_0.safetensors" >/dev/null && \
		$(BUILD)/bench/constraints "$$work/q8_0.safetensors" $(BENCH_CONSTRAINTS)
