"""How much faster several one-thread processes take a batch than one does, on this host.

The ways of running take turns, because a core's speed can change by half for seconds at a time.
One process with as many threads shows what the cores can give.
"""

import argparse
import csv
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from training import SHAPES, WARMUP_STEPS, Shape

# Shared memory and loopback only. mpirun would count two hardware threads as one place.
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca plm isolated"
    " --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
)


class Way(NamedTuple):
    processes: int
    threads: int
    zero: int


def step_ms(way: Way, shape: Shape, folder: Path) -> float:
    """The median step of one run."""
    launcher = [*MPIRUN.split(), "-n", str(way.processes)] if way.processes > 1 else []
    recipe = ["--optimizer=adamw", "--clip=1", "--dropout=0", "--eval-every=0"]
    where = ["--device=cpu", f"--threads={way.threads}", f"--zero={way.zero}"]
    command = [*launcher, "train", "-q", "--force", *shape.flags(), *recipe, *where, "shards"]
    subprocess.check_output(command, cwd=folder, stdin=subprocess.DEVNULL)
    with open(folder / "run" / "log.tsv") as log:
        times = [float(row["step_ms"]) for row in csv.DictReader(log, delimiter="\t")]
    return statistics.median(times[WARMUP_STEPS:])


def report(ways: list[Way], rounds: list[list[float]]) -> None:
    """A speed-up is taken within a round, against the first way."""
    print("processes\tthreads\tzero\tstep_ms\tspeedup\trange")
    for i, way in enumerate(ways):
        speedups = [times[0] / times[i] for times in rounds]
        print(
            *way,
            f"{statistics.median(times[i] for times in rounds):.1f}",
            f"{statistics.median(speedups):.2f}",
            f"{min(speedups):.2f}-{max(speedups):.2f}",
            sep="\t",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="any will do")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("shape", choices=[n for n in SHAPES if not SHAPES[n].uses_gpt2_vocabulary])
    args = parser.parse_args()
    if args.processes < 2 or args.rounds < 1:
        parser.error("expected at least two processes and one round")
    count = args.processes
    ways = [Way(1, 1, 0), Way(count, 1, 1), Way(count, 1, 0), Way(1, count, 0)]
    with tempfile.TemporaryDirectory() as folder:
        stream = subprocess.check_output(["tok", "-q", str(args.text)])
        subprocess.check_output(["shard", "-q"], input=stream, cwd=folder)
        shape = SHAPES[args.shape]
        rounds = [[step_ms(way, shape, Path(folder)) for way in ways] for _ in range(args.rounds)]
    report(ways, rounds)


if __name__ == "__main__":
    main()
