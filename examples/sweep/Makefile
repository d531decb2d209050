# A run for each learning rate, in one table and one chart. Each takes one thread, so: make -j 4
include ../recipe.mk

INPUT ?= $(call data,tinyshakespeare/input.txt.gz)
RATES ?= 0.001 0.003 0.01 0.03
TRAIN ?= --preset nanogpt-cpu --steps 300 --warmup 15
RUNS := $(RATES:%=lr-%)
FINISHED := $(RUNS:%=$(OUT)/%/final.safetensors) $(call setting,RATES)

all: $(OUT)/table.tsv $(OUT)/chart.png

$(OUT)/shards/manifest: $(INPUT) $(call setting,INPUT)
	tok $(INPUT) | shard -o $(@D)

$(RUNS:%=$(OUT)/%.checked): $(OUT)/shards/manifest $(call setting,TRAIN)
$(RUNS:%=$(OUT)/%/final.safetensors): $(OUT)/lr-%/final.safetensors: $(OUT)/lr-%.begun
	train -q --resume -o $(@D) --threads 1 $(TRAIN) --lr $* $(OUT)/shards

$(OUT)/table.tsv: $(FINISHED)
	cd $(OUT) && train-plot --table $(RUNS) | tee $(@F)

$(OUT)/chart.png: $(FINISHED)
	cd $(OUT) && train-plot --charts loss -o $(@F) $(RUNS)
