"""What jobs cost when they share the cores, and their speed alone beside another build's.

The two sides take turns, and each goes first in every other round, because a core's speed can
change by half for seconds at a time. A ratio is taken within a round, and its median is shown.
"""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CORPUS_BYTES = 30_000_000
PROMPTS = 200

TRAIN = "train -q --force --device cpu --preset quick --steps 100 shards"
SAMPLE = "sample -q --device cpu --seed 1 --ignore-eot"
SCORE = "ckpt-eval -q --device cpu --lines"

# Each build makes its own files, since an older one may not read a newer one's.
PREPARE = f"""
    tok -q ../text | shard -q
    tok -q --train 2048 ../text >vocabulary.json
    cp "$({TRAIN})" quick
    random="train -q --force --device cpu --steps 1 --batch 1 --eval-every 0 --eval-tokens 256"
    random="$random --weight-init unit"
    cp "$($random --layers 1 --width 32 --context 256 shards)" tiny
    cp "$($random --layers 4 --width 128 --context 256 shards)" small
    cp "$($random --layers 6 --width 384 --context 256 shards)" medium
"""


def pipeline(model: str, tokens: int) -> str:
    return f"{SAMPLE} $threads --lines -n {tokens} {model} <../prompts | {SCORE} $threads {model}"


SHARING = {
    "two train at once": f"{TRAIN} $threads -o a & {TRAIN} $threads -o b; wait $!",
    "sample | ckpt-eval, quick": pipeline("quick", 100),
    "sample | ckpt-eval, 4 x 128": pipeline("small", 40),
    "sample | ckpt-eval, 1 x 32": pipeline("tiny", 200),
}
ALONE = {
    "train, quick": TRAIN,
    "decode, 4 x 128": f"{SAMPLE} -p a -n 3000 small",
    "decode, 6 x 384": f"{SAMPLE} -p a -n 250 medium",
    "decode --lines, 4 x 128": f"{SAMPLE} --lines -n 40 small <../prompts",
    "tokenize": "tok -q -v vocabulary.json ../corpus",
    "start tok 100 times": "for i in {1..100}; do tok -q ../prompts; done",
    "start sample 100 times": f"for i in {{1..100}}; do {SAMPLE} -p a -n 1 small; done",
}


class Side(NamedTuple):
    build: Path
    folder: Path
    threads: str = ""  # a flag, or nothing for the default


class Seconds(NamedTuple):
    processor: float
    wall: float


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(script: str, side: Side) -> Seconds:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
    environment |= {"PATH": f"{side.build}/bin:{os.environ['PATH']}", "threads": side.threads}
    before = Seconds(processor_seconds(), time.perf_counter())
    result = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=side.folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise SystemExit(f"{script}\n{result.stderr}")
    return Seconds(processor_seconds() - before.processor, time.perf_counter() - before.wall)


def columns(pairs: list[tuple[float, float]]) -> list[str]:
    ratios = [ours / theirs for ours, theirs in pairs]
    return [
        *(f"{statistics.median(side):.3f}" for side in zip(*pairs, strict=True)),
        f"{statistics.median(ratios):.2f}",
        f"{min(ratios):.2f}-{max(ratios):.2f}",
    ]


def compare(jobs: dict[str, str], sides: dict[str, Side], rounds: int) -> None:
    """Each ratio is the first side's seconds over the second's."""
    headings = [f"{kind}_{name}" for kind in Seconds._fields for name in [*sides, "ratio", "range"]]
    print("job", *headings, sep="\t")
    first, second = sides.values()
    for name, script in jobs.items():
        pairs = []
        for i in range(rounds):
            times = {s: run(script, s) for s in ([second, first] if i % 2 else [first, second])}
            pairs.append((times[first], times[second]))
        processor = columns([(a.processor, b.processor) for a, b in pairs])
        wall = columns([(a.wall, b.wall) for a, b in pairs])
        print(name, *processor, *wall, sep="\t", flush=True)


def write_inputs(source: Path, folder: Path) -> None:
    text = b"".join(path.read_bytes() for path in sorted(source.iterdir()))
    lines = [line[:24] + b"\n" for line in text.splitlines() if len(line) > 24 and line.isascii()]
    (folder / "text").write_bytes(text)
    (folder / "corpus").write_bytes(text * (CORPUS_BYTES // len(text) + 1))
    (folder / "prompts").write_bytes(b"".join(lines[:PROMPTS]))


def prepare(build: Path, folder: Path) -> Side:
    folder.mkdir()
    side = Side(build.resolve(), folder)
    run(PREPARE, side)
    return side


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True, help="a folder of any text files")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--baseline", type=Path, help="another build folder")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="a word in the names of the jobs to run")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("expected at least one round")
    for build in filter(None, [args.build, args.baseline]):
        if not (build / "bin" / "train").exists():
            parser.error(f"{build} is no build folder: it has no bin/train")
    sharing, alone = ({k: v for k, v in j.items() if args.only in k} for j in (SHARING, ALONE))
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(args.text, Path(scratch))
        ours = prepare(args.build, Path(scratch, "ours"))
        one_thread = ours._replace(threads="--threads=1")
        compare(sharing, {"default": ours, "one_thread": one_thread}, args.rounds)
        if args.baseline:
            print()
            baseline = prepare(args.baseline, Path(scratch, "baseline"))
            compare(alone, {"ours": ours, "baseline": baseline}, args.rounds)


if __name__ == "__main__":
    main()
