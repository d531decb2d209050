# The whole pipeline, from text to a sample. With no INPUT it learns this project's own prose and C.

DEMO := $(BUILD)/demo
DEMO_TEXT = $(if $(INPUT),-- $(call quoted,$(INPUT)),README.md man lib tools)
PROMPT ?= $(if $(INPUT),The,static tn_status)

.PHONY: demo recipes
recipes: all ## with deps: prepare for the recipes in examples/

demo: $(PROGRAMS) ## train for about a minute on our own sources (or INPUT=file), and print a sample
	@mkdir -p $(DEMO)
	$(BUILD)/bin/tok $(DEMO_TEXT) | $(BUILD)/bin/shard $(if $(INPUT),,--by-hash) -o $(DEMO)/shards
	$(BUILD)/bin/train --force -o $(DEMO)/run $(TRAIN_FLAGS) $(DEMO)/shards
	$(BUILD)/bin/sample $(DEMO)/run/best.safetensors --echo -n 600 --ignore-eot -p $(call quoted,$(PROMPT))
