# An ablation: each activation with and without QK-norm, in one table and one chart. The MLP's size
# follows the activation, so the runs have about as many parameters. Each takes one thread: make -j 4
include ../recipe.mk

INPUT ?= $(call data,tinyshakespeare/input.txt.gz)
ACTIVATIONS ?= swiglu relu2 gelu-tanh
TRAIN ?= --layers 3 --width 96 --context 64 --batch 16 --steps 600 --eval-every 50 --eval-tokens 32768
RUNS := $(foreach activation,$(ACTIVATIONS),$(activation) $(activation)+qk-norm)
FINISHED := $(RUNS:%=$(OUT)/%/final.safetensors) $(call setting,ACTIVATIONS)

all: $(OUT)/table.tsv $(OUT)/chart.png

$(OUT)/shards/manifest: $(INPUT) $(call setting,INPUT)
	tok $(INPUT) | shard -o $(@D)

# A run's name spells its flags: relu2+qk-norm is --activation relu2 --qk-norm.
$(RUNS:%=$(OUT)/%.checked): $(OUT)/shards/manifest $(call setting,TRAIN)
$(RUNS:%=$(OUT)/%/final.safetensors): $(OUT)/%/final.safetensors: $(OUT)/%.begun
	train -q --resume -o $(@D) --threads 1 $(TRAIN) --no-qk-norm --activation $(subst +, --,$*) $(OUT)/shards

$(OUT)/table.tsv: $(FINISHED)
	cd $(OUT) && train-plot --table $(RUNS) | tee $(@F)

$(OUT)/chart.png: $(FINISHED)
	cd $(OUT) && train-plot --charts loss -o $(@F) $(RUNS)
