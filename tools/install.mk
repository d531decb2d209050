# Installation. The tools find the library in ../lib, so the whole prefix can be moved.

ROOT = $(call quoted,$(DESTDIR)$(PREFIX))
HEADERS := $(wildcard lib/include/tensor/*.h)
PAGES := $(wildcard man/*.[1-8])
page_path = share/man/man$(subst .,,$(suffix $(1)))/$(notdir $(1))

INSTALLED = $(addprefix bin/,$(TOOLS) ckpt-eval) lib/$(notdir $(LIBRARY)) lib/libtensor.so \
	lib/lmpipe/cuda.so lib/pkgconfig/libtensor.pc $(HEADERS:lib/%=%) \
	$(foreach page,$(PAGES) eval.1,$(call page_path,$(page)))

.PHONY: install uninstall
install: all ## install the tools, library, headers and manual under PREFIX (and DESTDIR)
	install -D -m 755 -t $(ROOT)/bin $(PROGRAMS)
	ln -sf eval $(ROOT)/bin/ckpt-eval
	install -D -m 755 -t $(ROOT)/lib $(LIBRARY)
	ln -sf $(notdir $(LIBRARY)) $(ROOT)/lib/libtensor.so
	$(if $(CUDA_PLUGIN),install -D -m 755 -t $(ROOT)/lib/lmpipe $(CUDA_PLUGIN))
	install -D -m 644 -t $(ROOT)/include/tensor $(HEADERS)
	install -d $(ROOT)/lib/pkgconfig
	sed 's/@VERSION@/$(VERSION)/' lib/libtensor.pc.in >$(ROOT)/lib/pkgconfig/libtensor.pc
	chmod 644 $(ROOT)/lib/pkgconfig/libtensor.pc
	for page in $(PAGES); do \
		install -D -m 644 -t $(ROOT)/share/man/man"$${page##*.}" "$$page" || exit; done
	ln -sf ckpt-eval.1 $(ROOT)/share/man/man1/eval.1

uninstall: ## remove what install put there
	for file in $(INSTALLED); do rm -f $(ROOT)/"$$file" || exit; done
	rmdir $(ROOT)/include/tensor $(ROOT)/lib/lmpipe 2>/dev/null || true
