# The tools: each folder but common/ is one program.

TOOLS := $(filter-out common,$(notdir $(patsubst %/,%,$(wildcard tools/*/))))
PROGRAMS := $(addprefix $(BUILD)/bin/,$(TOOLS))
COMMON_ARCHIVE := $(BUILD)/obj/tools/common.a
LDLIBS_chat := -ledit
LDLIBS_ckpt-fetch := -ljson-c -lmd

all: $(PROGRAMS) $(COMMON_ARCHIVE)

$(BUILD)/obj/tools/%.o: ALL_CPPFLAGS += -Itools

$(COMMON_ARCHIVE): $(call objects_of,$(wildcard tools/common/*.c))
	@rm -f $@
	$(call step,AR) $(AR) qcs $@ $^

# A program finds the library in ../lib, here and wherever it is installed.
define program_rule
$(BUILD)/bin/$(1): $(call objects_of,$(wildcard tools/$(1)/*.c)) $(COMMON_ARCHIVE) | $(LIBRARY)
	@mkdir -p $$(@D)
	$$(call step,LD) $$(CC) $$(ALL_LDFLAGS) -Wl,-rpath,'$$$$ORIGIN/../lib' -o $$@ $$^ \
		$(LIBRARY) $(LDLIBS_$(1)) $$(LDLIBS) -lm
endef
$(foreach tool,$(TOOLS),$(eval $(call program_rule,$(tool))))

# A shell's own `eval` wins over PATH, so that program has a second name.
ifneq ($(filter eval,$(TOOLS)),)
all: $(BUILD)/bin/ckpt-eval
endif
$(BUILD)/bin/ckpt-eval: $(BUILD)/bin/eval
	$(call step,LN) ln -sf eval $@
