# libFuzzer on each parser. tests/fuzz/NAME_fuzz.c is a fuzzer, which `make fuzz-NAME` runs alone.
# Its inputs gather in build/fuzz/inputs/NAME, and a finding is left as build/fuzz/NAME-*.

FUZZ_SECONDS ?= 600
FUZZ := $(abspath $(BUILD))/fuzz
FUZZERS := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_FLAGS := -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -Wno-pass-failed

.PHONY: fuzz fuzzers fuzz-setup
fuzz: $(FUZZERS:%=fuzz-%) ## fuzz each parser (FUZZ_SECONDS=600; needs clang)

fuzz-setup: all $(FUZZ)/no_checksum.so
	@$(MAKE) -s BUILD='$(BUILD)/fuzz' CC=clang CFLAGS='-O1 -g -DCPU_COMPACT' \
		SANITIZERS='$(FUZZ_FLAGS)' NVCC= fuzzers
	@PATH='$(abspath $(BUILD))/bin':"$$PATH" LD_PRELOAD=no_checksum.so LD_LIBRARY_PATH='$(FUZZ)' \
		tests/fuzz/make-seeds '$(FUZZ)/inputs' >/dev/null

# A decompressor may reserve a window of 2 GiB, and its buffers, on the word of a header.
FUZZ_MALLOC_MB := 512
fuzz-input: FUZZ_MALLOC_MB := 2100

# The work is in memory, because a converted model is synced.
fuzz-%: fuzz-setup
	@work=$$(mktemp -d -p /dev/shm) && trap 'rm -rf "$$work"' EXIT && cd "$$work" && \
		{ ASAN_OPTIONS=allocator_may_return_null=1 '$(FUZZ)/bin/$*_fuzz' -seed=1 -timeout=20 \
			-max_total_time=$(FUZZ_SECONDS) -malloc_limit_mb=$(FUZZ_MALLOC_MB) -artifact_prefix='$(FUZZ)/$*-' \
			'$(FUZZ)/inputs/$*' 2>log || { tail -n 60 log >&2; false; }; } && \
		echo "fuzz $*: no finding. $$(tail -n 1 log)"

$(FUZZ)/no_checksum.so: tests/fuzz/no_checksum.c
	@mkdir -p $(@D)
	$(CC) -shared -fPIC -o $@ $<

fuzzers: $(FUZZERS:%=$(BUILD)/bin/%_fuzz)

$(BUILD)/obj/tests/fuzz/%.o: ALL_CPPFLAGS += -Itools
$(BUILD)/bin/%_fuzz: $(BUILD)/obj/tests/fuzz/%_fuzz.o $(COMMON_ARCHIVE) $(LIB_ARCHIVE) \
		$(call objects_of,tests/fuzz/support.c tests/fuzz/no_checksum.c)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LIB_LDLIBS)

# So that the fuzzers are linted, and keep compiling.
test-programs: $(call objects_of,$(wildcard tests/fuzz/*.c))
