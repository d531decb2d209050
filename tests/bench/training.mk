# The training step beside PyTorch. PEER is a program that is given a shape's letter and prints
# PyTorch's best tokens a second for it; lmpipe-performance(7) has the shapes and the method.

SHAPES ?= A B C D
ROUNDS ?= 5

.PHONY: bench
bench: all peer-setup ## time training beside PyTorch (PEER=program, DATA=folder, SHAPES='A B')
	$(if $(PEER),,$(error name the peer with PEER=program; see lmpipe-performance(7)))
	@PATH='$(abspath $(BUILD))/bin':"$$PATH" PYTHON='$(PEER_INTERPRETER)' '$(PEER_INTERPRETER)' -B \
		tests/bench/training.py --peer '$(PEER)' --data '$(PEER_DATA)' --rounds $(ROUNDS) $(SHAPES)
