# GPT-2 124M from scratch on 8 GPUs. It has not yet run on a GPU; see lmpipe-ranks(7).
#
#     make CORPUS=/data/fineweb
#
# CORPUS names files or folders of JSON Lines, gzipped or not, with no space in any name. The preset
# reads ten billion tokens, about 45 GB of text. After an interruption, run the same command again.

CORPUS ?= corpus
DOCUMENTS ?= --jsonl text
# GPT-2's own tokenizer, if you name it. Otherwise one of its size is learned from the corpus.
VOCAB ?= tokenizer.json
GPUS ?= 8
LAUNCH ?= mpirun -n $(GPUS) --bind-to none
# The preset's GPUs take 32 sequences at a time; --accumulate 64 makes that 8.
TRAIN_FLAGS ?=

TEXTS := $(CORPUS) $(shell find -L $(CORPUS) -type f ! -name '.*' 2>/dev/null)

.DELETE_ON_ERROR:

# A run that is already finished is left as it is, hence the touch.
run/final.safetensors: shards/manifest
	$(LAUNCH) train --resume --preset gpt2-124m --device cuda $(TRAIN_FLAGS) shards
	@touch -c $@

shards/manifest: $(VOCAB) $(TEXTS)
	tok -v $(VOCAB) $(DOCUMENTS) $(CORPUS) | shard --val 0.01 -o shards

# Renamed when whole, so that not even a kill leaves half of it.
tokenizer.json: $(TEXTS)
	tok --train 50257 $(DOCUMENTS) $(CORPUS) >$@.partial
	mv $@.partial $@
