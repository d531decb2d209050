"""How much sooner train reaches the validation loss of another build's `train --time 120`.

A schedule is fitted to its run's length, so a loss cannot be read off a longer run's curve. Each
recipe is run afresh for the baseline's time divided by a speed-up, from the greatest down, until
one run is as good as the baseline. So the result is a lower bound. Every run's best checkpoint is
scored on the whole validation part, in fp32, by this build's ckpt-eval.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

THREADS = 2


class Corpus(NamedTuple):
    pattern: str  # the text is the first file that matches
    vocabulary: int = 0  # for bytes
    separator: str = ""


CORPORA = {
    "shakespeare": Corpus("tinyshakespeare/input.txt.gz"),
    "tinystories": Corpus("tinystories/*.txt.gz", 2048, "<|endoftext|>"),
    "wikitext": Corpus("wikitext-2-raw/wiki.valid.raw.gz"),
}


def make_shards(corpus: Corpus, data: Path, tools: Path, folder: Path) -> Path:
    """With the baseline's tools, so that both builds can read them."""
    text = min(data.glob(corpus.pattern))
    options: list[str | Path] = ["--separator", corpus.separator] if corpus.separator else []
    if corpus.vocabulary:
        vocabulary = folder / "tokenizer.json"
        learn = [tools / "tok", "-q", "--train", str(corpus.vocabulary), *options, text]
        vocabulary.write_bytes(subprocess.check_output(learn))
        options += ["-v", vocabulary]
    stream = subprocess.check_output([tools / "tok", "-q", *options, text])
    subprocess.check_output([tools / "shard", "-q", "-o", folder / "shards"], input=stream)
    return folder / "shards"


def loss_after(seconds: float, train: list[str | Path], shards: Path) -> float:
    common = ["-q", "--device=cpu", f"--threads={THREADS}"]
    with tempfile.TemporaryDirectory() as run:
        command = [*train, *common, f"--time={seconds}", "-o", run, shards]
        best = subprocess.check_output(command, text=True).removesuffix("\n")
        scores = subprocess.check_output(
            ["ckpt-eval", *common, "--precision=fp32", best, shards], text=True
        )
    return float(dict(line.split("\t") for line in scores.splitlines())["loss"])


def show(corpus: str, recipe: str, seconds: float, loss: float, verdict: str) -> None:
    print(f"{corpus:12} {recipe:9} {seconds:7.1f} {loss:7.4f}  {verdict}".rstrip(), flush=True)


def compare(name: str, shards: Path, options: argparse.Namespace) -> None:
    target = loss_after(options.seconds, [options.baseline / "bin/train"], shards)
    show(name, "baseline", options.seconds, target, "")
    recipes = {"speedrun": ["--arch=speedrun"], "defaults": []}
    for recipe, flags in recipes.items():
        for speedup in sorted(getattr(options, recipe), reverse=True):
            seconds = options.seconds / speedup
            loss = loss_after(seconds, ["train", *flags], shards)
            verdict = "at least" if loss <= target else "not"
            show(name, recipe, seconds, loss, f"{verdict} {speedup:g}x sooner")
            if loss <= target:
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True)
    add("--baseline", type=Path, required=True, help="the other version's build folder")
    add("--seconds", type=float, default=120, help="the baseline's --time")
    add("--corpora", nargs="+", choices=CORPORA, default=list(CORPORA))
    add("--speedrun", nargs="*", type=float, default=[3, 2.2, 1.7], help="speed-ups to try")
    add("--defaults", nargs="*", type=float, default=[1.6, 1.25], help="likewise")
    options = parser.parse_args()
    print(f"{'corpus':12} {'recipe':9} {'seconds':>7} {'loss':>7}")
    for name in options.corpora:
        with tempfile.TemporaryDirectory() as folder:
            shards = make_shards(
                CORPORA[name], options.data, options.baseline / "bin", Path(folder)
            )
            compare(name, shards, options)


if __name__ == "__main__":
    main()
