# Quadtrix's two runs on TinyStories, with GPT-2's vocabulary.
#
#   make                   the CPU run, of 6.68M parameters
#   make SIZE=gpu          the GPU run, of 10.84M; its shape is our reconstruction
#   make beside-pytorch    also the same run in ../pytorch, with both in one chart
#
# The stories are the data set's validation file, or DATA's tinystories/tinystories.txt.gz.
include ../recipe.mk

SIZE ?= cpu
STORIES ?= $(or $(wildcard $(DATA)/tinystories/tinystories.txt.gz),$(call data,tinystories/valid.txt.gz))
TRAIN ?=
PYTHON ?= python3
VOCABULARY := $(call data,gpt2/encoder.json.gz gpt2/vocab.bpe.gz)
RUN := $(OUT)/$(SIZE)

.PHONY: beside-pytorch
all: $(RUN)-score.tsv $(RUN)-story.txt
beside-pytorch: $(RUN)-score.tsv $(RUN)-pytorch-score.tsv $(RUN)-both.png

$(OUT)/shards/manifest: $(STORIES) $(VOCABULARY) $(call setting,STORIES)
	tok -v $(dir $(word 2,$^)) --separator '<|endoftext|>' $(STORIES) | shard -o $(@D)

$(RUN).checked: $(OUT)/shards/manifest $(call setting,TRAIN)
$(RUN)/final.safetensors: $(RUN).begun
	train --resume -o $(@D) --preset quadtrix-$(SIZE) $(TRAIN) $(OUT)/shards

# The reference cannot resume, so it starts again.
$(RUN)-pytorch/final.safetensors: $(RUN)/final.safetensors
	$(PYTHON) ../pytorch/train.py --force -o $(@D) -c $(RUN)/config \
		--device $(if $(filter gpu,$(SIZE)),cuda,cpu)

$(OUT)/%-score.tsv: $(OUT)/%/final.safetensors
	ckpt-eval $< $(OUT)/shards | tee $@

$(RUN)-story.txt: $(RUN)/final.safetensors
	sample $< --echo --seed 1 -p 'Once upon a time' | tee $@

$(RUN)-both.png: $(RUN)/final.safetensors $(RUN)-pytorch/final.safetensors
	train-plot -o $@ $(^D)
