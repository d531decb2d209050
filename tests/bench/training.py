"""Training speed on the CPU beside PyTorch's best mode and the arithmetic peak, and peak memory.

The two sides take turns, because a core's speed can change by half for seconds at a time.
A ratio is taken within a round, and its median is shown.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

THREADS = 2
WARMUP_STEPS = 3

# PyTorch is run with and without these, which spare it page faults.
TUNED_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "OMP_PROC_BIND": "true",
}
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
    "D": Shape("gpt2", 12, 12, 768, 64, 4, uses_gpt2_vocabulary=True, steps=10),
}


def make_shards(shape: Shape, data: Path, shards: Path) -> None:
    vocabulary = ["-v", str(data / "gpt2")] if shape.uses_gpt2_vocabulary else []
    text = data / "tinyshakespeare" / "input.txt.gz"
    stream = subprocess.check_output(["tok", *vocabulary, str(text)])
    subprocess.check_output(["shard", "-q", "-o", str(shards)], input=stream)


class Speed(NamedTuple):
    tokens_per_second: float
    peak_mb: float  # of the whole process


def run_measured(
    *command: str | Path, folder: str | None = None, settings: dict[str, str] | None = None
) -> tuple[bytes, float]:
    """What the command prints, and its peak memory in MB."""
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            command, cwd=folder, stdout=output, env=os.environ | (settings or {})
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit(f"{command[0]} failed")
        output.seek(0)
        return output.read(), usage.ru_maxrss * 1024 / 1e6


def run_ours(shape: Shape, folder: str, *flags: str) -> Speed:
    """At the median step."""
    recipe = ["--optimizer=adamw", "--clip=1", "--dropout=0", "--eval-tokens=4096"]
    where = ["--device=cpu", f"--threads={THREADS}", "--force", "-q", "shards"]
    _, memory = run_measured("train", *shape.flags(), *recipe, *where, *flags, folder=folder)
    with open(Path(folder, "run", "log.tsv")) as log:
        times = [float(row["step_ms"]) for row in csv.DictReader(log, delimiter="\t")]
    seconds = statistics.median(times[WARMUP_STEPS:]) / 1000
    return Speed(shape.batch * shape.context / seconds, memory)


def run_pytorch(name: str, precision: str) -> Speed:
    """The speed of its fastest mode, and the memory of its smallest."""
    program = Path(__file__).with_name("training_peer.py")
    runs = [
        run_measured(sys.executable, "-B", program, name, mode, settings=allocator)
        for mode in {"fp32", precision}
        for allocator in ({}, TUNED_ALLOCATOR)
    ]
    return Speed(max(float(rate) for rate, _ in runs), min(memory for _, memory in runs))


def number_from(*command: str) -> float:
    return float(subprocess.check_output(command))


def one_round(name: str, folder: str, args: argparse.Namespace) -> dict[str, float]:
    """Runs whose ratio is wanted follow each other as closely as they can."""
    shape, precision = SHAPES[name], f"--precision={args.precision}"
    figures = {}
    if args.peer:
        figures["pytorch"] = number_from(args.peer, name)
    else:
        figures["pytorch"], figures["pytorch_mb"] = run_pytorch(name, args.precision)
    ours, memory = run_ours(shape, folder, precision)
    figures |= {"ours": ours, "peak_mb": memory, "ratio": ours / figures["pytorch"]}
    peak = number_from("peak", str(THREADS), args.precision)
    figures["of_peak"] = ours * shape.token_operations / peak
    if args.costs:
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
    with tempfile.TemporaryDirectory() as folder:
        make_shards(SHAPES[name], args.data, Path(folder, "shards"))
        rounds = [one_round(name, folder, args) for _ in range(args.rounds)]
    print_summary(name, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peer", help="a program that prints tokens a second for a shape's letter")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--hold-to", choices=["fp32", "avx2"], help="both sides")
    parser.add_argument("--costs", action="store_true", help="also dropout 0.1, and one thread")
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    args = parser.parse_args()
    if args.peer and args.hold_to == "fp32":
        parser.error("another peer cannot be held to fp32")
    if args.hold_to == "avx2":
        os.environ.update(HELD_TO_AVX2)
    # Without the instructions, bf16 gains us nothing and costs PyTorch many times its fp32 time.
    has_bf16 = "bf16" in Path("/proc/cpuinfo").read_text()
    args.precision = "bf16" if has_bf16 and not args.hold_to else "fp32"
    print("shape\tfigure\tmedian\tleast\tmost")
    for name in args.shapes:
        compare(name, args)


if __name__ == "__main__":
    main()
