"""sample's speed beside llama.cpp's, and beside another build's.

A row is MODEL/TYPE/JOB or MODEL/TYPE/JOB/PRECISION, such as 360M/q8_0/prompt/int8. The models are
gpt2 (124M) and 360M (SmolLM2, Instruct), and the jobs are

  decode   128 tokens from the start
  prompt   a prompt of 512, and 64 tokens after it
  long     a prompt of 4,096, and 64 tokens after it
  streams  32 records of 12 words, and 32 tokens for each; llama.cpp's begin with an empty cache
  start    a whole process that writes one token, and its memory
  system   ours alone: whole processes that answer ten records, and one, under a prompt of 700

A baseline is timed in 360M/q8_0/prompt/int8, and with q8_0 weights in 360M/q4_0/decode.

The sides take turns, and a ratio is taken within a round; above 1, ours is the faster. In the first
round llama.cpp runs in all its modes: with flash attention or without, f16 or bf16 at 16 bits, and
one cache or one for each stream. For each figure it then keeps its best, which is named in a line
that begins with #. It is timed after a warm-up and chooses no tokens. sample's rates are those of
--stats in a new process, so they include mapping the weights and choosing each token.
"""

import argparse
import gzip
import hashlib
import itertools
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tokenizer import processor
from tokenizers import Tokenizer
from training import print_summary

Figures = dict[str, float]


class Model(NamedTuple):
    repository: str
    cache_row_bytes: int  # layers, keys and values, their width, f16


class Job(NamedTuple):
    streams: int
    prompt: int
    decode: int


class Mode(NamedTuple):
    """Of llama.cpp."""

    dtype: str
    flash: bool
    unified: bool

    def __str__(self) -> str:
        return self.dtype + self.flash * ", flash attention" + self.unified * ", unified cache"


MODELS = {
    "gpt2": Model("openai-community/gpt2", 12 * 2 * 768 * 2),
    "360M": Model("HuggingFaceTB/SmolLM2-360M-Instruct", 32 * 2 * 320 * 2),
}
JOBS = {
    "decode": Job(1, 0, 128),
    "prompt": Job(1, 512, 64),
    "long": Job(1, 4096, 64),
    "streams": Job(32, 0, 32),
    "start": Job(1, 0, 1),
    "system": Job(10, 700, 32),
}
USUAL_ROWS = [
    *(f"gpt2/{dtype}/{job}" for dtype in ["bf16", "q8_0"] for job in ["decode", "prompt", "start"]),
    *(f"360M/{dtype}/decode" for dtype in ["bf16", "q8_0", "q4_0"]),
    *(f"360M/{dtype}/prompt/int8" for dtype in ["q8_0", "q4_0"]),
    *(f"360M/{dtype}/streams" for dtype in ["q8_0", "q4_0"]),
    "360M/q8_0/long",
    "360M/q8_0/system",
]
RECORD_WORDS = 12


@dataclass(frozen=True)
class Row:
    model: str
    dtype: str
    job: str
    precision: str = "auto"


# The rows that a baseline is timed in, and its nearest: release 0.1 has no int8 and no q4_0.
BASELINE_ROWS = {
    Row("360M", "q8_0", "prompt", "int8"): Row("360M", "q8_0", "prompt"),
    Row("360M", "q4_0", "decode"): Row("360M", "q8_0", "decode"),
}


def parse_row(name: str) -> Row:
    parts = name.split("/")
    if len(parts) not in (3, 4) or parts[0] not in MODELS or parts[2] not in JOBS:
        sys.exit(f"{name} is not a row; see --help")
    return Row(*parts)


def bring_into_cache(path: Path) -> None:
    with open(path, "rb") as file:
        while file.read(1 << 20):
            pass


