# Several processes beside one. It needs Python, but no peer and no corpus.

PROCESSES ?= 2

.PHONY: bench-ranks
bench-ranks: all ## time one-thread processes beside one (PROCESSES=2, ROUNDS=5, SHAPE=C or A)
	$(if $(MPI_PLUGIN),,$(error this needs Open MPI; try: make deps bench-ranks))
	@PATH='$(abspath $(BUILD))/bin':"$$PATH" python3 -B tests/bench/ranks.py --text man \
		--processes '$(PROCESSES)' --rounds '$(ROUNDS)' '$(or $(SHAPE),C)'
