#!/usr/bin/env -S ${PEER_PYTHON}
"""Fine-tuning for chat, on published instructions."""

import csv
import json
from pathlib import Path

from peer import check, contents, data, main, run

LIMIT = 200  # tokens of a reply
QUICKLY = ["--device", "cpu", "--threads", 1]


def train(folder, text, tok, options):
    run("shard", "-o", f"{folder}-data", stdin=run("tok", *tok, stdin=text))
    return run("train", "-o", folder, *QUICKLY, *options.split(), f"{folder}-data").decode().strip()


def share_that_end(model, questions, *options):
    options = ["--chat", "--lines", "--ids", "-n", LIMIT, "--seed", 1, *QUICKLY, *options]
    replies = run("sample", model, *options, stdin="\n".join(questions).encode()).splitlines()
    return sum(0 < len(reply.split()) < LIMIT for reply in replies) / len(questions)


@check
def tuning_lowers_the_held_out_reply_loss_and_replies_end_by_themselves():
    stories = contents(data("tinystories/tinystories.txt.gz"))[:300_000]
    conversations = contents(data("chat/instruction-data.json"))
    Path("vocab.json").write_bytes(run("tok", "--train", 1000, stdin=stories))
    shape = "--layers 2 --width 48 --heads 2 --context 128"
    base = train("base", stories, ["-v", "vocab.json"], f"{shape} --batch 4 --steps 100")
    tuned = train(
        "tuned", conversations, ["--chat", "-v", base], f"--init {base} --batch 8 --steps 200"
    )

    with open("tuned/log.tsv") as log:
        rows = csv.DictReader(log, delimiter="\t")
        losses = [float(row["val_loss"]) for row in rows if row["val_loss"]]
    assert losses[-1] < losses[0] - 1, losses

    held_out = json.loads(conversations)[-60:]
    questions = [record["instruction"] for record in held_out if not record["input"]]
    assert share_that_end(base, questions, "--template", "chatml") < 0.2
    assert share_that_end(tuned, questions) > 0.9


main()
