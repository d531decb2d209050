# Fine-tunes SmolLM2-135M with LoRA to sort a bank's questions into 77 intents, and tests it.
include ../recipe.mk

MODEL ?= $(call data,HuggingFaceTB/SmolLM2-135M/model.safetensors)
TRAIN ?= --epochs 1.5 --batch 16
TRAINING := $(call data,banking77/train.csv.gz)
TEST := $(call data,banking77/test.csv.gz)

all: $(OUT)/accuracy.tsv

# The file is sorted by intent, so its end would be no fair validation set.
$(OUT)/shards/manifest: $(MODEL) $(TRAINING) template.jinja $(call setting,MODEL)
	tok --chat -v $(<D) --template template.jinja --user '{text}' --assistant '{category}' \
		$(TRAINING) | shard --by-hash --val 0.05 -o $(@D)

$(OUT)/intents: $(TRAINING) $(call setting,TRAINING)
	tok --csv category $< | tok -d --split line | sort -u >$@

$(OUT)/run.checked: $(MODEL) $(OUT)/shards/manifest $(call setting,TRAIN)
$(OUT)/run/final.safetensors: $(OUT)/run.begun
	train --resume -o $(@D) --init $(dir $(MODEL)) --lora 16 $(TRAIN) $(OUT)/shards

$(OUT)/accuracy.tsv: $(OUT)/run/final.safetensors $(OUT)/intents $(TEST)
	sample $(<D)/best.safetensors --chat --csv text --choices $(OUT)/intents -t 0 -i $(TEST) | \
		tee $(OUT)/answers.jsonl | ckpt-eval --task exact --fields output,category | tee $@
