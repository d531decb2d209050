# Teaches GPT-2 to reply, from 1,100 instructions. Afterwards: chat out/run/best.safetensors
include ../recipe.mk

MODEL ?= $(call data,openai-community/gpt2/model.safetensors)
CHATS ?= $(call data,chat/instruction-data.json)
TRAIN ?= --steps 50 --batch 8
QUESTION ?= What is the opposite of 'tall'?

all: $(OUT)/before.tsv $(OUT)/after.tsv $(OUT)/reply.txt

$(OUT)/base.safetensors: $(MODEL) $(call setting,MODEL)
	ckpt-convert $(<D) $@

$(OUT)/shards/manifest: $(OUT)/base.safetensors $(CHATS) $(call setting,CHATS)
	tok --chat -v $< $(CHATS) | shard -o $(@D)

$(OUT)/run.checked: $(OUT)/base.safetensors $(OUT)/shards/manifest $(call setting,TRAIN)
$(OUT)/run/final.safetensors: $(OUT)/run.begun
	train --resume -o $(@D) --init $(OUT)/base.safetensors $(TRAIN) $(OUT)/shards

# The loss on the replies that were held out.
$(OUT)/before.tsv: $(OUT)/shards/manifest
	ckpt-eval $(OUT)/base.safetensors $(<D) | tee $@

$(OUT)/after.tsv: $(OUT)/run/final.safetensors
	ckpt-eval $(<D)/best.safetensors $(OUT)/shards | tee $@

$(OUT)/reply.txt: $(OUT)/run/final.safetensors $(call setting,QUESTION)
	sample $(<D)/best.safetensors --chat -t 0 -p $(call quoted,$(QUESTION)) | tee $@
