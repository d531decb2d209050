"""Training speed on the CPU beside PyTorch's best mode, and peak memory.

The two sides take turns, because a core's speed can change by half for seconds at a time.
The peer is a program that is given a shape's letter and prints tokens a second.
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

THREADS = 2
WARMUP_STEPS = 3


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


def run_ours(shape: Shape, shards: Path, run: Path) -> tuple[float, float]:
    """Tokens a second at the median step, and the whole process's peak memory in MB."""
    recipe = ["--optimizer=adamw", "--clip=1", "--dropout=0", "--eval-tokens=4096"]
    where = ["--device=cpu", f"--threads={THREADS}", "--force", "-q", "-o", str(run), str(shards)]
    train = subprocess.Popen(["train", *shape.flags(), *recipe, *where], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(train.pid, 0)
    if status != 0:
        sys.exit("train failed")
    with open(run / "log.tsv") as log:
        times = [float(row["step_ms"]) for row in csv.DictReader(log, delimiter="\t")]
    seconds = statistics.median(times[WARMUP_STEPS:]) / 1000
    return shape.batch * shape.context / seconds, usage.ru_maxrss * 1024 / 1e6


def compare(name: str, peer: Path, data: Path, rounds: int) -> None:
    ours, theirs, memory = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        shards = Path(folder, "shards")
        make_shards(SHAPES[name], data, shards)
        for _ in range(rounds):
            rate, peak = run_ours(SHAPES[name], shards, Path(folder, "run"))
            ours.append(rate)
            memory.append(peak)
            theirs.append(float(subprocess.check_output([peer, name])))
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    print(
        f"{name}\t{statistics.median(ours):.0f}\t{statistics.median(theirs):.0f}"
        f"\t{statistics.median(ratios):.2f}\t{min(ratios):.2f}-{max(ratios):.2f}\t{max(memory):.1f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    args = parser.parse_args()
    print("shape\tours\tpytorch\tratio\trange\tpeak_mb")
    for name in args.shapes:
        compare(name, args.peer, args.data, args.rounds)


if __name__ == "__main__":
    main()
