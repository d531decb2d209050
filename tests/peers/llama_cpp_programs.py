"""llama.cpp's programs: from the folder that LLAMA_CPP names, or else from conda-forge."""

import functools
import json
import os
import shutil
from pathlib import Path

from peer import Skip, run

LLAMA_CPP = os.environ.get("LLAMA_CPP") and Path(os.environ["LLAMA_CPP"]).resolve()
LLAMA_CPP_PACKAGE = "llama.cpp=9222=cpu*"


@functools.cache
def llama_cpp_folder():
    if LLAMA_CPP:
        return LLAMA_CPP / "bin" if (LLAMA_CPP / "bin").is_dir() else LLAMA_CPP
    prefix = Path(os.environ["BUILD"]) / "peers/llama.cpp"
    if not (prefix / "installed").exists():
        if not shutil.which("micromamba"):
            raise Skip("LLAMA_CPP names no folder of llama.cpp, and micromamba is not installed")
        run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", LLAMA_CPP_PACKAGE)
        (prefix / "installed").touch()
    return prefix / "bin"


def llama_cpp_ids(path, text, *options):
    Path("text").write_bytes(text)
    program = llama_cpp_folder() / "llama-tokenize"
    return json.loads(run(program, "-m", path, "-f", "text", "--ids", "--no-escape", *options))
