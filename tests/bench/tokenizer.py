"""Times tok beside tiktoken and tokenizers, and measures tok | shard on one huge document.

Times are of whole processes. The two sides take turns, and medians are shown.
"""

import argparse
import array
import gzip
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEERS = [sys.executable, "-B", str(Path(__file__).with_name("tokenizer_peers.py"))]
MEGABYTE = 1_000_000


def contents(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def make_corpus(data: Path, least_bytes: int, corpus: Path) -> None:
    paths = sorted(path for path in data.glob("*/*") if path.parent.name != "gpt2")
    text = b"".join(map(contents, paths))
    copies = math.ceil(least_bytes / len(text))
    whole = text * copies
    corpus.write_bytes(whole[: whole.find(b"\n", least_bytes) + 1 or None])
    print(
        f"corpus: the {len(paths)} texts in DATA ({len(text) / MEGABYTE:.1f} MB), joined, and "
        f"repeated or cut to {corpus.stat().st_size / MEGABYTE:.1f} MB. A repeat adds no new "
        "words, which flatters tok's word cache and both trainers."
    )


def seconds_of(command: list[str], output: Path) -> float:
    with output.open("wb") as file:
        started = time.perf_counter()
        subprocess.run(command, stdout=file, check=True)
        return time.perf_counter() - started


def race(job: str, ours: list[str], peer: str, theirs: list[str], rounds: int) -> None:
    """Leaves the outputs in the files `ours` and `theirs`."""
    times = [
        (seconds_of(ours, Path("ours")), seconds_of(theirs, Path("theirs"))) for _ in range(rounds)
    ]
    our_time, their_time = (statistics.median(side) for side in zip(*times, strict=True))
    megabytes = Path("corpus").stat().st_size / MEGABYTE
    print(
        f"{job}: tok {our_time:.2f} s ({megabytes / our_time:.1f} MB/s), {peer} {their_time:.2f} s "
        f"({megabytes / their_time:.1f} MB/s): {their_time / our_time:.1f}x",
        flush=True,
    )


def check_ids() -> None:
    """The race is void unless both sides gave the same ids."""
    ours = subprocess.check_output(["tok", "-q", "-v", ".", "--ids", "corpus"])
    if array.array("H", map(int, ours.split())).tobytes() != Path("theirs").read_bytes():
        sys.exit("tok's ids differ from tiktoken's")


def stream_document(megabytes: int) -> None:
    """Pipes the corpus, over and over, through tok | shard as one document."""
    copies = math.ceil(megabytes * MEGABYTE / Path("corpus").stat().st_size)
    pipeline = (
        f"cat {'corpus ' * copies} | head -c {megabytes * MEGABYTE}"
        " | command time -f %M -o tok.kib tok -q -v ."
        " | command time -f %M -o shard.kib shard -q -o shards"
    )
    seconds = seconds_of(["bash", "-c", pipeline], Path("ours"))
    shutil.rmtree("shards")
    tok, shard = (
        int(Path(name).read_text()) * 1024 / MEGABYTE for name in ("tok.kib", "shard.kib")
    )
    print(
        f"tok | shard, one document of {megabytes} MB: {seconds:.1f} s ({megabytes / seconds:.0f} "
        f"MB/s); peak memory {tok:.0f} + {shard:.0f} MB",
        flush=True,
    )


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.split(": ", 1)[1] for line in lines if line.startswith("model name"))
    return next(names, os.uname().machine)


def run(options: argparse.Namespace) -> None:
    print(f"processor: {processor()}; medians of {options.rounds}")
    make_corpus(options.data, options.megabytes * MEGABYTE, Path("corpus"))
    for name in ("encoder.json", "vocab.bpe"):
        Path(name).write_bytes(contents(options.data / "gpt2" / f"{name}.gz"))
    subprocess.run([*PEERS, "prepare", "."], check=True)

    for threads in map(str, sorted({1, options.threads})):
        ours = ["tok", "-q", "--threads", threads, "-v", ".", "corpus"]
        theirs = [*PEERS, "encode", ".", "corpus", threads]
        race(f"encoding with GPT-2, threads {threads}", ours, "tiktoken", theirs, options.rounds)
    check_ids()

    size, threads = str(options.vocabulary), str(options.threads)
    ours = ["tok", "-q", "--threads", threads, "--train", size, "corpus"]
    theirs = [*PEERS, "train", size, "corpus", threads]
    race(f"training {size} tokens, threads {threads}", ours, "tokenizers", theirs, options.rounds)

    stream_document(options.stream_megabytes // 4)
    stream_document(options.stream_megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument(
        "--scratch", type=os.path.abspath, help="where to keep up to 2 GB meanwhile"
    )
    parser.add_argument("--megabytes", type=int, default=50)
    parser.add_argument("--stream-megabytes", type=int, default=2000)
    parser.add_argument("--vocabulary", type=int, default=32768)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        os.chdir(folder)
        run(options)


if __name__ == "__main__":
    main()
