"""The checks of models_check.py. They import the PyTorch reference and the benchmarks' peer."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
sys.path += [str(ROOT / "examples/pytorch"), str(ROOT / "tests/bench")]
os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
