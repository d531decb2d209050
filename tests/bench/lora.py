"""LoRA's speed and peak memory on the CPU, beside PEFT's fastest mode and its smallest.

The models are random, in bf16, and of published shapes. Every token is a target. The two sides take
turns, and a ratio is taken within a round.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from training import THREADS, TUNED_ALLOCATOR, Speed, print_summary, run_measured

BATCH, CONTEXT, RANK = 4, 256, 16
WARMUP_STEPS = 1
PEER = (sys.executable, "-B", str(Path(__file__).with_name("lora_peer.py")))


def shape(family: str, *sizes: int) -> dict[str, Any]:
    keys = ["vocab_size", "num_hidden_layers", "hidden_size", "intermediate_size"]
    keys += ["num_attention_heads", "num_key_value_heads", "head_dim"]
    return {"model_type": family, **dict(zip(keys, sizes, strict=True))}


MODELS = {
    "tiny": shape("llama", 50304, 2, 64, 128, 2, 1, 32),  # to try the benchmark itself
    "135M": shape("llama", 49152, 30, 576, 1536, 9, 3, 64),  # SmolLM2
    "360M": shape("llama", 49152, 32, 960, 2560, 15, 5, 64),
    "0.6B": shape("qwen3", 151936, 28, 1024, 3072, 16, 8, 128),
    "1.7B": shape("llama", 49152, 24, 2048, 8192, 32, 32, 64),
}


def prepare(name: str, data: Path, folder: Path) -> None:
    subprocess.check_call([*PEER, "--make", name, folder / "model"])
    text = data / "tinyshakespeare" / "input.txt.gz"
    tokenizer = folder / "model" / "tokenizer.json"
    tokenizer.write_bytes(subprocess.check_output(["tok", "-q", "--train", "8192", text]))
    stream = subprocess.check_output(["tok", "-v", tokenizer, text])
    subprocess.check_output(["shard", "-q", "-o", folder / "shards"], input=stream)


def run_ours(folder: str, base: str, steps: int, *flags: str) -> Speed:
    recipe = [f"--lora={RANK}", f"--batch={BATCH}", f"--context={CONTEXT}", f"--steps={steps}"]
    where = ["--device=cpu", f"--threads={THREADS}", "--eval-every=0", "--force", "-q", "shards"]
    _, memory = run_measured("train", "--init", base, *recipe, *where, *flags, folder=folder)
    with open(Path(folder, "run", "log.tsv")) as log:
        times = [float(row["step_ms"]) for row in csv.DictReader(log, delimiter="\t")]
    return Speed(1000 * BATCH * CONTEXT / statistics.median(times[WARMUP_STEPS:]), memory)


def run_peft(folder: str, steps: int, precision: str) -> Speed:
    command = (*PEER, f"--steps={steps}", "model")
    runs = [
        run_measured(*command, f"--precision={mode}", folder=folder, settings=allocator)
        for mode in {"fp32", precision}
        for allocator in ({}, TUNED_ALLOCATOR)
    ]
    return Speed(max(float(rate) for rate, _ in runs), min(memory for _, memory in runs))


def beside_peft(folder: str, steps: int) -> dict[str, float]:
    """Without the instructions, bf16 costs PyTorch many times its fp32 time."""
    precision = "bf16" if "bf16" in Path("/proc/cpuinfo").read_text() else "fp32"
    theirs = run_peft(folder, steps, precision)
    ours = run_ours(folder, "model", steps, f"--precision={precision}")
    return {
        "peft": theirs.tokens_per_second,
        "ours": ours.tokens_per_second,
        "ratio": ours.tokens_per_second / theirs.tokens_per_second,
        "peft_mb": theirs.peak_mb,
        "peak_mb": ours.peak_mb,
        "memory_ratio": ours.peak_mb / theirs.peak_mb,
    }


def quantized(folder: str, steps: int) -> dict[str, float]:
    if not Path(folder, "q8_0").exists():
        run_measured("ckpt-convert", "-q", "--dtype=q8_0", "model", "q8_0", folder=folder)
    ours = run_ours(folder, "q8_0", steps, "--recompute")
    return {"ours": ours.tokens_per_second, "peak_mb": ours.peak_mb}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--qlora", action="store_true", help="ours alone: q8_0, with --recompute")
    parser.add_argument("models", nargs="+", choices=MODELS)
    args = parser.parse_args()
    one_round = quantized if args.qlora else beside_peft
    print("model\tfigure\tmedian\tleast\tmost")
    for name in args.models:
        with tempfile.TemporaryDirectory() as folder:
            prepare(name, args.data, Path(folder))
            rounds = [one_round(folder, args.steps) for _ in range(args.rounds)]
            size = sum(path.stat().st_size for path in Path(folder, "run").iterdir())
        print_summary(name, [figures | {"run_folder_mb": size / 1e6} for figures in rounds])


if __name__ == "__main__":
    main()
