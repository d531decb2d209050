#!/usr/bin/env -S ${PEER_PYTHON}
"""Models against PyTorch, transformers and llama.cpp. They are one suite, to import those once."""

from models import (  # noqa: F401
    dpo,
    exported,
    families,
    imported,
    lora,
    pickled,
    published,
    quantized,
    reference,
    translation,
)
from peer import main

main()
