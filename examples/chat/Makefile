# Tunes SmolLM2 with LoRA in two stages: to follow 1,100 instructions, and then by DPO to prefer the
# polite replies to them. Afterwards: chat out/dpo/best.safetensors
include ../recipe.mk

MODEL ?= $(call data,HuggingFaceTB/SmolLM2-135M-Instruct/model.safetensors)
CHATS ?= $(call data,chat/instruction-data.json)
PREFERENCES ?= $(call data,chat/instruction-data-with-preference.json.gz)
TRAIN ?= --steps 15 --batch 16 --eval-every 15 --eval-tokens 1000
DPO ?= --epochs 1 --batch 8 --lr 2e-4 --eval-every 124 --eval-tokens 0
QUESTIONS ?= questions.jsonl

all: $(OUT)/preferred.tsv $(OUT)/replies.jsonl

# Plain ChatML leaves out the model's system prompt, which would be a third of the tokens. The two
# files have the same instructions in the same order, so the same last tenth is held out of both.
$(OUT)/chats/manifest: $(MODEL) $(CHATS) $(call setting,MODEL CHATS)
	tok --chat -v $(<D) --template chatml $(CHATS) | shard -o $(@D)

$(OUT)/preferences/manifest: $(MODEL) $(PREFERENCES) $(call setting,MODEL PREFERENCES)
	tok --preferences -v $(<D) --template chatml $(PREFERENCES) | shard -o $(@D)

$(OUT)/run.checked: $(MODEL) $(OUT)/chats/manifest $(call setting,TRAIN)
$(OUT)/run/final.safetensors: $(OUT)/run.begun
	train --resume -o $(@D) --init $(dir $(MODEL)) --lora 16 $(TRAIN) $(OUT)/chats

# The same adapter goes on training, and as it was at the start it is DPO's reference.
$(OUT)/dpo.checked: $(OUT)/run/final.safetensors $(OUT)/preferences/manifest $(call setting,DPO)
$(OUT)/dpo/final.safetensors: $(OUT)/dpo.begun
	train --resume -o $(@D) --init $(OUT)/run/final.safetensors $(DPO) $(OUT)/preferences \
		--sample 'What is the capital of Peru?'

# val_accuracy is the share of held-out pairs with different replies where the chosen one wins.
$(OUT)/preferred.tsv: $(OUT)/dpo/final.safetensors
	cut -f 1,8,12,13 $(<D)/log.tsv | sed -n '1p;$$p' | tee $@

# Too much DPO makes a model ramble. A reply that ends by itself has the finish_reason "stop".
$(OUT)/replies.jsonl: $(OUT)/dpo/final.safetensors $(QUESTIONS) $(call setting,QUESTIONS)
	sample $< --chat --jsonl question -t 0 -n 100 -i $(QUESTIONS) | tee $@
