"""Training speed on the CPU beside PyTorch's best mode and the arithmetic peak, and peak memory.

The two sides take turns, because a core's speed can change by half for seconds at a time.
A ratio is taken within a round, and its median is shown. Our figures are named by precision:
int8 is tokens a second, int8_mb peak memory, and int8_over_pytorch and int8_over_bf16 are ratios.
Lines that begin with # name PyTorch's modes, and the one that was chosen.
"""

import argparse
import csv
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytorch_modes
from pytorch_modes import Speed, Timer

THREADS = 2
WARMUP_STEPS = 3
PEER_STEPS = 5  # at least, in a round

HELD_TO_AVX2 = {
    "LMPIPE_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    heads: int
    width: int
    context: int
    batch: int
    uses_gpt2_vocabulary: bool
    steps: int

    @property
    def vocabulary(self) -> int:
        return 50257 if self.uses_gpt2_vocabulary else 259

    @property
    def token_operations(self) -> int:
        """Of the products, forward and backward, with half of attention's masked away."""
        weights = (12 * self.layers * self.width + self.vocabulary) * self.width
        return 6 * (weights + self.layers * self.width * self.context)

    def flags(self) -> list[str]:
        sizes = ("layers", "heads", "width", "context", "batch", "steps")
        return [f"--arch={self.architecture}", *(f"--{n}={getattr(self, n)}" for n in sizes)]


SHAPES = {
    "A": Shape("gpt2", 4, 4, 128, 64, 12, uses_gpt2_vocabulary=False, steps=100),
    "B": Shape("quadtrix", 4, 4, 64, 32, 16, uses_gpt2_vocabulary=True, steps=40),
    "C": Shape("gpt2", 6, 6, 384, 256, 8, uses_gpt2_vocabulary=False, steps=10),
    "D": Shape("gpt2", 12, 12, 768, 64, 4, uses_gpt2_vocabulary=True, steps=8),
}


def make_shards(shape: Shape, data: Path, shards: Path) -> None:
    vocabulary = ["-v", str(data / "gpt2")] if shape.uses_gpt2_vocabulary else []
    text = data / "tinyshakespeare" / "input.txt.gz"
    stream = subprocess.check_output(["tok", *vocabulary, str(text)])
    subprocess.check_output(["shard", "-q", "-o", str(shards)], input=stream)


def run_measured(*command: str | Path, folder: str | None = None) -> tuple[bytes, float]:
    """What the command prints, and its peak memory in MB."""
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(command, cwd=folder, stdout=output)
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit(f"{command[0]} failed")
        output.seek(0)
        return output.read(), usage.ru_maxrss * 1024 / 1e6


def run_ours(shape: Shape, folder: str, *flags: str) -> Speed:
    """At the median step."""
    recipe = ["--optimizer=adamw", "--clip=1", "--dropout=0", "--eval-every=0"]
    where = ["--device=cpu", f"--threads={THREADS}", "--force", "-q", "shards"]
    _, memory = run_measured("train", *shape.flags(), *recipe, *where, *flags, folder=folder)
    with open(Path(folder, "run", "log.tsv")) as log:
        times = [float(row["step_ms"]) for row in csv.DictReader(log, delimiter="\t")]
    seconds = statistics.median(times[WARMUP_STEPS:]) / 1000
    return Speed(shape.batch * shape.context / seconds, memory)


def side_by_side(ours: dict[str, Speed], theirs: Speed | None) -> dict[str, float]:
    """Each of our precisions over PyTorch, and over the first of them."""
    sides = ({"pytorch": theirs} if theirs else {}) | ours
    marks = list(sides)[: 2 if theirs else 1]
    figures = {}
    for name, (rate, peak_mb) in sides.items():
        figures[name] = rate
        for mark in itertools.takewhile(name.__ne__, marks):
            figures[f"{name}_over_{mark}"] = rate / sides[mark].tokens_per_second
        if peak_mb:
            figures[f"{name}_mb"] = peak_mb
    return figures


def one_round(
    shape: Shape, folder: str, peer: Timer | None, args: argparse.Namespace
) -> dict[str, float]:
    """Runs whose ratio is wanted follow each other as closely as they can."""
    theirs = peer(PEER_STEPS) if peer else None
    ours = {name: run_ours(shape, folder, f"--precision={name}") for name in args.precision}
    figures = side_by_side(ours, theirs)
    for name in ours.keys() & {"fp32", "bf16"}:
        peak = float(subprocess.check_output(["peak", str(THREADS), name]))
        figures[f"{name}_of_peak"] = ours[name].tokens_per_second * shape.token_operations / peak
    if args.costs:
        precision = f"--precision={args.precision[0]}"
        with_dropout = run_ours(shape, folder, precision, "--dropout=0.1").tokens_per_second
        plain = run_ours(shape, folder, precision).tokens_per_second
        alone = run_ours(shape, folder, precision, "--threads=1").tokens_per_second
        figures |= {"dropout_cost": plain / with_dropout - 1, "over_one_thread": plain / alone}
    return figures


def print_summary(name: str, rounds: list[dict[str, float]]) -> None:
    for key in rounds[0]:
        values = [figures[key] for figures in rounds]
        summary = (statistics.median(values), min(values), max(values))
        print(name, key, *(f"{value:.2f}" for value in summary), sep="\t", flush=True)


def compare(name: str, args: argparse.Namespace) -> None:
    command = [sys.executable, str(Path(__file__).with_name("training_peer.py")), name]
    modes = pytorch_modes.modes_to_try(args, args.uses_bf16)
    if args.prepare:
        pytorch_modes.fill_compiler_cache(command, modes)
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        pytorch_modes.fastest(name, command, modes) as peer,
    ):
        make_shards(SHAPES[name], args.data, Path(folder, "shards"))
        timer = peer or pytorch_modes.another_peer(args.peer, name)
        rounds = [one_round(SHAPES[name], folder, timer, args) for _ in range(args.rounds)]
    print_summary(name, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    pytorch_modes.add_options(parser)
    parser.add_argument("--hold-to", choices=["fp32", "avx2"], help="both sides")
    parser.add_argument("--costs", action="store_true", help="also dropout 0.1, and one thread")
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    args = parser.parse_args()
    if args.peer and args.hold_to == "fp32":
        parser.error("another peer cannot be held to fp32")
    if args.hold_to == "avx2":
        os.environ.update(HELD_TO_AVX2)
    args.uses_bf16 = pytorch_modes.has_bf16() and not args.hold_to
    usual = ["bf16" if args.uses_bf16 else "fp32", *([] if args.hold_to else ["int8", "auto"])]
    args.precision = args.precision or usual
    print("shape\tfigure\tmedian\tleast\tmost")
    for name in args.shapes:
        compare(name, args)


if __name__ == "__main__":
    main()