def measured(command: list[object], stdin: str = "") -> Figures:
    """Its lines of a name and a value on standard error, with its time and its memory."""
    timed = ["time", "-f", "kilobytes\t%M", *map(str, command)]
    started = time.perf_counter()
    done = subprocess.run(timed, input=stdin, capture_output=True, text=True, errors="replace")
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stderr)
    lines = (line.split("\t") for line in done.stderr.splitlines())
    return {name: float(value) for name, value in lines} | {"seconds": seconds}


def figures_of(job: str, raw: Figures) -> Figures:
    """Those that the sides are compared on. More is better, but for milliseconds and memory."""
    if job == "start":
        return {"ms": 1e3 * raw["seconds"], "mb": raw["kilobytes"] * 1024 / 1e6}
    prefill = {"prefill": raw["prompt_tokens_per_second"]} if JOBS[job].prompt else {}
    return prefill | {"decode": raw["tokens_per_second"]}


def advantage(figure: str, one: float, other: float) -> float:
    return other / one if figure.endswith(("ms", "mb")) else one / other


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.cache = Path(options.cache)
        self.baseline_rows = BASELINE_ROWS if options.baseline else {}
        self.baseline_programs = f"{options.baseline}/bin/"
        self.cache.mkdir(parents=True, exist_ok=True)
        corpus = options.data / "wikitext-2-raw/wiki.test.raw.gz"
        self.text = gzip.decompress(corpus.read_bytes()).decode()

    def source(self, model: str) -> Path:
        repository = MODELS[model].repository
        if self.options.models and (self.options.models / Path(repository).name).exists():
            return Path(self.options.models, Path(repository).name)
        return Path(subprocess.check_output(["ckpt-fetch", repository], text=True)[:-1])

    def converted(self, model: str, dtype: str, suffix: str, programs: str = "") -> Path:
        """Another build's `programs` make a file of their own, since they may not read ours."""
        maker = "-" + hashlib.sha256(programs.encode()).hexdigest()[:8] if programs else ""
        path = self.cache / f"{model}-{dtype}{maker}.{suffix}"
        if not path.exists():
            convert = [programs + "ckpt-convert", "-q", "--dtype", dtype]
            subprocess.check_output([*convert, self.source(model), path])
        bring_into_cache(path)
        return path

    def first_tokens(self, model: str, count: int) -> str:
        tokenizer = Tokenizer.from_file(str(self.source(model) / "tokenizer.json"))
        return str(tokenizer.decode(tokenizer.encode(self.text[: 20 * count]).ids[:count]))

    def records(self, count: int) -> str:
        paragraphs = [line.split() for line in self.text.splitlines() if len(line) > 500]
        return "".join(" ".join(words[:RECORD_WORDS]) + "\n" for words in paragraphs[-count:])

    def run_sample(self, row: Row, programs: str = "") -> Figures:
        job = JOBS[row.job]
        model = self.converted(row.model, row.dtype, "safetensors", programs)
        sample: list[object] = [programs + "sample", model, "-q", "--stats", "--device", "cpu"]
        sample += ["--threads", self.options.threads, "--precision", row.precision]
        tokens = job.decode + (job.streams > 1)  # a record's first token comes from its prefill
        sample += ["--ignore-eot", "--seed", 1, "-n", tokens]
        prompt = self.first_tokens(row.model, job.prompt) if job.prompt else "The"
        if row.job == "system":
            sample += ["--lines", "--chat", "--system", prompt]
            one, many = (measured(sample, self.records(n))["seconds"] for n in [1, job.streams])
            return {"one_ms": 1e3 * one, "all_ms": 1e3 * many}
        if job.streams > 1:
            raw = measured([*sample, "--lines"], self.records(job.streams))
        else:
            raw = measured([*sample, "-p", prompt])
        # An earlier build's tokenizer may split the text a little differently.
        is_prompt_right = not job.prompt or abs(raw["prompt_tokens"] / job.prompt - 1) < 0.02
        if raw["tokens"] != job.streams * tokens or not is_prompt_right:
            sys.exit(f"sample did other work than it was asked to: {raw}")
        return figures_of(row.job, raw)

    def llama_modes(self, row: Row) -> list[Mode]:
        if self.options.alone or row.job == "system":
            return []
        dtypes = ["f16", "bf16"] if row.dtype in ["f16", "bf16"] else [row.dtype]
        unified = [False, True] if JOBS[row.job].streams > 1 else [False]
        return [Mode(*mode) for mode in itertools.product(dtypes, [False, True], unified)]

    def run_llama(self, row: Row, mode: Mode) -> Figures:
        model = self.converted(row.model, mode.dtype, "gguf")
        peer = ["llama_peer", model, self.options.threads, int(mode.flash)]
        work = [] if row.job == "start" else [int(mode.unified), *JOBS[row.job]]
        return figures_of(row.job, measured([*peer, *work]))

    def use_of_memory(self, row: Row, ours: Figures) -> Figures:
        """A token reads every weight, and on average half of the cache that they all fill."""
        weights = self.converted(row.model, row.dtype, "safetensors").stat().st_size
        cache = JOBS[row.job].decode * MODELS[row.model].cache_row_bytes
        bandwidth = float(subprocess.check_output(["bandwidth", str(self.options.threads)]))
        return {
            "bandwidth_gb": bandwidth / 1e9,
            "of_bandwidth": ours["decode"] * (weights + cache / 2) / bandwidth,
        }

    def one_round(self, row: Row, modes: list[Mode], best: dict[str, Mode]) -> Figures:
        """The first round fills in `best`, the mode for each figure."""
        llama = {mode: self.run_llama(row, mode) for mode in dict.fromkeys(best.values()) or modes}
        ours = self.run_sample(row)
        others = {}
        if theirs_row := self.baseline_rows.get(row):
            others["baseline"] = self.run_sample(theirs_row, self.baseline_programs)
        if llama:
            for name in ours.keys() - best.keys():
                best[name] = max(llama, key=lambda mode: advantage(name, llama[mode][name], 1))
            others["llama"] = {name: llama[best[name]][name] for name in ours}
        figures = {}
        for name, value in ours.items():
            figures[name] = value
            for side, theirs in others.items():
                figures[f"{name}_{side}"] = theirs[name]
                figures[f"{name}_{side}_ratio"] = advantage(name, value, theirs[name])
        return figures | (self.use_of_memory(row, ours) if row.job == "decode" else {})

    def prepare(self, row: Row) -> None:
        self.converted(row.model, row.dtype, "safetensors")
        for dtype in {mode.dtype for mode in self.llama_modes(row)}:
            self.converted(row.model, dtype, "gguf")
        if theirs := self.baseline_rows.get(row):
            self.converted(theirs.model, theirs.dtype, "safetensors", self.baseline_programs)

    def measure(self, name: str, row: Row) -> None:
        best: dict[str, Mode] = {}
        modes = self.llama_modes(row)
        print_summary(name, [self.one_round(row, modes, best) for _ in range(self.options.rounds)])
        for figure, mode in sorted(best.items()):
            print(f"# {name}: llama.cpp's {figure} is with {mode}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", default=USUAL_ROWS)
    add("--data", type=Path, required=True)
    add("--cache", required=True, help="keeps the converted models")
    add("--models", type=Path, help="a folder that has models by name; others are fetched")
    add("--baseline", type=os.path.abspath, help="another build's folder")
    add("--alone", action="store_true", help="leave llama.cpp out")
    add("--prepare", action="store_true", help="only convert the models")
    add("--rounds", type=int, default=5)
    add("--threads", type=int, default=2)
    options = parser.parse_args()

    bench = Bench(options)
    rows = {name: parse_row(name) for name in options.rows}
    for row in rows.values():
        bench.prepare(row)
    if options.prepare:
        return
    print(f"# {processor()}; {options.threads} threads; {options.rounds} rounds")
    print("row\tfigure\tmedian\tleast\tmost", flush=True)
    for name, row in rows.items():
        bench.measure(name, row)


if __name__ == "__main__":
    main()
