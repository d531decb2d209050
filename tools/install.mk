# Installation. The tools find the library in ../lib, so the whole prefix can be moved.

ROOT = $(call quoted,$(DESTDIR)$(PREFIX))
PLUGINS = $(strip $(CUDA_PLUGIN) $(MPI_PLUGIN) $(NCCL_PLUGIN))
HEADERS := $(wildcard lib/include/tensor/*.h)
PAGES := $(wildcard man/*.[1-8])
page_path = share/man/man$(subst .,,$(suffix $(1)))/$(notdir $(1))
# A section 3 page has a link for each other name that it describes.
names_in = $(filter-out $(basename $(notdir $(1))),$(shell sed -n 's/^\.Nm \(tn_[a-z_]*\).*/\1/p' $(1)))
PAGE_LINKS = $(foreach page,$(filter %.3,$(PAGES)),$(addprefix $(notdir $(page)):,$(call names_in,$(page))))
COMPLETIONS := share/bash-completion/completions
COMPLETED = $(patsubst eval,ckpt-eval,$(TOOLS))

INSTALLED = $(addprefix bin/,$(TOOLS) ckpt-eval) lib/$(notdir $(LIBRARY)) lib/libtensor.so \
	$(addprefix lib/lmpipe/,cuda.so mpi.so nccl.so) lib/pkgconfig/libtensor.pc $(HEADERS:lib/%=%) \
	$(addprefix $(COMPLETIONS)/,lmpipe $(COMPLETED)) \
	$(foreach link,$(PAGE_LINKS),share/man/man3/$(lastword $(subst :, ,$(link))).3) \
	$(foreach page,$(PAGES) eval.1,$(call page_path,$(page)))

.PHONY: install uninstall dist
install: all ## install the tools, library, headers and manual under PREFIX (and DESTDIR)
	install -D -m 755 -t $(ROOT)/bin $(PROGRAMS)
	ln -sf eval $(ROOT)/bin/ckpt-eval
	install -D -m 755 -t $(ROOT)/lib $(LIBRARY)
	ln -sf $(notdir $(LIBRARY)) $(ROOT)/lib/libtensor.so
	$(if $(PLUGINS),install -D -m 755 -t $(ROOT)/lib/lmpipe $(PLUGINS))
	install -D -m 644 -t $(ROOT)/include/tensor $(HEADERS)
	install -d $(ROOT)/lib/pkgconfig
	sed 's/@VERSION@/$(VERSION)/' lib/libtensor.pc.in >$(ROOT)/lib/pkgconfig/libtensor.pc
	chmod 644 $(ROOT)/lib/pkgconfig/libtensor.pc
	for page in $(PAGES); do \
		install -D -m 644 -t $(ROOT)/share/man/man"$${page##*.}" "$$page" || exit; done
	ln -sf ckpt-eval.1 $(ROOT)/share/man/man1/eval.1
	for link in $(PAGE_LINKS); do \
		ln -sf "$${link%:*}" $(ROOT)/share/man/man3/"$${link#*:}".3 || exit; done
	install -D -m 644 tools/completion.bash $(ROOT)/$(COMPLETIONS)/lmpipe
	for tool in $(COMPLETED); do ln -sf lmpipe $(ROOT)/$(COMPLETIONS)/$$tool || exit; done

uninstall: ## remove what install put there
	for file in $(INSTALLED); do rm -f $(ROOT)/"$$file" || exit; done
	rmdir $(ROOT)/include/tensor $(ROOT)/lib/lmpipe 2>/dev/null || true

dist: ## pack the last commit as build/lmpipe-VERSION.tar.gz
	@mkdir -p $(BUILD)
	git archive --prefix=lmpipe-$(VERSION)/ -o $(BUILD)/lmpipe-$(VERSION).tar.gz HEAD
