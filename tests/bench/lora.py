"""LoRA's speed and peak memory on the CPU, beside PEFT's fastest mode and its smallest.

The models are random, in bf16, and of published shapes. Every token is a target. The two sides take
turns, and a ratio is taken within a round. Figures are named as in training.py. Lines that begin
with # name PyTorch's modes, and the one that was chosen.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytorch_modes
from pytorch_modes import Speed, Timer
from training import THREADS, print_summary, run_measured, side_by_side

BATCH, CONTEXT, RANK = 4, 256, 16
WARMUP_STEPS = 1
PEER = (sys.executable, str(Path(__file__).with_name("lora_peer.py")))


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


def cached_model(name: str, data: Path, cache: Path) -> Path:
    """A folder with the model and its shards."""
    folder = cache / f"lora-{name}"
    if (folder / "shards").exists():  # which come last
        return folder
    subprocess.check_call([*PEER, "--make", name, folder / "model"])
    text = data / "tinyshakespeare" / "input.txt.gz"
    tokenizer = folder / "model" / "tokenizer.json"
    tokenizer.write_bytes(subprocess.check_output(["tok", "-q", "--train", "8192", text]))
    stream = subprocess.check_output(["tok", "-v", tokenizer, text])
    subprocess.check_output(["shard", "-q", "-o", folder / "shards"], input=stream)
    return folder


def run_ours(folder: str, base: str, steps: int, *flags: str) -> Speed:
    recipe = [f"--lora={RANK}", f"--batch={BATCH}", f"--context={CONTEXT}", f"--steps={steps}"]
    where = ["--device=cpu", f"--threads={THREADS}", "--eval-every=0", "--force", "-q", "shards"]
    _, memory = run_measured("train", "--init", base, *recipe, *where, *flags, folder=folder)
    with open(Path(folder, "run", "log.tsv")) as log:
        times = [float(row["step_ms"]) for row in csv.DictReader(log, delimiter="\t")]
    return Speed(1000 * BATCH * CONTEXT / statistics.median(times[WARMUP_STEPS:]), memory)


def one_round(folder: str, peer: Timer | None, args: argparse.Namespace) -> dict[str, float]:
    base, *flags = ["q8_0", "--recompute"] if args.qlora else ["model"]
    theirs = peer(args.steps - WARMUP_STEPS) if peer else None
    ours = {
        name: run_ours(folder, base, args.steps, *flags, f"--precision={name}")
        for name in args.precision
    }
    size = sum(path.stat().st_size for path in Path(folder, "run").iterdir())
    return side_by_side(ours, theirs) | {"run_folder_mb": size / 1e6}


def compare(name: str, args: argparse.Namespace) -> None:
    cached = cached_model(name, args.data, Path(args.cache))
    command = [*PEER, str(cached / "model")]
    modes = pytorch_modes.modes_to_try(args, pytorch_modes.has_bf16())
    if args.prepare:
        pytorch_modes.fill_compiler_cache(command, modes)
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        pytorch_modes.fastest(name, command, modes) as peer,
    ):
        for part in ["model", "shards"]:
            Path(folder, part).symlink_to(cached / part)
        if args.qlora:
            run_measured("ckpt-convert", "-q", "--dtype=q8_0", "model", "q8_0", folder=folder)
        timer = peer or pytorch_modes.another_peer(args.peer, cached / "model")
        rounds = [one_round(folder, timer, args) for _ in range(args.rounds)]
    print_summary(name, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    pytorch_modes.add_options(parser)
    parser.add_argument("--cache", type=os.path.abspath, required=True, help="keeps the models")
    parser.add_argument(
        "--steps", type=int, default=3, help="of ours in a round; the first is not timed"
    )
    parser.add_argument("--qlora", action="store_true", help="ours alone: q8_0, with --recompute")
    parser.add_argument("models", nargs="+", choices=MODELS)
    args = parser.parse_args()
    args.alone |= args.qlora
    args.precision = args.precision or ["bf16" if pytorch_modes.has_bf16() else "fp32", "int8"]
    print("model\tfigure\tmedian\tleast\tmost")
    for name in args.models:
        compare(name, args)


if __name__ == "__main__":
    main()
