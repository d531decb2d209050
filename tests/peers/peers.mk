# Checks against other programs. Each tests/peers/NAME_check.py is a suite, written with peer.py;
# what it imports goes in requirements.txt.
#
# DATA names a folder of corpora, laid out as in examples/data.list; without it they are downloaded.
# PEER_PYTHON names an interpreter that has the requirements; without it one is set up.
# Benchmarks get both by depending on `peer-setup` and starting their commands with $(WITH_PEERS).

PEER_HOME := $(BUILD)/peers
PEER_DATA = $(or $(DATA),$(PEER_HOME)/data)
PEER_INTERPRETER = $(or $(PEER_PYTHON),$(abspath $(PEER_HOME))/venv/bin/python)
WITH_PEERS = BUILD='$(abspath $(BUILD))' DATA='$(PEER_DATA)' PEER_PYTHON='$(PEER_INTERPRETER)' \
	PYTHONPYCACHEPREFIX='$(abspath $(PEER_HOME))/bytecode'

.PHONY: peer-setup check-peers
peer-setup: $(if $(PEER_PYTHON),,$(PEER_HOME)/venv/installed)
	@$(if $(DATA),test -d '$(DATA)' || ! echo 'DATA is not a folder' >&2,examples/fetch-data $(PEER_DATA))

# uv unpacks PyTorch's 6 GB in a fraction of pip's time.
$(PEER_HOME)/venv/installed: tests/peers/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install -q uv==0.13.15
	$(@D)/bin/uv pip install -q --python $(@D)/bin/python -r $<
	touch $@

check-peers: all peer-setup ## compare with other programs (DATA=folder; needs Python)
	@$(WITH_PEERS) ONLY='$(ONLY)' tests/run $(wildcard tests/peers/*_check.py tests/peers/*.bats)

check-peers test-programs: $(BUILD)/tests/render $(BUILD)/tests/spell
$(BUILD)/tests/render $(BUILD)/tests/spell: $(BUILD)/tests/%: $(BUILD)/obj/tests/peers/%.o $(LIB_ARCHIVE)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIB_LDLIBS)
