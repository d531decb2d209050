# libtensor.

SOVERSION := 0
LIBRARY := $(BUILD)/lib/libtensor.so.$(SOVERSION)
LIB_LDLIBS := -lpcre2-8 -lutf8proc -ljson-c -lutf8proc -lz -ldl -lm
LIB_OBJECTS := $(call objects_of,$(wildcard lib/*/*.c lib/generate/*/*.c))

-include lib/cpu/cpu.mk

all: $(LIBRARY) $(BUILD)/lib/libtensor.so

$(LIBRARY): $(LIB_OBJECTS) lib/libtensor.map
	@mkdir -p $(@D)
	$(call step,LD) $(CC) -shared $(ALL_LDFLAGS) -Wl,-soname,$(@F) \
		-Wl,--version-script=lib/libtensor.map -Wl,-Bsymbolic-functions -o $@ $(LIB_OBJECTS) $(LIB_LDLIBS)

$(BUILD)/lib/libtensor.so: $(LIBRARY)
	$(call step,LN) ln -sf $(<F) $@

# Unit tests link this, to reach what the shared library hides.
LIB_ARCHIVE := $(BUILD)/obj/libtensor.a
$(LIB_ARCHIVE): $(LIB_OBJECTS)
	@rm -f $@
	$(call step,AR) $(AR) qcs $@ $^
