"""sample's speed beside llama.cpp's, and what q8_0 adds to a model's perplexity.

  stream      one text from GPT-2 124M, in each type
  batch       32 records at once from SmolLM2-360M at q8_0, and ten under one long system prompt
  perplexity  of GPT-2 124M

The two sides take turns, and medians are shown. For each figure llama.cpp is given the best of its
modes: with flash attention or without, and at 16 bits f16 or bf16. It is timed after a warm-up and
chooses no tokens. sample's rates are those of --stats in a new process, so they include mapping the
weights and choosing each token. The first token's time is that of a whole process, as
are the times under a system prompt.
"""

import argparse
import gzip
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tokenizer import processor
from tokenizers import Tokenizer

DECODE, PROMPT, LATER = 128, 512, 64  # tokens
RATES = {
    "decode": f"{DECODE} tokens from the start",
    "prompt": f"a prompt of {PROMPT}",
    "later": f"{LATER} tokens after it",
}
# For each of our types, those of llama.cpp that it is held against.
RIVALS = {"f16": ["f16", "bf16"], "bf16": ["f16", "bf16"], "q8_0": ["q8_0"]}
CACHE_ROW_BYTES = 12 * 2 * 768 * 2  # layers, keys and values, width, f16
STREAMS, STREAM_DECODE = 32, 32
SYSTEM, RECORDS, ANSWERS = 700, 10, [8, 32]  # the answers are a label's tokens, and a sentence's
MOST_RISE = 0.01
MODELS = {
    "stream": "openai-community/gpt2",
    "batch": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "perplexity": "openai-community/gpt2",
}

Figures = dict[str, float]


def convert(source: Path, dtype: str, suffix: str) -> None:
    subprocess.check_output(["ckpt-convert", "-q", "--dtype", dtype, source, f"{dtype}.{suffix}"])


def bring_into_cache(path: str) -> None:
    with open(path, "rb") as file:
        while file.read(1 << 20):
            pass


