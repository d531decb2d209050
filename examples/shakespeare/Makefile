# Tiny Shakespeare, as bytes: a model, its score, a chart and a speech.
include ../recipe.mk

INPUT ?= $(call data,tinyshakespeare/input.txt.gz)
TRAIN ?= --preset nanogpt-cpu
PROMPT ?= ROMEO:

all: $(OUT)/score.tsv $(OUT)/chart.png $(OUT)/sample.txt

$(OUT)/shards/manifest: $(INPUT) $(call setting,INPUT)
	tok $(INPUT) | shard -o $(@D)

$(OUT)/run.checked: $(OUT)/shards/manifest $(call setting,TRAIN)
$(OUT)/run/final.safetensors: $(OUT)/run.begun
	train --resume -o $(@D) $(TRAIN) $(OUT)/shards

$(OUT)/score.tsv: $(OUT)/run/final.safetensors
	ckpt-eval $(<D)/best.safetensors $(OUT)/shards | tee $@

$(OUT)/chart.png: $(OUT)/run/final.safetensors
	train-plot -o $@ $(<D)

$(OUT)/sample.txt: $(OUT)/run/final.safetensors $(call setting,PROMPT)
	sample $(<D)/best.safetensors --echo --seed 1 -p $(call quoted,$(PROMPT)) | tee $@
