# English to German on Multi30k, scored on the test set of 2016.
include ../recipe.mk

VOCABULARY ?= 4000
TRAIN ?=
SEARCH ?= --beam 5

pairs = $(call data,multi30k/$(1).en$(2) multi30k/$(1).de$(2))
TRAINING := $(call pairs,train,.gz)
VALIDATION := $(call pairs,val)
TEST := $(call pairs,test_2016_flickr)

all: $(OUT)/bleu.tsv $(OUT)/bleu-lowercased.tsv

$(OUT)/tokenizer.json: $(TRAINING) $(call setting,VOCABULARY TRAINING)
	tok --train $(VOCABULARY) --pairs $(TRAINING) >$@

$(OUT)/train/manifest: $(OUT)/tokenizer.json
	tok -v $< --pairs $(TRAINING) | shard --val 0 -o $(@D)

$(OUT)/val/manifest: $(OUT)/tokenizer.json $(VALIDATION)
	tok -v $< --pairs $(VALIDATION) | shard --val 0 -o $(@D)

$(OUT)/run.checked: $(OUT)/train/manifest $(OUT)/val/manifest $(call setting,TRAIN)
$(OUT)/run/final.safetensors: $(OUT)/run.begun
	train --resume -o $(@D) --preset multi30k --val-data $(OUT)/val $(TRAIN) $(OUT)/train

$(OUT)/test.de: $(OUT)/run/final.safetensors $(TEST) $(call setting,SEARCH)
	sample $(SEARCH) $< <$(word 1,$(TEST)) >$@

$(OUT)/bleu.tsv: $(OUT)/test.de
	ckpt-eval --task bleu --ref $(word 2,$(TEST)) $< | tee $@

$(OUT)/bleu-lowercased.tsv: $(OUT)/test.de
	ckpt-eval --task bleu --lowercase --ref $(word 2,$(TEST)) $< | tee $@