def measured(command: list[str]) -> tuple[str, Figures]:
    """What it prints, and its lines of a name and a value on standard error, with its memory."""
    timed = ["time", "-f", "kilobytes\t%M", *command]
    done = subprocess.run(timed, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(done.stderr)
    lines = (line.split("\t") for line in done.stderr.splitlines())
    return done.stdout, {name: float(value) for name, value in lines}


def seconds_of(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.check_output(command)
    return time.perf_counter() - started


def ours(dtype: str, threads: int, prompt: str) -> Figures:
    bring_into_cache(f"{dtype}.safetensors")
    sample = ["sample", f"{dtype}.safetensors", "-q", "--device", "cpu", "--threads", str(threads)]
    sample += ["--ignore-eot", "--seed", "1"]
    first = seconds_of([*sample, "-p", "The", "-n", "1"])
    _, short = measured([*sample, "--stats", "-p", "The", "-n", str(DECODE)])
    _, long = measured([*sample, "--stats", "-p", prompt, "-n", str(LATER)])
    if (short["tokens"], long["prompt_tokens"], long["tokens"]) != (DECODE, PROMPT, LATER):
        sys.exit(f"sample did other work than llama.cpp: {short} {long}")
    return {
        "decode": short["tokens_per_second"],
        "prompt": long["prompt_tokens_per_second"],
        "later": long["tokens_per_second"],
        "first": first,
        "resident": 1024 * long["kilobytes"],
    }


def theirs(dtype: str, threads: int, flash: bool) -> Figures:
    bring_into_cache(f"{dtype}.gguf")
    peer = ["llama_peer", f"{dtype}.gguf", str(threads), str(int(flash))]
    first = seconds_of(peer)
    rates, usage = measured([*peer, str(DECODE), str(PROMPT), str(LATER)])
    figures = dict(zip(RATES, map(float, rates.split()), strict=True))
    return figures | {"first": first, "resident": 1024 * usage["kilobytes"]}


def medians(runs: list[Figures]) -> Figures:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def report(dtype: str, own: Figures, modes: dict[str, Figures]) -> None:
    print(f"{dtype}:")
    for name, label in RATES.items():
        best, mode = max((figures[name], mode) for mode, figures in modes.items())
        print(
            f"  {label}: {own[name]:.0f} tokens/s, llama.cpp {best:.0f} ({mode}): "
            f"{own[name] / best:.2f}x"
        )
    first, resident = (min(mode[name] for mode in modes.values()) for name in ["first", "resident"])
    weights, cache = os.path.getsize(f"{dtype}.safetensors"), (PROMPT + LATER) * CACHE_ROW_BYTES
    print(f"  decoding reads {own['share']:.0%} of {own['bandwidth'] / 1e9:.1f} GB/s")
    print(f"  first token: {1e3 * own['first']:.0f} ms, llama.cpp {1e3 * first:.0f}")
    print(
        f"  resident: {own['resident'] / 1e6:.0f} MB, which is the weights, the cache and "
        f"{(own['resident'] - weights - cache) / 1e6:.0f} MB; llama.cpp {resident / 1e6:.0f}"
    )


def first_tokens(source: Path, text: str, count: int) -> str:
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    return str(tokenizer.decode(tokenizer.encode(text[: 20 * count]).ids[:count]))


def measure_stream(source: Path, text: str, threads: int, rounds: int) -> None:
    print(f"processor: {processor()}; threads {threads}; medians of {rounds}", flush=True)
    prompt = first_tokens(source, text, PROMPT)
    for dtype in RIVALS:
        convert(source, dtype, "safetensors")
        convert(source, dtype, "gguf")
    own: dict[str, list[Figures]] = defaultdict(list)
    peer: dict[tuple[str, bool], list[Figures]] = defaultdict(list)
    for dtype in rounds * list(RIVALS):
        peer[dtype, False].append(theirs(dtype, threads, False))
        bandwidth = float(subprocess.check_output(["bandwidth", str(threads)]))
        figures = ours(dtype, threads, prompt)
        # A token reads every weight, and on average half of the cache that they all fill.
        read = os.path.getsize(f"{dtype}.safetensors") + DECODE / 2 * CACHE_ROW_BYTES
        share = figures["decode"] * read / bandwidth
        own[dtype].append(figures | {"bandwidth": bandwidth, "share": share})
        peer[dtype, True].append(theirs(dtype, threads, True))
    for dtype, rivals in RIVALS.items():
        modes = {
            rival + (", flash" if flash else ""): medians(runs)
            for (rival, flash), runs in peer.items()
            if rival in rivals
        }
        report(dtype, medians(own[dtype]), modes)


def answer(records: list[str], threads: int, tokens: int, *flags: str) -> Figures:
    Path("records").write_text("".join(record + "\n" for record in records))
    sample = ["sample", "q8_0.safetensors", "-q", "--device", "cpu", "--threads", str(threads)]
    sample += ["--lines", "-i", "records", "--ignore-eot", "--seed", "1", "-n", str(tokens)]
    started = time.perf_counter()
    _, figures = measured([*sample, "--stats", *flags])
    if figures["tokens"] != len(records) * tokens:
        sys.exit(f"sample did other work than it was asked to: {figures}")
    return figures | {"seconds": time.perf_counter() - started}


def batch_round(records: list[str], system: str, threads: int) -> Figures:
    figures = {}
    bring_into_cache("q8_0.gguf")
    for flash, unified in itertools.product([0, 1], repeat=2):
        peer = ["q8_0.gguf", threads, flash, "batch", STREAMS, STREAM_DECODE, unified]
        mode = "llama.cpp" + flash * ", flash" + unified * ", unified cache"
        figures[mode] = float(subprocess.check_output(["llama_peer", *map(str, peer)]))
    bring_into_cache("q8_0.safetensors")
    for count in [1, STREAMS]:  # each record's first token comes from its prefill
        rate = answer(records[:count], threads, STREAM_DECODE + 1)["tokens_per_second"]
        figures[f"{count} streams"] = rate
    for tokens, count in itertools.product(ANSWERS, [1, RECORDS]):
        seconds = answer(records[:count], threads, tokens, "--chat", "--system", system)["seconds"]
        figures[f"{count} x {tokens}"] = seconds
    return figures


def measure_batch(source: Path, text: str, threads: int, rounds: int) -> None:
    print(f"processor: {processor()}; threads {threads}; medians of {rounds}", flush=True)
    convert(source, "q8_0", "safetensors")
    convert(source, "q8_0", "gguf")
    paragraphs = [line.split() for line in text.splitlines() if len(line) > 500]
    records = [" ".join(words[:12]) for words in paragraphs[-STREAMS:]]
    system = first_tokens(source, text, SYSTEM)
    found = medians([batch_round(records, system, threads) for _ in range(rounds)])
    one, many = found["1 streams"], found[f"{STREAMS} streams"]
    best, mode = max((rate, name) for name, rate in found.items() if name.startswith("llama.cpp"))
    print(f"{STREAMS} records, {STREAM_DECODE} tokens each: {many:.0f} tokens/s")
    print(f"  one record {one:.1f}: {many / one:.2f}x")
    print(f"  {mode} {best:.0f}: {many / best:.2f}x")
    print(f"{RECORDS} records of 12 words under a system prompt of {SYSTEM} tokens:")
    for tokens in ANSWERS:
        one, many = found[f"1 x {tokens}"], found[f"{RECORDS} x {tokens}"]
        print(f"  answers of {tokens}: {many:.2f} s, one record {one:.2f} s: {many / one:.2f}x")


def perplexity(dtype: str, precision: str, text: str, threads: int, tokens: int) -> float:
    command = ["ckpt-eval", f"{dtype}.safetensors", "-q", "--json", "--task", "loss"]
    command += ["--device", "cpu", "--precision", precision, "--threads", str(threads)]
    output = subprocess.check_output([*command, "--limit", str(tokens)], input=text.encode())
    return float(json.loads(output)["perplexity"])


def measure_perplexity(source: Path, text: str, threads: int, tokens: int) -> None:
    convert(source, "f32", "safetensors")
    convert(source, "q8_0", "safetensors")
    exact = perplexity("f32", "fp32", text, threads, tokens)
    quantized = perplexity("q8_0", "auto", text, threads, tokens)
    rise = quantized / exact - 1
    print(
        f"perplexity on the first {tokens} tokens of WikiText-2's test set: {exact:.3f} in fp32, "
        f"{quantized:.3f} with q8_0: {rise:+.2%}"
    )
    if not rise < MOST_RISE:
        sys.exit(f"that is not under {MOST_RISE:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=MODELS)
    parser.add_argument("--model", type=os.path.abspath, help="a folder that has the usual one")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--scratch", type=os.path.abspath, help="where to keep 1.3 GB meanwhile")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=20480, help="for the perplexity")
    options = parser.parse_args()

    fetch = ["ckpt-fetch", MODELS[options.what]]
    source = Path(options.model or subprocess.check_output(fetch, text=True).removesuffix("\n"))
    text = gzip.decompress((options.data / "wikitext-2-raw/wiki.test.raw.gz").read_bytes()).decode()
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        os.chdir(folder)
        if options.what == "stream":
            measure_stream(source, text, options.threads, options.rounds)
        elif options.what == "batch":
            measure_batch(source, text, options.threads, options.rounds)
        else:
            measure_perplexity(source, text, options.threads, options.tokens)


if __name__ == "__main__":
    main()
