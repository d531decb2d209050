#!/usr/bin/env -S ${PEER_PYTHON}
"""BLEU and chrF, against sacreBLEU."""

import json
import random
import unicodedata
from pathlib import Path

from peer import check, contents, data, main, run
from sacrebleu.metrics import BLEU, CHRF

RECORDED = Path(__file__).resolve().parents[1] / "recorded"
ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"})
FRAGMENTS = [
    *"ab1290..,,--  '\"\\/(){}~`@&;<>",
    *"\t\x00\x1c\x1f\x85\xa0\u180e\u2009\u200b\u2028\u3000٣„ßΣΣΑİ\u0301ʰ",
    *["&amp;", "&quot;", "&lt;", "&gt;", "&AMP;", "amp;", "lt;", "<skipped>", "<skip", "ped>"],
    *[" the ", " The ", " cat ", "\\n", "😀"],
]


def lines_of(name):
    return contents(data(name)).decode().removesuffix("\n").split("\n")


def write(name, lines):
    Path(name).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return name


def compare(translations, *references, lowercase=False, tokenize="13a"):
    """The translations go in as sample would write them."""
    options = ["--tokenize", tokenize, *["--lowercase"] * lowercase]
    for number, lines in enumerate(references):
        options += ["--ref", write(f"reference{number}", lines)]
    path = write("translations", [line.translate(ESCAPES) for line in translations])
    ours = json.loads(run("ckpt-eval", "--task", "bleu", "--json", *options, path))
    metrics = {
        "bleu": BLEU(lowercase=lowercase, tokenize=tokenize, force=True),
        "chrf": CHRF(lowercase=lowercase),
    }
    for name, metric in metrics.items():
        theirs = metric.corpus_score(translations, references).score
        assert abs(ours[name] - theirs) < 1e-6, (name, ours, theirs, options, translations[:3])


def garbled(lines, seed):
    """With some words left out, doubled, changed in case or taken from another line."""
    chance = random.Random(seed)

    def garble(word):
        stranger = chance.choice(chance.choice(lines).split(" "))
        return chance.choices(
            [word, "", f"{word} {word}", word.upper(), stranger], [20, 3, 1, 1, 2]
        )

    return [" ".join(garble(word)[0] for word in line.split(" ")) for line in lines]


@check
def multi30k_scores_are_sacrebleus():
    german = lines_of("multi30k/test_2016_flickr.de")
    compare(garbled(german, 1), german)
    compare(garbled(german, 2), german, lowercase=True)
    compare(garbled(german, 3), german, lowercase=True, tokenize="none")
    compare(lines_of("multi30k/test_2016_flickr.en"), german)


@check
def several_references_are_combined_as_sacrebleu_does():
    german = lines_of("multi30k/val.de")[:300]
    compare(*(garbled(german, seed) for seed in range(4)))


@check
def many_scripts_have_sacrebleus_scores():
    lines = lines_of("multilingual/udhr.txt.gz")[::8]
    compare(garbled(lines, 1), lines)
    compare(garbled(lines, 2), lines, lowercase=True)


@check
def every_character_is_a_space_and_has_a_lower_case_as_in_python():
    # Only those of Unicode 3.2 or with a case in this Python, lest the C library be the newer.
    known = [
        character
        for character in map(chr, range(0x20000))
        if character != character.lower()
        or unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs", "Co", "Lo", "So")
    ]
    words = [f"a{character}b" for character in known if character != "\n"]
    lines = [" ".join(words[start : start + 50]) for start in range(0, len(words), 50)]
    compare(lines, [line.lower() for line in lines], lowercase=True)


@check
def small_corpora_of_awkward_lines_have_sacrebleus_scores():
    chance = random.Random(1)

    def version(fragments, extras):
        return "".join(
            fragment if chance.random() < 0.85 else chance.choice([*FRAGMENTS, *extras])
            for fragment in fragments
        )

    for _ in range(300):
        lengths = chance.choices([0, 1, 3, 8, 40, 120], k=chance.randint(1, 3))
        lines = [chance.choices(FRAGMENTS, k=length) for length in lengths]
        compare(
            [version(line, ["\n", "-\n", "\r"] * 5) for line in lines],
            *([version(line, []) for line in lines] for _ in range(chance.randint(1, 3))),
            lowercase=chance.random() < 0.5,
            tokenize=chance.choice(["13a", "13a", "none"]),
        )


@check
def the_recorded_scores_are_sacrebleus():
    translations, references, rows = (
        (RECORDED / f"bleu-{name}").read_text(encoding="utf-8").splitlines()
        for name in ("translations", "references", "scores")
    )
    assert rows
    for bleu, chrf, tokenize, *lowercase in map(str.split, rows):
        metrics = BLEU(bool(lowercase), tokenize=tokenize), CHRF(lowercase=bool(lowercase))
        theirs = [f"{m.corpus_score(translations, [references]).score:.6f}" for m in metrics]
        assert [bleu, chrf] == theirs, (tokenize, lowercase, theirs)


main()
