# GPT-2 124M from scratch on 8 GPUs. It has not yet run on a GPU; see lmpipe-ranks(7).
#
#     make CORPUS=/data/fineweb
#
# CORPUS names files or folders of JSON Lines, gzipped or not, with no space in any name. The preset
# reads ten billion tokens, about 45 GB of text.
include ../recipe.mk

CORPUS ?= corpus
DOCUMENTS ?= --jsonl text
# GPT-2's own tokenizer, if you name it. Otherwise one of its size is learned from the corpus.
VOCAB ?= $(OUT)/tokenizer.json
GPUS ?= 8
LAUNCH ?= mpirun -n $(GPUS) --bind-to none
# The preset's GPUs take 32 sequences at a time; --accumulate 64 makes that 8.
TRAIN ?=

TEXTS := $(CORPUS) $(shell find -L $(CORPUS) -mindepth 1 -name '.*' -prune -o -print 2>/dev/null) \
	$(call setting,CORPUS DOCUMENTS)

.PHONY: shards
all: $(OUT)/run/final.safetensors
shards: $(OUT)/shards/manifest

# Renamed when whole, so that not even a kill leaves half of it.
$(OUT)/tokenizer.json: $(TEXTS)
	tok --train 50257 $(DOCUMENTS) $(CORPUS) >$@.partial
	mv $@.partial $@

$(OUT)/shards/manifest: $(VOCAB) $(TEXTS) $(call setting,VOCAB)
	tok -v $(VOCAB) $(DOCUMENTS) $(CORPUS) | shard --val 0.01 -o $(@D)

# This run is never moved aside: train goes on with it, or refuses what has changed. One that is
# already finished is left as it is, hence the touch.
$(OUT)/run/final.safetensors: $(OUT)/shards/manifest $(call setting,TRAIN)
	$(LAUNCH) train --resume -o $(@D) --preset gpt2-124m --device cuda $(TRAIN) $(<D)
	@touch -c $@
