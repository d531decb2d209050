"""GPT-2's published figures from ckpt-eval in fp32, and its speed beside transformers'.

The two sides take turns, and medians are shown. ckpt-eval's times are of whole processes;
transformers' leave out starting Python and loading the model.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from harness import Harness, Record
from tokenizer import processor

CONTEXT = 1024
Figures = dict[str, float]

# lm-evaluation-harness's figures for GPT-2 124M, and how far ours may lie from each.
PUBLISHED = {
    "lambada": {"accuracy": (0.3256, 0.002), "perplexity": (40.06, 0.2)},
    "hellaswag": {"accuracy_norm": (0.3114, 0.005)},
}


class Bench:
    """Works in the current folder. A limit counts examples, or hundreds of WikiText's tokens."""

    def __init__(self, data: Path, threads: int) -> None:
        self.threads = threads
        torch.set_num_threads(threads)
        fetched = subprocess.check_output(["ckpt-fetch", "openai-community/gpt2"], text=True)
        self.folder = Path(fetched.removesuffix("\n"))
        subprocess.check_output(["ckpt-convert", "-q", self.folder, "gpt2.safetensors"])
        converter = Path(__file__).parents[2] / "examples/gpt2/hellaswag-jsonl"
        self.inputs = {
            "lambada": gzip.decompress((data / "eval/lambada_test.jsonl.gz").read_bytes()),
            "hellaswag": subprocess.check_output(
                [converter, data / "eval/hellaswag_val_full.txt.gz"]
            ),
            "wikitext": gzip.decompress((data / "wikitext-2-raw/wiki.test.raw.gz").read_bytes()),
        }

    def ours(self, name: str, limit: int | None, precision: str) -> Figures:
        task = {"lambada": "lambada", "hellaswag": "choice", "wikitext": "loss"}[name]
        command = ["ckpt-eval", "gpt2.safetensors", "-q", "--json", "--task", task]
        command += ["--device", "cpu", "--precision", precision, "--threads", str(self.threads)]
        if limit:
            command += ["--limit", str(100 * limit if name == "wikitext" else limit)]
        return dict(json.loads(subprocess.check_output(command, input=self.inputs[name])))

    def theirs(self, name: str, limit: int | None, harness: Harness) -> Figures:
        if name == "wikitext":
            text = self.inputs[name].decode()[: limit and 1000 * limit]
            ids = harness.encode(text)[: limit and 100 * limit + 1]
            return harness.perplexity(ids, CONTEXT, CONTEXT)
        records: list[Record] = list(map(json.loads, self.inputs[name].splitlines()[:limit]))
        return harness.lambada(records) if name == "lambada" else harness.choice(records)


def measure_figures(bench: Bench, limit: int | None) -> bool:
    """Whether all are as published. A part of a set has no published figure to be held to."""
    wikitext = bench.theirs("wikitext", limit, Harness(bench.folder, torch.float32))["perplexity"]
    marks = PUBLISHED | {"wikitext": {"perplexity": (wikitext, 1e-4 * wikitext)}}
    all_agree = True
    for name, figures in marks.items():
        ours = bench.ours(name, limit, "fp32")
        for key, (mark, tolerance) in figures.items():
            agrees = abs(ours[key] - mark) <= tolerance or bool(limit and name in PUBLISHED)
            source = "published for the whole set" if name in PUBLISHED else "transformers"
            verdict = "" if agrees else ": TOO FAR APART"
            print(f"{name} {key}, fp32: {ours[key]:.4f}; {source} {mark:.4f}{verdict}", flush=True)
            all_agree &= agrees
    return all_agree


def seconds_of(job: Callable[[], Figures]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def race(bench: Bench, precision: str, limit: int, rounds: int) -> None:
    harness = Harness(bench.folder, torch.bfloat16 if precision == "bf16" else torch.float32)
    harness.lambada([{"text": "warm up"}])
    for name in bench.inputs:
        ours = partial(bench.ours, name, limit, precision)
        theirs = partial(bench.theirs, name, limit, harness)
        times = [(seconds_of(ours), seconds_of(theirs)) for _ in range(rounds)]
        our_time, their_time = (statistics.median(side) for side in zip(*times, strict=True))
        size = f"{100 * limit} tokens" if name == "wikitext" else f"{limit} examples"
        print(
            f"{name}, {size}, {precision}: ckpt-eval {our_time:.2f} s, transformers "
            f"{their_time:.2f} s: {their_time / our_time:.2f}x",
            flush=True,
        )


def measure_speed(bench: Bench, limit: int, rounds: int) -> None:
    """Without bf16 instructions PyTorch takes many seconds an example, and fp32 is its best."""
    race(bench, "fp32", limit, rounds)
    if "bf16" in Path("/proc/cpuinfo").read_text():
        race(bench, "bf16", limit, rounds)
    else:
        print("this processor has no bf16 instructions, so bf16 gets one round of one example")
        race(bench, "bf16", 1, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--scratch", type=os.path.abspath, help="where to keep 500 MB meanwhile")
    parser.add_argument("--only", choices=["figures", "speed"])
    parser.add_argument(
        "--limit",
        type=int,
        help="examples, or hundreds of tokens; by default all for the figures, and 30 for speed",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    print(f"processor: {processor()}; threads {options.threads}; medians of {options.rounds}")
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        os.chdir(folder)
        bench = Bench(options.data, options.threads)
        if options.only != "figures":
            measure_speed(bench, options.limit or 30, options.rounds)
        if options.only != "speed" and not measure_figures(bench, options.limit):
            sys.exit(1)


if __name__ == "__main__":
    main()
