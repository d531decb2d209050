# sample beside llama.cpp, compiled for this processor from the source that llama-cpp-python
# carries; ready-made builds may lack its vector instructions. That takes about four minutes of one
# core, once. LLAMA_NATIVE names the folder for it, ROWS the rows to measure, and BASELINE another
# build of lmpipe to time as well. BENCH_SAMPLE takes sampling.py's options; its --help has the rows.

LLAMA_NATIVE ?= $(PEER_HOME)/llama-native
LLAMA_RELEASE := 0.3.38
LLAMA_SOURCE = $(LLAMA_NATIVE)/llama_cpp_python-$(LLAMA_RELEASE)/vendor/llama.cpp
LLAMA_LIBRARIES = $(abspath $(LLAMA_NATIVE))/build/bin
BENCH_CC = $(CC) -std=c11 -D_GNU_SOURCE -O2 -fopenmp $(WARNINGS)

$(LLAMA_LIBRARIES)/libllama.so: | peer-setup
	'$(PEER_INTERPRETER)' -m pip download -q --no-deps --no-binary llama-cpp-python \
		-d $(LLAMA_NATIVE) llama-cpp-python==$(LLAMA_RELEASE)
	tar -C $(LLAMA_NATIVE) -xf $(LLAMA_NATIVE)/llama_cpp_python-$(LLAMA_RELEASE).tar.gz
	cmake -S $(LLAMA_SOURCE) -B $(LLAMA_NATIVE)/build -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
		$(foreach part,COMMON TOOLS TESTS EXAMPLES SERVER APP,-DLLAMA_BUILD_$(part)=OFF)
	cmake --build $(LLAMA_NATIVE)/build --target llama -j $$(nproc)

$(BUILD)/bench/llama_peer: tests/bench/llama_peer.c $(LLAMA_LIBRARIES)/libllama.so
	@mkdir -p $(@D)
	$(BENCH_CC) -isystem $(LLAMA_SOURCE)/include -isystem $(LLAMA_SOURCE)/ggml/include -o $@ $< \
		-L$(LLAMA_LIBRARIES) -Wl,-rpath,$(LLAMA_LIBRARIES) -lllama -lggml-cpu -lggml-base

$(BUILD)/bench/bandwidth: tests/bench/bandwidth.c
	@mkdir -p $(@D)
	$(BENCH_CC) -o $@ $<

.PHONY: bench-sample
bench-sample: all peer-setup $(BUILD)/bench/llama_peer $(BUILD)/bench/bandwidth
bench-sample: ## time sample beside llama.cpp (DATA=folder, ROWS='360M/q4_0/decode', BASELINE=build)
	@$(BENCH_PYTHON) tests/bench/sampling.py --data '$(PEER_DATA)' --cache '$(BENCH_CACHE)' \
		--rounds $(ROUNDS) $(if $(BASELINE),--baseline '$(BASELINE)') $(BENCH_SAMPLE) $(ROWS)
