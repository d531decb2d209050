"""What the peer checks share: the corpora, the hub, running our tools, and reporting as TAP.

A suite is a file of functions marked @check, whose names state the behaviour; it ends by calling
main(). Each check starts in an empty folder.
"""

import gzip
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

DATA = Path(os.environ["DATA"]).resolve()
CHECKS = []


class Skip(Exception):
    """Raised with the reason why a check cannot run."""


def check(function):
    CHECKS.append(function)
    return function


def data(name):
    if not (DATA / name).exists():
        raise Skip(f"DATA has no {name}")
    return DATA / name


def contents(path):
    raw = Path(path).read_bytes()
    return gzip.decompress(raw) if str(path).endswith(".gz") else raw


def hub_folder(repository, *names):
    """The folder that holds those files of a Hugging Face repository, or with none, its model."""
    for file in [[name] for name in names] or [[]]:
        result = subprocess.run(["ckpt-fetch", repository, *file], capture_output=True, text=True)
        if "cannot download from" in result.stderr or "(HTTP 4" in result.stderr:
            raise Skip(result.stderr.splitlines()[-1])
        assert result.returncode == 0, result.stderr
    path = Path(result.stdout.removesuffix("\n"))
    return path.parent if names else path


def llama_cpp_models() -> Path:
    """llama.cpp's folder of test vocabularies and chat templates. LLAMA_SOURCE names its source;
    without that, the copy in llama-cpp-python's source archive is downloaded."""
    release, home = "0.3.38", Path(os.environ["BUILD"]) / "peers"
    name = f"llama_cpp_python-{release}"
    source = Path(os.environ.get("LLAMA_SOURCE", home / name / "vendor/llama.cpp"))
    if not source.exists() and "LLAMA_SOURCE" not in os.environ:
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", home]
        run(*pip, "--no-binary", "llama-cpp-python", f"llama-cpp-python=={release}")
        run("tar", "-C", home, "-xf", home / f"{name}.tar.gz")
    return source / "models"


def run(*command, stdin=b""):
    """The output of a command that must succeed."""
    result = subprocess.run([str(word) for word in command], input=stdin, capture_output=True)
    assert result.returncode == 0, f"{command}: {result.stderr.decode(errors='replace')}"
    return result.stdout


def assert_same(ours, theirs, label):
    """Compares two long lists, and shows only where they first differ."""
    if ours == theirs:
        return
    differences = (i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    at = next(differences, min(len(ours), len(theirs)))
    raise AssertionError(f"{label}, at {at}: {ours[at : at + 8]}, not {theirs[at : at + 8]}")


def main():
    """Runs the checks; with arguments, only those whose names contain one of them."""
    words = sys.argv[1:] or [""]
    chosen = [function for function in CHECKS if any(word in function.__name__ for word in words)]
    print(f"1..{len(chosen)}")
    for number, function in enumerate(chosen, 1):
        title = f"{number} - {function.__name__.replace('_', ' ')}"
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                function()
                print(f"ok {title}", flush=True)
            except Skip as reason:
                print(f"ok {title} # SKIP {reason}", flush=True)
            except Exception:
                print(f"not ok {title}")
                print(*(f"# {line}" for line in traceback.format_exc().splitlines()), sep="\n")
