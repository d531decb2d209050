# What int8 costs in accuracy. MODEL names a checkpoint or a model's folder; without it SmolLM2-135M
# is downloaded. BENCH_INT8 is the parts to run: see int8-accuracy.

BENCH_INT8 ?= divergence scratch lora

test-programs: $(BUILD)/bench/divergence
$(BUILD)/bench/divergence: $(BUILD)/obj/tests/bench/divergence.o $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -lm -Wl,-rpath,'$$ORIGIN/../lib'

.PHONY: bench-int8
bench-int8: all $(BUILD)/bench/divergence ## measure int8's accuracy (DATA=folder)
	@work=$$(mktemp -d -p $(BUILD)) && trap 'rm -rf "$$work"' EXIT && \
		PATH='$(abspath $(BUILD))/bin:$(abspath $(BUILD))/bench':"$$PATH" && \
		model=$(if $(MODEL),$(call quoted,$(MODEL)),$$(ckpt-fetch HuggingFaceTB/SmolLM2-135M)) && \
		tests/bench/int8-accuracy "$$model" '$(PEER_DATA)' "$$work" $(BENCH_INT8)
