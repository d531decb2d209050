"""Quantized models' perplexity, and starting straight from GGUF files and Hugging Face folders.

q4     SmolLM2-360M, quantized by llama.cpp and by us, in llama-perplexity and in ckpt-eval.
       Both score the second half of each 512 tokens of WikiText-2's test set.
q8     GPT-2 124M on the same text, in fp32 and with q8_0.
start  The time to the first token, and the memory, of a model of Qwen3-0.6B's shape in bf16.
       It has random weights and Qwen's vocabulary, and its files are in the page cache.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from llama_cpp_programs import llama_cpp_folder
from peer import contents, data, llama_cpp_models, run
from tokenizers import Tokenizer

CHUNK = 512  # tokens
MOST_DIFFERENCE = 0.01
MOST_SECONDS, MOST_EXTRA_BYTES = 1, 200e6
QWEN3: dict[str, Any] = dict(model_type="qwen3", vocab_size=151936, head_dim=128)
QWEN3 |= dict(max_position_embeddings=40960)
QWEN3 |= dict(hidden_size=1024, intermediate_size=3072, num_hidden_layers=28, rope_theta=1e6)
QWEN3 |= dict(num_attention_heads=16, num_key_value_heads=8, tie_word_embeddings=True)
QWEN3_BLOCK = {
    "input_layernorm": [1024],
    "post_attention_layernorm": [1024],
    "self_attn.q_norm": [128],
    "self_attn.k_norm": [128],
    "self_attn.q_proj": [2048, 1024],
    "self_attn.k_proj": [1024, 1024],
    "self_attn.v_proj": [1024, 1024],
    "self_attn.o_proj": [1024, 2048],
    "mlp.gate_proj": [3072, 1024],
    "mlp.up_proj": [3072, 1024],
    "mlp.down_proj": [1024, 3072],
}


def source(name: str, options: argparse.Namespace) -> str:
    return str(options.model or run("ckpt-fetch", name).decode()[:-1])


def our_perplexity(path: str, options: argparse.Namespace) -> float:
    command = ["ckpt-eval", path, "text", "--per-token", "--context", CHUNK, "--device", "cpu"]
    rows = run(*command, "--limit", options.chunks * CHUNK, "--threads", options.threads)
    fields = [row.split(b"\t") for row in rows.splitlines()]
    scored = [float(row[2]) for row in fields if int(row[0]) % CHUNK > CHUNK // 2]
    assert len(scored) == options.chunks * (CHUNK // 2 - 1), len(scored)
    return math.exp(-statistics.fmean(scored))


def their_perplexity(path: str, options: argparse.Namespace) -> float:
    command = [llama_cpp_folder() / "llama-perplexity", "-m", path, "-f", "text", "--no-warmup"]
    command += ["-c", CHUNK, "-b", CHUNK, "--chunks", options.chunks, "-t", options.threads]
    report = subprocess.check_output(list(map(str, command)), stderr=subprocess.STDOUT)
    return float(re.findall(rf"\[{options.chunks}\]([0-9.]+)".encode(), report)[-1])


def measure_q4(options: argparse.Namespace) -> bool:
    text = contents(data("wikitext-2-raw/wiki.test.raw.gz")).decode()
    Path("text").write_text(text[: (options.chunks + 2) * CHUNK * 8])
    run("ckpt-convert", source("HuggingFaceTB/SmolLM2-360M", options), "original.gguf")
    run("ckpt-convert", "--dtype", "q4_0", "original.gguf", "our-q4_0.gguf")
    for kind in ["Q4_K_M", "Q4_0"]:
        quantize = llama_cpp_folder() / "llama-quantize"
        run(quantize, "original.gguf", f"{kind}.gguf", kind, options.threads)
    ours, theirs = {}, {}
    for kind in ["Q4_K_M", "Q4_0", "our-q4_0"]:
        path = f"{kind}.gguf"
        ours[kind], theirs[kind] = our_perplexity(path, options), their_perplexity(path, options)
        print(
            f"{kind}, {os.path.getsize(path) / 1e6:.1f} MB: {ours[kind]:.3f} here, "
            f"{theirs[kind]:.3f} in llama.cpp: {ours[kind] / theirs[kind] - 1:+.2%}",
            flush=True,
        )
    agrees = all(abs(ours[kind] / theirs[kind] - 1) < MOST_DIFFERENCE for kind in ours)
    return agrees and all(side["our-q4_0"] <= side["Q4_0"] for side in [ours, theirs])


def measure_q8(options: argparse.Namespace) -> bool:
    text, tokens = contents(data("wikitext-2-raw/wiki.test.raw.gz")), options.chunks * CHUNK
    found = []
    for dtype in ["f32", "q8_0"]:
        run("ckpt-convert", "--dtype", dtype, source("openai-community/gpt2", options), dtype)
        command = ["ckpt-eval", dtype, "--json", "--task", "loss", "--limit", tokens]
        command += ["--device", "cpu", "--threads", options.threads]
        command += ["--precision", "fp32" if dtype == "f32" else "auto"]
        found.append(float(json.loads(run(*command, stdin=text))["perplexity"]))
    exact, quantized = found
    rise = quantized / exact - 1
    print(f"{tokens} tokens: {exact:.3f} in fp32, {quantized:.3f} with q8_0: {rise:+.2%}")
    return rise < MOST_DIFFERENCE


def write_qwen3(folder: Path) -> int:
    """Without a tokenizer. Returns the bytes of its weights."""
    shapes = {"embed_tokens": [QWEN3["vocab_size"], 1024], "norm": [1024]}
    for layer in range(QWEN3["num_hidden_layers"]):
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in QWEN3_BLOCK.items()}
    header, size = {}, 0
    for name, shape in shapes.items():
        start, size = size, size + 2 * math.prod(shape)
        header[f"model.{name}.weight"] = dict(dtype="BF16", shape=shape, data_offsets=[start, size])
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    numbers = np.random.default_rng(1).normal(0, 0.02, 1000003).astype("<f4")
    pattern = numbers.view("<u2")[1::2].tobytes()
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(QWEN3))
    with open(folder / "model.safetensors", "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for done in range(0, size, len(pattern)):
            file.write(pattern[: size - done])
    return size


def first_token(path: str, threads: int) -> tuple[float, float, float]:
    """A whole process's seconds, seconds of CPU time, and peak resident bytes."""
    command = ["sample", path, "-n", "1", "-p", "The capital of France is", "--device", "cpu"]
    start = time.perf_counter()
    process = subprocess.Popen([*command, "--threads", str(threads)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, path
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def measure_start(options: argparse.Namespace) -> bool:
    weights = write_qwen3(Path("folder"))
    vocabulary = llama_cpp_models() / "ggml-vocab-qwen2.gguf"
    run("ckpt-convert", "-v", vocabulary, "--to", "hf", "folder", "folder")
    Tokenizer.from_file("folder/tokenizer.json").save("folder/tokenizer.json")  # as the hub has it
    run("ckpt-convert", "folder", "model.gguf")
    is_met = True
    for path in ["folder", "model.gguf"]:
        runs = [first_token(path, options.threads) for _ in range(1 + options.rounds)][1:]
        seconds, cpu_seconds, peak = map(statistics.median, zip(*runs, strict=True))
        print(
            f"{path}: the first token in {seconds:.2f} s ({cpu_seconds:.2f} s of CPU time), with "
            f"{(peak - weights) / 1e6:.0f} MB beyond its {weights / 1e6:.0f} MB of weights"
        )
        is_met &= seconds < MOST_SECONDS and peak - weights < MOST_EXTRA_BYTES
    return is_met


def main() -> None:
    measures = {"q4": measure_q4, "q8": measure_q8, "start": measure_start}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=measures)
    parser.add_argument(
        "--model", type=os.path.abspath, help="a folder, instead of the usual model"
    )
    parser.add_argument("--chunks", type=int, default=40, help="for the perplexity")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=os.environ["BUILD"]) as folder:
        os.chdir(folder)
        if not measures[options.what](options):
            sys.exit("that misses the target")


if __name__ == "__main__":
    main()
