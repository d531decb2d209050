#!/usr/bin/env -S ${PEER_PYTHON}
"""Models against PyTorch, transformers and llama.cpp. They are one suite, to import those once."""

from models import exported, imported, pickled, published, reference, translation  # noqa: F401
from peer import main

main()
