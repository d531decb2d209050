# OpenAI's GPT-2 124M, imported and measured on LAMBADA, HellaSwag and WikiText-2.
# The whole sets take an hour on two cores. For a look in minutes: make EVAL='--limit 500'
include ../recipe.mk

MODEL ?= $(call data,openai-community/gpt2/model.safetensors)
EVAL ?= --precision fp32
SCORED := $(OUT)/model.safetensors $(call setting,EVAL)

all: $(OUT)/lambada.tsv $(OUT)/hellaswag.tsv $(OUT)/wikitext.tsv

$(OUT)/model.safetensors: $(MODEL) $(call setting,MODEL)
	ckpt-convert $(<D) $@

$(OUT)/lambada.tsv: $(call data,eval/lambada_test.jsonl.gz) $(SCORED)
	ckpt-eval $(OUT)/model.safetensors --task lambada $(EVAL) $< | tee $@

$(OUT)/hellaswag.jsonl: $(call data,eval/hellaswag_val_full.txt.gz)
	@mkdir -p $(@D)
	./hellaswag-jsonl $< >$@

$(OUT)/hellaswag.tsv: $(OUT)/hellaswag.jsonl $(SCORED)
	ckpt-eval $(OUT)/model.safetensors --task choice $(EVAL) $< | tee $@

$(OUT)/wikitext.tsv: $(call data,wikitext-2-raw/wiki.test.raw.gz) $(SCORED)
	ckpt-eval $(OUT)/model.safetensors $(EVAL) $< | tee $@
