"""Finds PyTorch's fastest mode, and keeps a peer running in it for the rounds of a benchmark.

A peer is a program that takes --precision and --compile, and ends by calling `serve`. So it starts
and compiles once, however many rounds there are.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

LEAST_SECONDS = 2  # of a timing
CLOSE = 0.75  # of the best rate: such a mode is tried again, in case its heap was still growing

# These spare PyTorch page faults, and can more than double its speed.
TUNED_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "OMP_PROC_BIND": "true",
}
# eager has the default allocator, and the others the tuned one.
STYLES = ["eager", "tuned", "compiled"]


class Speed(NamedTuple):
    tokens_per_second: float
    peak_mb: float = 0  # of the whole process, or 0 if it is not known


Timer = Callable[[int], Speed]  # takes the least number of steps


def serve(step: Callable[[], None], tokens: int, warmup_steps: int) -> None:
    """For each number read, times at least so many steps, and prints the median step's Speed."""
    for _ in range(warmup_steps):
        step()
    print("ready", flush=True)
    for line in sys.stdin:
        seconds: list[float] = []
        while len(seconds) < int(line) or sum(seconds) < LEAST_SECONDS:
            started = time.perf_counter()
            step()
            seconds.append(time.perf_counter() - started)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        print(tokens / statistics.median(seconds), peak_mb, flush=True)


def has_bf16() -> bool:
    """Without the instructions, bf16 costs PyTorch many times its fp32 time."""
    return "bf16" in Path("/proc/cpuinfo").read_text()


def add_options(parser: argparse.ArgumentParser) -> None:
    modes = [f"{style}-{precision}" for precision in ["fp32", "bf16"] for style in STYLES]
    add = parser.add_argument
    add("--data", type=Path, required=True)
    add("--rounds", type=int, default=5)
    add("--precision", action="append", help="time ours in this one; may be repeated")
    add("--peer", help="another program, which prints tokens a second")
    add("--alone", action="store_true", help="leave PyTorch out")
    add("--mode", action="append", choices=modes, help="try only this; may be repeated")
    add("--prepare", action="store_true", help="only fill the caches, torch.compile's too")


def modes_to_try(options: argparse.Namespace, uses_bf16: bool) -> list[str]:
    if options.alone or options.peer:
        return []
    usual = [f"{style}-{'bf16' if uses_bf16 else 'fp32'}" for style in STYLES]
    return options.mode or ["tuned-fp32"] * uses_bf16 + usual


@contextmanager
def running(command: Sequence[str | Path], mode: str) -> Iterator[Timer]:
    style, precision = mode.split("-")
    words = [*command, f"--precision={precision}", *["--compile"] * (style == "compiled")]
    settings = os.environ | ({} if style == "eager" else TUNED_ALLOCATOR)
    settings["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # or its workers start up during a timing
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, env=settings) as peer:

        def answer() -> str:
            assert peer.stdout
            return peer.stdout.readline() or sys.exit(f"PyTorch failed in the mode {mode}")

        def timer(steps: int) -> Speed:
            print(steps, file=peer.stdin, flush=True)
            return Speed(*map(float, answer().split()))

        answer()
        yield timer


def fill_compiler_cache(command: Sequence[str | Path], modes: list[str]) -> None:
    for mode in modes:
        if mode.startswith("compiled"):
            with running(command, mode):
                pass


def another_peer(program: str | None, argument: str | Path) -> Timer | None:
    if not program:
        return None
    return lambda _steps: Speed(float(subprocess.check_output([program, argument])))


@contextmanager
def fastest(name: str, command: Sequence[str | Path], modes: list[str]) -> Iterator[Timer | None]:
    """Tries each mode and prints the results. The timer gives the speed of the fastest mode,
    and the memory of the smallest. Only one peer runs at a time, since each may take 10 GB."""
    if not modes:
        yield None
        return
    trials: dict[str, Speed] = {}

    def is_best_after_trial(mode: str, timer: Timer) -> bool:
        trials[mode] = timer(1)
        if CLOSE < trials[mode].tokens_per_second / max(trials.values()).tokens_per_second < 1:
            trials[mode] = max(trials[mode], timer(1))
        rate, peak_mb = trials[mode]
        print(f"# {name}: {mode}: {rate:.1f} tokens/s, {peak_mb:.0f} MB", flush=True)
        return trials[mode] == max(trials.values())

    def chosen(mode: str, timer: Timer) -> Timer:
        print(f"# {name}: PyTorch runs as {mode}", flush=True)
        peak_mb = min(trial.peak_mb for trial in trials.values())
        return lambda steps: Speed(timer(steps).tokens_per_second, peak_mb)

    for mode in modes:
        with running(command, mode) as timer:
            if is_best_after_trial(mode, timer) and mode == modes[-1]:
                yield chosen(mode, timer)
                return
    best = max(trials, key=trials.__getitem__)
    with running(command, best) as timer:
        yield chosen(best, timer)
